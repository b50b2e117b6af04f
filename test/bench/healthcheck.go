package main

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/fleetsim"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/internal/web"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func benchHealthcheck(ctx context.Context, out io.Writer) error {
	for _, nodes := range []int{100, 1000, 10_000} {
		timeHealthchecks(ctx, out, nodes)
	}
	scoreHealthchecks(ctx, out)
	return ctx.Err()
}

// timeHealthchecks runs one check at a time, since each node has a CPU of its own. It leaves out the
// first check of each node, which also chooses whom to ask.
func timeHealthchecks(ctx context.Context, out io.Writer, nodes int) {
	const checked, rounds = 50, 10
	fleet := fleetsim.New(1, fleetsim.Shape{Nodes: nodes, GroupSize: 32, Rails: 8, Paths: 1})
	fleet.Break(fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Down, Node: 17, Rail: 3, Age: time.Minute})
	daemons := fleetsim.Serve(fleet.Snapshot())
	checkers := make([]*web.HealthChecker, checked)
	for node := range checkers {
		checkers[node] = web.NewHealthChecker(daemons.Of(node))
		checkers[node].Check(ctx, 0)
	}
	runtime.GC() // of what the simulated fleet left
	reports, before := 0, ownCPUTime()
	for i := range checked * rounds {
		reports += checkers[i%checked].Check(ctx, 0).Answered
	}
	fmt.Fprintf(out, "healthcheck: among %d nodes × 8 rails, one check judges %.1f reports in %.1f ms of CPU\n",
		nodes, float64(reports)/(checked*rounds), 1000*(ownCPUTime()-before).Seconds()/(checked*rounds))
}

func ownCPUTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// scoreHealthchecks checks the nodes that the faults of random fleets name, and every eighth other.
func scoreHealthchecks(ctx context.Context, out io.Writer) {
	const fleets = 300
	var innocent, wrongly, guilty, rightly int
	for seed := range uint64(fleets) {
		fleet := fleetsim.Random(firstSeed+seed, 200)
		snapshot := fleet.Snapshot()
		for i := range snapshot.Nodes { // a refusal takes no time, and says as little as silence
			if silence := snapshot.Nodes[i].Silence; silence != nil && silence.Reason == probe.NoControl {
				snapshot.Nodes[i].Silence = &api.Silence{Reason: probe.Busy}
			}
		}
		daemons := fleetsim.Serve(snapshot)
		for node := 0; node < fleet.Nodes && ctx.Err() == nil; node++ {
			isNamed := slices.ContainsFunc(fleet.Faults, func(f fleetsim.Fault) bool { return f.Node == node || f.Peer == node })
			if snapshot.Nodes[node].Report == nil || !isNamed && node%8 != 0 {
				continue
			}
			unfit := 0
			if web.NewHealthChecker(daemons.Of(node)).Check(ctx, 0).Verdict == triage.Unfit {
				unfit = 1
			}
			if slices.ContainsFunc(fleet.Faults, func(f fleetsim.Fault) bool {
				return f.Scope == triage.ScopeRail && f.Node == node && f.Symptom != triage.CM
			}) {
				guilty, rightly = guilty+1, rightly+unfit
			} else {
				innocent, wrongly = innocent+1, wrongly+unfit
			}
		}
	}
	fmt.Fprintf(out, "healthcheck: in %d simulated fleets it fails %d of %d nodes with a faulty port, "+
		"and %d of %d others (target 0) %s\n", fleets, rightly, guilty, wrongly, innocent, verdict(wrongly == 0))
}
