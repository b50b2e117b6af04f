package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/fleetsim"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

const (
	accuracyTarget = 0.98
	reasonTarget   = 2 * time.Second
	reasonRuns     = 7
	// The seeds below this one were used to tune and to test.
	firstSeed = 50_000
)

func benchFleets(_ context.Context, out io.Writer) error {
	score := fleetsim.Trial(firstSeed, 1000, 2000)
	fmt.Fprintf(out, "fleets: %d faults in 1,000 simulated fleets: "+
		"precision %.1f%% %s, recall %.1f%% %s (target ≥ %v%%)\n", score.Faults,
		100*score.Precision(), verdict(score.Precision() >= accuracyTarget),
		100*score.Recall(), verdict(score.Recall() >= accuracyTarget), 100*accuracyTarget)

	port := fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Down, Node: 17, Rail: 3, Age: time.Minute}
	leaf := fleetsim.Fault{Scope: triage.ScopeGroup, Symptom: triage.Loss, Group: 40,
		Rail: 5, Severity: 0.05, Age: time.Minute}
	slow := fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Latency, Node: 9000,
		Rail: 1, Severity: 20, Age: time.Minute}
	plane := fleetsim.Fault{Scope: triage.ScopeFabric, Symptom: triage.Down, Rail: 2, Age: time.Minute}
	for _, trial := range []struct {
		name   string
		faults []fleetsim.Fault
	}{{"three faults", []fleetsim.Fault{port, leaf, slow}}, {"one rail down everywhere", []fleetsim.Fault{plane}}} {
		f := fleetsim.New(1, fleetsim.Shape{Nodes: 10_000, GroupSize: 32, Rails: 8, Paths: 1, Missing: 0.01})
		for _, fault := range trial.faults {
			f.Break(fault)
		}
		snapshot := f.Snapshot()
		findings, took := 0, make([]float64, reasonRuns)
		for i := range took {
			began := time.Now()
			findings = len(triage.Diagnose(snapshot).Findings)
			took[i] = time.Since(began).Seconds()
		}
		fmt.Fprintf(out, "fleets: 10,000 nodes × 8 rails with %s: "+
			"%d found in a median of %.2f s, from %.2f to %.2f (target < %v) %s\n",
			trial.name, findings, middle(took), slices.Min(took), slices.Max(took),
			reasonTarget, verdict(middle(took) < reasonTarget.Seconds()))
	}
	return nil
}
