package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
)

// defaultPairs misjudges about one comparison in a hundred on emulated guests,
// where single runs of one tool differ by half.
const defaultPairs = 25

// measurement is one run of one tool.
type measurement func(context.Context, *bench) (float64, error)

// comparison holds our figure against another tool's, at equal settings.
type comparison struct {
	name, peer   string
	ours, theirs measurement
	format       func(float64) string
	// The ratio of ours to theirs must not be over a target above 1, or under one below 1.
	target float64
}

func pairCount() (int, error) {
	text := os.Getenv("BENCH_PAIRS")
	if text == "" {
		return defaultPairs, nil
	}
	pairs, err := strconv.Atoi(text)
	if err != nil || pairs < 1 {
		return 0, fmt.Errorf("BENCH_PAIRS is %q; it must be a count, such as %d", text, defaultPairs)
	}
	return pairs, nil
}

// run takes turns, in rotating order, between ours, theirs, and theirs again as
// a control that shows how far noise alone moves the ratio.
func (c comparison) run(ctx context.Context, b *bench, pairs int, out io.Writer) error {
	tools := []measurement{c.ours, c.theirs, c.theirs}
	figures := make([][]float64, len(tools))
	for round := range pairs {
		if round%5 == 0 {
			fmt.Fprintf(os.Stderr, "%s: round %d of %d\n", c.name, round+1, pairs)
		}
		for turn := range tools {
			tool := (round + turn) % len(tools)
			figure, err := tools[tool](ctx, b)
			if err != nil {
				return err
			}
			figures[tool] = append(figures[tool], figure)
		}
	}

	ours, theirs, control := middle(figures[0]), middle(figures[1]), middle(figures[2])
	ratio := ours / theirs
	bound, met := "≤", ratio <= c.target
	if c.target < 1 {
		bound, met = "≥", ratio >= c.target
	}
	_, err := fmt.Fprintf(out, "%s: ours %s, %s %s: %.2f× (target %s %.2f×) %s; the peer against itself %.2f×; %d pairs\n",
		c.name, c.format(ours), c.peer, c.format(theirs), ratio, bound, c.target, verdict(met), control/theirs, pairs)
	return err
}

func middle(figures []float64) float64 {
	sorted := slices.Sorted(slices.Values(figures))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
