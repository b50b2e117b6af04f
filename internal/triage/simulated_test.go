package triage_test

import (
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/fleetsim"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

func TestFaultsOfRandomFleetsAreFoundAndNothingElse(t *testing.T) {
	score := fleetsim.Trial(1, 120, 100)
	t.Logf("%d faults: precision %.3f, recall %.3f", score.Faults, score.Precision(), score.Recall())
	if score.Precision() < 0.98 || score.Recall() < 0.98 {
		t.Error(strings.Join(score.Mistakes, "\n"))
	}
}

var cluster = fleetsim.Shape{Nodes: 48, GroupSize: 8, Rails: 2}

func TestWeakFaultsOfAQuietFabricAreFoundInTimeAndStand(t *testing.T) {
	for want, c := range map[string]struct {
		apply  func(*fleetsim.Port)
		within time.Duration
	}{
		"gpu0017 rail1 loses packets":         {func(p *fleetsim.Port) { p.Loss = 2e-4 }, 15 * time.Minute},
		"gpu0017 rail1 is short of bandwidth": {func(p *fleetsim.Port) { p.Rate *= 0.85 }, 5 * time.Minute},
	} {
		run := fleetsim.Start(1, cluster, fleetsim.Quiet)
		run.Advance(20 * time.Minute)
		expect(t, run.Snapshot(api.Window{}))
		healthy := *run.Port(16, 1)
		c.apply(run.Port(16, 1))
		run.Advance(c.within)
		for range 12 {
			expect(t, run.Snapshot(api.Window{}), want)
			run.Advance(5 * time.Minute)
		}
		run.Port(16, 1).Loss, run.Port(16, 1).Rate = healthy.Loss, healthy.Rate
		run.Advance(20 * time.Minute)
		expect(t, run.Snapshot(api.Window{}))
	}
}

func TestTheSensitivityThatANoisyFabricStatesIsTrue(t *testing.T) {
	run := fleetsim.Start(1, cluster, fleetsim.Noisy)
	run.Advance(40 * time.Minute)
	stated := triage.Diagnose(run.Snapshot(api.Window{})).RulesOut
	run.Port(16, 1).Loss = stated.Loss
	run.Port(30, 0).Rate *= stated.Bandwidth
	run.Advance(time.Duration(stated.Seconds) * time.Second)
	expect(t, run.Snapshot(api.Window{}), "gpu0017 rail1 loses packets", "gpu0031 rail0 is short of bandwidth")
}

func TestMixedSpeedsFarPeersAndCongestingJobsBlameNoPart(t *testing.T) {
	run := fleetsim.Start(1, cluster, fleetsim.InUse)
	for range 18 {
		run.Advance(10 * time.Minute)
		expect(t, run.Snapshot(api.Window{}))
	}
}

func TestLikePortsThatLieCloseTogetherByChanceBlameNoHealthyOne(t *testing.T) {
	for _, seed := range []uint64{1, 164, 227} {
		f := fleetsim.New(seed, fleetsim.Shape{Nodes: 20, Rails: 2, Paths: 1})
		f.Break(fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Bandwidth, Node: 4, Severity: 2, Age: time.Hour})
		expect(t, f.Snapshot(), "gpu0005 rail0 is short of bandwidth")
	}
}

func TestLossOnEveryRouteOfALargeRailIsOneFindingBesideAPortsOnAnother(t *testing.T) {
	rail := fleetsim.Fault{Scope: triage.ScopeFabric, Symptom: triage.Loss, Rail: 0, Severity: 0.05, Age: time.Minute}
	port := fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Loss, Node: 16, Rail: 1, Severity: 0.05, Age: time.Minute}
	snapshot := snapshotOf(fleetsim.Shape{Nodes: 128, GroupSize: 16, Rails: 2, Paths: 1}, rail, port)
	expect(t, snapshot, "the fabric on rail0 loses packets", "gpu0017 rail1 loses packets")
}

func TestHeavyLossIsOneFindingBesideAnotherFaultAndAmongFewGroups(t *testing.T) {
	for name, seed := range map[string]uint64{
		"beside a group that drops large packets": 40921,
		"beside a group that has gone down since": 40558,
		"of one group among five":                 40537,
	} {
		if score := fleetsim.Trial(seed, 1, 2000); len(score.Mistakes) > 0 {
			t.Errorf("%s: %d mistakes, such as %s", name, len(score.Mistakes), score.Mistakes[0])
		}
	}
}

func TestTheWorstHealthyPortOfANoisyFabricIsNoFinding(t *testing.T) {
	run := fleetsim.Start(50_014, fleetsim.Shape{Nodes: 64, GroupSize: 16, Rails: 2}, fleetsim.Noisy)
	run.Advance(41 * time.Minute)
	expect(t, run.Snapshot(api.Window{}))
}
