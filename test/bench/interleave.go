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

// measurement is one run of one tool, in a place.
type measurement[Place any] func(context.Context, Place) (float64, error)

// comparison holds our figure against another tool's, at equal settings.
type comparison[Place any] struct {
	name, peer   string
	ours, theirs measurement[Place]
	format       func(float64) string
	// target bounds the ratio of ours to theirs, from above unless atLeast is set.
	target  float64
	atLeast bool
}

func namesOf[Place any](comparisons []comparison[Place]) (names []string) {
	for _, c := range comparisons {
		names = append(names, c.name)
	}
	return names
}

func named[Place any](comparisons []comparison[Place], names []string) []comparison[Place] {
	return slices.DeleteFunc(slices.Clone(comparisons),
		func(c comparison[Place]) bool { return !slices.Contains(names, c.name) })
}

func runAll[Place any](ctx context.Context, comparisons []comparison[Place], place Place, out io.Writer) error {
	pairs, err := countFrom("BENCH_PAIRS", defaultPairs)
	if err != nil {
		return err
	}
	for _, c := range comparisons {
		if err := c.run(ctx, place, pairs, out); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	return nil
}

// countFrom reads a count from the environment.
func countFrom(variable string, byDefault int) (int, error) {
	text := os.Getenv(variable)
	if text == "" {
		return byDefault, nil
	}
	count, err := strconv.Atoi(text)
	if err != nil || count < 1 {
		return 0, fmt.Errorf("%s is %q; it must be a count, such as %d", variable, text, byDefault)
	}
	return count, nil
}

// interleave measures several tools in turn, in rotating order, and returns the median of each.
func interleave(name string, rounds, tools int, measure func(tool int) (float64, error)) ([]float64, error) {
	figures := make([][]float64, tools)
	for round := range rounds {
		if round%5 == 0 {
			fmt.Fprintf(os.Stderr, "%s: round %d of %d\n", name, round+1, rounds)
		}
		for turn := range tools {
			tool := (round + turn) % tools
			figure, err := measure(tool)
			if err != nil {
				return nil, err
			}
			figures[tool] = append(figures[tool], figure)
		}
	}
	var medians []float64
	for _, ofTool := range figures {
		medians = append(medians, middle(ofTool))
	}
	return medians, nil
}

// run measures theirs a second time, as a control that shows how far noise alone moves the ratio.
func (c comparison[Place]) run(ctx context.Context, place Place, pairs int, out io.Writer) error {
	tools := []measurement[Place]{c.ours, c.theirs, c.theirs}
	medians, err := interleave(c.name, pairs, len(tools), func(i int) (float64, error) { return tools[i](ctx, place) })
	if err != nil {
		return err
	}
	ours, theirs, control := medians[0], medians[1], medians[2]
	ratio := ours / theirs
	bound, met := "≤", ratio <= c.target
	if c.atLeast {
		bound, met = "≥", ratio >= c.target
	}
	const line = "%s: ours %s, %s %s: %.3f× (target %s %.2f×) %s; the peer against itself %.3f×; %d pairs\n"
	_, err = fmt.Fprintf(out, line,
		c.name, c.format(ours), c.peer, c.format(theirs), ratio, bound, c.target, verdict(met), control/theirs, pairs)
	return err
}

func middle(figures []float64) float64 {
	sorted := slices.Sorted(slices.Values(figures))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
