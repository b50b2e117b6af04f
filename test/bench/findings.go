package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/recording"
	"github.com/rdmaprobed/rdmaprobed/test/drill"
)

const (
	defaultTrials  = 5
	defaultMinutes = 30
	pollEvery      = 2 * time.Second
)

// inDrill lends use a fresh lab with healthy daemons. With BENCH_RECORD, it saves a recording in that directory.
func inDrill(ctx context.Context, guests int, name string, use func(*drill.Drill) error) error {
	return inLab(ctx, guests, func(nodes node.Nodes) error {
		d, dir := &drill.Drill{Nodes: nodes}, os.Getenv("BENCH_RECORD")
		if dir != "" {
			d.Recording = &recording.Recording{}
		}
		err := d.Start(ctx)
		if err == nil {
			err = use(d)
		}
		if dir != "" {
			err = errors.Join(err, d.Save(filepath.Join(dir, name+".json.gz")))
		}
		return err
	})
}

func complain(name string, err error) {
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
	}
}

// benchFindings goes round the twelve faults, and reports how often each is found at the first
// try, and how soon. A fault is timed from just before it is applied.
func benchFindings(ctx context.Context, out io.Writer) error {
	trials, err := countFrom("BENCH_TRIALS", defaultTrials)
	if err != nil {
		return err
	}
	faults := slices.Concat(drill.Failures, drill.Degradations)
	seconds := make([][]float64, len(faults))
	err = inDrill(ctx, drill.Guests, "findings", func(d *drill.Drill) error {
		for range trials {
			for i, fault := range faults {
				took, err := d.Run(ctx, fault)
				if ctx.Err() != nil { // the fault may not have been undone
					return ctx.Err()
				}
				complain(fault.Name, err)
				fmt.Fprintf(os.Stderr, "%s: %.1f s\n", fault.Name, took.Seconds())
				if err == nil {
					seconds[i] = append(seconds[i], took.Seconds())
				}
			}
		}
		return nil
	})
	right := 0
	for i, fault := range faults {
		right += len(seconds[i])
		fmt.Fprintf(out, "findings: %s: right in %d of %d%s\n",
			fault.Name, len(seconds[i]), trials, describeTimes(seconds[i], fault.Within))
	}
	all := trials * len(faults)
	fmt.Fprintf(out, "findings: %d of %d right at the first try (target ≥ 59 in 60) %s\n",
		right, all, verdict(60*right >= 59*all))
	return err
}

// describeTimes holds the longest against a target, unless that is 0.
func describeTimes(seconds []float64, target time.Duration) string {
	if len(seconds) == 0 {
		return ""
	}
	text := fmt.Sprintf("; after a median of %.1f s, and at most %.1f s", middle(seconds), slices.Max(seconds))
	if target > 0 {
		text += fmt.Sprintf(" (target ≤ %v) %s", target, verdict(slices.Max(seconds) <= target.Seconds()))
	}
	return text
}

// benchTwoFaults polls thirty times, from 150 s after two weak faults began, in a fresh lab for each trial.
func benchTwoFaults(ctx context.Context, out io.Writer) error {
	const settling, polls = 150 * time.Second, 30
	trials, err := countFrom("BENCH_TRIALS", defaultTrials)
	fault := drill.TwoWeakFaults
	for trial := 1; trial <= trials && err == nil; trial++ {
		err = inDrill(ctx, 3, fmt.Sprint("two-faults-", trial), func(d *drill.Drill) error {
			d.WithHosts = true
			if _, err := fault.Apply(ctx, d.Nodes); err != nil {
				return err
			}
			_, _, _ = d.Watch(ctx, "settling", fault.Want, settling, pollEvery) // these polls do not count
			right, asked, wrong := d.Watch(ctx, fault.Name, fault.Want, polls*pollEvery, pollEvery)
			complain(fault.Name, wrong)
			fmt.Fprintf(out, "two-faults: run %d: right in %d of %d polls (target ≥ 29 in 30) %s\n",
				trial, right, asked, verdict(polls*right >= (polls-1)*asked))
			return ctx.Err()
		})
	}
	return err
}

// benchHealthy watches a healthy lab for BENCH_MINUTES: idle for half of them, then with CPU
// hogs on one guest, and then on all three. After each stage with hogs, it adds real loss on a guest that has them.
func benchHealthy(ctx context.Context, out io.Writer) error {
	minutes, err := countFrom("BENCH_MINUTES", defaultMinutes)
	if err != nil {
		return err
	}
	quarter := time.Duration(minutes) * time.Minute / 4
	return inDrill(ctx, 3, "healthy", func(d *drill.Drill) error {
		for _, stage := range []struct {
			name   string
			length time.Duration
			hogged []int
		}{
			{"idle", 2 * quarter, nil},
			{"hogs on one guest", quarter, []int{1}},
			{"hogs on every guest", quarter, []int{2, 3}},
		} {
			if _, err := drill.Hogs(ctx, d.Nodes, stage.hogged...); err != nil {
				return err
			}
			right, polls, wrong := d.Watch(ctx, stage.name, nil, stage.length, pollEvery)
			complain(stage.name, wrong)
			fmt.Fprintf(out, "healthy: %s for %v: no network finding in %d of %d polls %s\n",
				stage.name, stage.length, right, polls, verdict(right == polls))
			if stage.hogged == nil {
				continue
			}
			took, wrong := d.Run(ctx, drill.HeavyLoss)
			complain(drill.HeavyLoss.Name, wrong)
			fmt.Fprintf(out, "healthy: %s with %s is found alone, and ends: %s, after %.0f s\n",
				drill.HeavyLoss.Name, stage.name, verdict(wrong == nil), took.Seconds())
		}
		return ctx.Err()
	})
}
