package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/fleetsim"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/leafspine"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/test/drill"
)

// benchCables goes round the faults of a leaf-spine lab, and reports how often each is found at the first try.
func benchCables(ctx context.Context, out io.Writer) error {
	trials, err := countFrom("BENCH_TRIALS", 10)
	if err != nil {
		return err
	}
	return inLabWith(ctx, leafspine.Options, func(nodes node.Nodes) error {
		fabric, err := leafspine.Build(ctx, nodes[0])
		if err != nil {
			return err
		}
		d, err := drill.OnFabric(ctx, fabric)
		if err != nil {
			return err
		}
		faults := drill.FabricFaults(fabric, 0)
		seconds, right := make([][]float64, len(faults)), 0
		for round := 0; round < trials && ctx.Err() == nil; round++ {
			for i, fault := range drill.FabricFaults(fabric, round) {
				took, err := d.Run(ctx, fault)
				complain(fault.Name, err)
				fmt.Fprintf(os.Stderr, "%s: %.1f s\n", fault.Name, took.Seconds())
				if err == nil {
					seconds[i], right = append(seconds[i], took.Seconds()), right+1
				}
			}
		}
		for i, fault := range faults {
			fmt.Fprintf(out, "cables: %s: right in %d of %d%s\n",
				fault.Name, len(seconds[i]), trials, describeTimes(seconds[i], fault.Within))
		}
		all := trials * len(faults)
		fmt.Fprintf(out, "cables: %d of %d right at the first try (target ≥ 39 in 40) %s\n", right, all, verdict(40*right >= 39*all))
		return errors.Join(ctx.Err(), fabric.Stop(ctx))
	})
}

// benchFabrics scores the findings on simulated fabrics by exact cable, beside plain voting on the same ones.
func benchFabrics(_ context.Context, out io.Writer) error {
	const fabrics, target = 300, 3 * time.Second
	score, votingErrors := fleetsim.TrialOfCables(firstSeed, fabrics, 4000)
	for _, mistake := range score.Mistakes {
		fmt.Fprintln(os.Stderr, mistake)
	}
	fmt.Fprintf(out, "fabrics: %d faulty cables in %d simulated fabrics: precision %.1f%% %s, recall %.1f%% %s "+
		"(target ≥ %v%%); %d errors, and voting makes %d (target: at most half) %s\n", score.Faults, fabrics,
		100*score.Precision(), verdict(score.Precision() >= accuracyTarget), 100*score.Recall(),
		verdict(score.Recall() >= accuracyTarget), 100*accuracyTarget,
		len(score.Mistakes), votingErrors, verdict(2*len(score.Mistakes) <= votingErrors))

	for _, rails := range []int{1, 8} {
		f := fleetsim.New(1, fleetsim.Shape{
			Nodes: 10_000, GroupSize: 32, Rails: rails, Paths: 1, Clos: fleetsim.Clos{Spines: 8, Cores: 4},
		})
		cable := fleetsim.Cable{Lower: fleetsim.Switch{Number: 1}, Upper: fleetsim.Switch{Tier: 1, Number: 2}}
		f.Break(fleetsim.Fault{Scope: triage.ScopeCable, Symptom: triage.Down, Cable: cable, Age: time.Minute})
		snapshot, findings, took := f.Snapshot(), 0, make([]float64, 3)
		for i := range took {
			began := time.Now()
			findings = len(triage.Diagnose(snapshot).Findings)
			took[i] = time.Since(began).Seconds()
		}
		fmt.Fprintf(out, "fabrics: 10,000 nodes × %d rails with a dead cable: %d found in a median of %.2f s, "+
			"at most %.2f (target < %v) %s\n",
			rails, findings, middle(took), slices.Max(took), target, verdict(middle(took) < target.Seconds()))
	}
	return nil
}
