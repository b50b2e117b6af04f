package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/test/drill"
)

const (
	findingTarget = 10 * time.Second
	defaultTrials = 3
	healthyWatch  = 3 * time.Minute
	hogWatch      = 2 * time.Minute
)

// benchFindings reports how often each verdict is right at the first try, and how soon it comes.
// A fault is timed from just before it is applied.
func benchFindings(ctx context.Context, out io.Writer) error {
	trials, err := countFrom("BENCH_TRIALS", defaultTrials)
	if err != nil {
		return err
	}
	return inLab(ctx, drill.Guests, func(nodes node.Nodes) error {
		d := drill.Drill{Nodes: nodes}
		if err := d.Start(ctx); err != nil {
			return err
		}
		healthy := func() (time.Duration, error) { return 0, d.Watch(ctx, healthyWatch) }
		if err := tryVerdict(ctx, d, trials, out, fmt.Sprint("healthy for ", healthyWatch), "", healthy); err != nil {
			return err
		}
		for _, fault := range slices.Concat(drill.Failures, drill.Degradations) {
			note := ""
			if fault.Seldom {
				note = "(no latency probe sees it)"
			}
			run := func() (time.Duration, error) { return d.Run(ctx, fault) }
			if err := tryVerdict(ctx, d, trials, out, fault.Name, note, run); err != nil {
				return err
			}
		}
		inService := func() (time.Duration, error) {
			_, err := nodes[0].Run(ctx, "rdmaprobed diagnose --nodes node2 --wait 2m")
			return 0, err
		}
		if err := tryVerdict(ctx, d, trials, out, "a rebooted node returns to service", "", inService); err != nil {
			return err
		}
		// This comes last, since it lowers a guest's priority for good.
		hogs := func() (time.Duration, error) { return 0, d.WatchHogs(ctx, hogWatch) }
		return tryVerdict(ctx, d, trials, out, fmt.Sprint("CPU hogs for ", hogWatch), "", hogs)
	})
}

// tryVerdict runs independent trials and prints one line. A trial returns how long its finding
// took, or 0 if it awaits none. A note takes the place of the target for that time.
func tryVerdict(ctx context.Context, d drill.Drill, trials int, out io.Writer, name, note string,
	trial func() (time.Duration, error),
) error {
	var seconds []float64
	for range trials {
		d.AwaitAged(ctx)
		if err := d.AwaitHealthy(ctx); err != nil {
			return err
		}
		took, err := trial()
		if err != nil {
			fmt.Fprintf(os.Stderr, "findings: %s: %v\n", name, err)
			continue
		}
		seconds = append(seconds, took.Seconds())
	}

	line := fmt.Sprintf("findings: %s: right at the first try in %d of %d %s",
		name, len(seconds), trials, verdict(len(seconds) == trials))
	if len(seconds) > 0 && middle(seconds) > 0 {
		target := fmt.Sprintf("(target ≤ %v) %s", findingTarget, verdict(middle(seconds) <= findingTarget.Seconds()))
		line += fmt.Sprintf("; a median of %.1f s %s", middle(seconds), cmp.Or(note, target))
	}
	_, err := fmt.Fprintln(out, line)
	return err
}
