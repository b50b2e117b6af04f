package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/fleetsim"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/test/drill"
)

const (
	simulatedTrials = 20
	defaultDays     = 1
	// firstRunSeed is as firstSeed, for the fleets that run in virtual time.
	firstRunSeed = 70_000
)

var simulatedCluster = fleetsim.Shape{Nodes: 64, GroupSize: 16, Rails: 2}

func findingsOf(run *fleetsim.Run) (found []string) {
	for _, f := range triage.Diagnose(run.Snapshot(api.Window{})).Findings {
		found = append(found, drill.Describe(f))
	}
	return found
}

// benchSensitivity breaks one port of simulated fleets, and asks every minute.
func benchSensitivity(_ context.Context, out io.Writer) error {
	type stated = *triage.Sensitivity
	for _, trial := range []struct {
		name       string
		conditions fleetsim.Conditions
		symptom    triage.Symptom
		within     time.Duration
		apply      func(*fleetsim.Port, stated)
	}{
		{"0.02% loss on a quiet fabric", fleetsim.Quiet, triage.Loss, 15 * time.Minute,
			func(p *fleetsim.Port, _ stated) { p.Loss = 2e-4 }},
		{"15% less bandwidth on a quiet fabric", fleetsim.Quiet, triage.Bandwidth, 5 * time.Minute,
			func(p *fleetsim.Port, _ stated) { p.Rate *= 0.85 }},
		{"the stated loss on a noisy fabric", fleetsim.Noisy, triage.Loss, api.LossLookback,
			func(p *fleetsim.Port, s stated) { p.Loss = s.Loss }},
		{"the stated bandwidth on a noisy fabric", fleetsim.Noisy, triage.Bandwidth, 5 * time.Minute,
			func(p *fleetsim.Port, s stated) { p.Rate *= s.Bandwidth }},
	} {
		var minutes []float64
		var said stated
		want, others := fmt.Sprintf("rail %s: %s rail1", trial.symptom, fleetsim.Name(16)), 0
		for seed := range uint64(simulatedTrials) {
			run := fleetsim.Start(firstRunSeed+seed, simulatedCluster, trial.conditions)
			run.Advance(40 * time.Minute)
			said = triage.Diagnose(run.Snapshot(api.Window{})).RulesOut
			trial.apply(run.Port(16, 1), said)
			var found []string
			waited := time.Duration(0)
			for ; !slices.Contains(found, want) && waited < trial.within; waited += time.Minute {
				run.Advance(time.Minute)
				found = findingsOf(run)
			}
			if slices.Contains(found, want) {
				minutes = append(minutes, waited.Minutes())
			}
			if slices.ContainsFunc(found, func(f string) bool { return f != want }) {
				others++
				fmt.Fprintf(os.Stderr, "%s: seed %d gave %q\n", trial.name, firstRunSeed+seed, found)
			}
		}
		fmt.Fprintf(out, "sensitivity: %s: found within %v in %d of %d %s", trial.name, trial.within,
			len(minutes), simulatedTrials, verdict(len(minutes) == simulatedTrials))
		if len(minutes) > 0 {
			fmt.Fprintf(out, "; a median of %.0f min, and at most %.0f", middle(minutes), slices.Max(minutes))
		}
		fmt.Fprintf(out, "; %d had another finding; the last all-clear stated %.3f%% and %.0f%%\n",
			others, 100*said.Loss, 100*(1-said.Bandwidth))
	}
	return nil
}

// benchFalseAlarms runs 1,000 healthy nodes for BENCH_DAYS of virtual time. It asks every half hour
// about the half hour before, so that a finding which came and went counts too.
func benchFalseAlarms(ctx context.Context, out io.Writer) error {
	days, err := countFrom("BENCH_DAYS", defaultDays)
	if err != nil {
		return err
	}
	const every = 30 * time.Minute
	run := fleetsim.Start(firstRunSeed, fleetsim.Shape{Nodes: 1000, GroupSize: 16, Rails: 1}, fleetsim.InUse)
	blamed := map[string]bool{}
	for day := 1; day <= days; day++ {
		for range 24 * time.Hour / every {
			if err := ctx.Err(); err != nil {
				return err
			}
			run.Advance(every)
			snapshot := run.Snapshot(api.Window{Since: run.Time.Add(-every), Until: run.Time})
			for _, f := range triage.Diagnose(snapshot).Findings {
				if !blamed[f.ID] {
					fmt.Fprintln(os.Stderr, f.Began, f.Ended, f.Summary, f.Evidence)
				}
				blamed[f.ID] = true
			}
		}
		fmt.Fprintf(out, "false-alarms: 1,000 nodes in use blamed %d parts in %d days (target < 1 in 30) %s\n",
			len(blamed), day, verdict(len(blamed) == 0))
	}
	return nil
}
