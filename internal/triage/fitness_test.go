package triage_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/fleetsim"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/internal/web"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const guilty = 16 // gpu0017

// The three ways of knowing who shares a leaf.
var (
	byGroup    = fleetsim.Shape{Nodes: 48, GroupSize: 8, Rails: 2, Paths: 1}
	byLLDP     = fleetsim.Shape{Nodes: 48, GroupSize: 8, Rails: 2, Paths: 1, Clos: fleetsim.Clos{Spines: 2, Untyped: true}}
	byNameOnly = fleetsim.Shape{Nodes: 48, GroupSize: 8, Rails: 2, Paths: 1, Clos: fleetsim.Clos{Untyped: true}}
	leafShapes = map[string]fleetsim.Shape{"groups": byGroup, "LLDP": byLLDP, "names alone": byNameOnly}
)

func portFault(node int, symptom triage.Symptom, severity float64) fleetsim.Fault {
	return fleetsim.Fault{
		Scope: triage.ScopeRail, Symptom: symptom, Node: node, Rail: 1, Severity: severity, Age: 2 * time.Minute,
	}
}

func lostLink(node int) fleetsim.Fault {
	fault := portFault(node, triage.Down, 0)
	fault.Carrier = true
	return fault
}

func checkNode(t *testing.T, snapshot *api.Snapshot, node int, cleanFor time.Duration) (fitness triage.Fitness) {
	synctest.Test(t, func(t *testing.T) {
		fitness = web.NewHealthChecker(fleetsim.Serve(snapshot).Of(node)).Check(t.Context(), cleanFor)
	})
	return fitness
}

func expectFitness(t *testing.T, got triage.Fitness, verdict triage.FitnessVerdict, reason string) {
	t.Helper()
	if got.Verdict != verdict || !strings.Contains(got.Reason, reason) {
		t.Errorf("want %s for %q, got %s: %s", verdict, reason, got.Verdict, got.Reason)
	}
}

var checksAllNodes = os.Getenv("RDMAPROBED_TEST_LONG") != ""

// expectUnfit fails unless exactly these nodes are unfit. Only a long run checks all the others.
func expectUnfit(t *testing.T, snapshot *api.Snapshot, want ...int) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		daemons := fleetsim.Serve(snapshot)
		for node := range snapshot.Nodes {
			if !checksAllNodes && node%guilty != 0 && node != guilty+1 {
				continue
			}
			fitness := web.NewHealthChecker(daemons.Of(node)).Check(t.Context(), 0)
			if (fitness.Verdict == triage.Unfit) != slices.Contains(want, node) {
				t.Errorf("%s is %s: %s", fitness.Node, fitness.Verdict, fitness.Reason)
			}
		}
	})
}

func TestAFaultOfOnePortMakesItsNodeAloneUnfit(t *testing.T) {
	for leaves, shape := range leafShapes {
		for name, fault := range map[string]fleetsim.Fault{
			"black hole":  portFault(guilty, triage.Down, 0),
			"no link":     lostLink(guilty),
			"large only":  portFault(guilty, triage.LargeOnly, 0),
			"loss":        portFault(guilty, triage.Loss, 0.02),
			"slow":        portFault(guilty, triage.Latency, 50),
			"half a rate": portFault(guilty, triage.Bandwidth, 2),
		} {
			t.Run(name+" with "+leaves, func(t *testing.T) { expectUnfit(t, snapshotOf(shape, fault), guilty) })
		}
	}
}

func TestAFaultOfALeafASpineARailOrADaemonMakesNobodyUnfit(t *testing.T) {
	const age = 2 * time.Minute
	for leaves, shape := range leafShapes {
		faults := map[string]fleetsim.Fault{
			"dead leaf":    {Scope: triage.ScopeGroup, Symptom: triage.Down, Group: 2, Rail: 1},
			"dead uplinks": {Scope: triage.ScopeGroup, Symptom: triage.Down, Group: 2, Rail: 1, Uplinks: true},
			"lossy leaf":   {Scope: triage.ScopeGroup, Symptom: triage.Loss, Group: 2, Rail: 1, Severity: 0.002},
			"slow leaf":    {Scope: triage.ScopeGroup, Symptom: triage.Bandwidth, Group: 2, Rail: 1, Severity: 2},
			"dark rack":    {Scope: triage.ScopeGroup, Symptom: triage.Down, Group: 2, Rail: fleetsim.EveryRail},
			"only spine":   {Scope: triage.ScopeFabric, Symptom: triage.Down, Rail: 1, Uplinks: true},
			"dead rail":    {Scope: triage.ScopeFabric, Symptom: triage.Down, Rail: 1},
			"dead daemon":  {Scope: triage.ScopeDaemon, Symptom: triage.Down, Node: guilty, Rail: fleetsim.EveryRail},
			"busy host":    {Scope: triage.ScopeHost, Symptom: triage.CPU, Node: guilty, Rail: fleetsim.EveryRail, Severity: 20},
			"rdma_cm":      portFault(guilty, triage.CM, 0),
		}
		if shape.Spines > 0 {
			spine := fleetsim.Switch{Rail: 1, Tier: 1}
			faults["one spine"] = fleetsim.Fault{Scope: triage.ScopeSwitch, Symptom: triage.Down, Rail: 1, Switch: spine}
		}
		for name, fault := range faults {
			fault.Age = age
			t.Run(name+" with "+leaves, func(t *testing.T) { expectUnfit(t, snapshotOf(shape, fault)) })
		}
	}
}

func TestPortsThatLoseTheirLinksTogetherMakeNobodyUnfit(t *testing.T) {
	var leaf, rail []fleetsim.Fault
	nodes := snapshotOf(byGroup).Nodes
	for i, node := range nodes {
		rail = append(rail, lostLink(i))
		if node.Group == nodes[guilty].Group {
			leaf = append(leaf, lostLink(i))
		}
	}
	for leaves, shape := range leafShapes {
		t.Run("a leaf with "+leaves, func(t *testing.T) { expectUnfit(t, snapshotOf(shape, leaf...)) })
		t.Run("two of a leaf with "+leaves, func(t *testing.T) { expectUnfit(t, snapshotOf(shape, lostLink(guilty), lostLink(guilty+1))) })
		t.Run("a rail with "+leaves, func(t *testing.T) { expectUnfit(t, snapshotOf(shape, rail...)) })
	}
}

func TestALeafWhoseNodesAreNotNamedInOrderMakesNobodyUnfit(t *testing.T) {
	shape := fleetsim.Shape{Nodes: 256, Rails: 2, Paths: 1}
	var leaf []fleetsim.Fault
	for node := 0; node < shape.Nodes; node += 16 {
		leaf = append(leaf, portFault(node, triage.Down, 0))
	}
	expectUnfit(t, snapshotOf(shape, leaf...))
}

func TestAnOldFaultOfANeighbourHidesNoNewOne(t *testing.T) {
	old := lostLink(guilty + 1)
	old.Age = time.Hour
	expectUnfit(t, snapshotOf(byGroup, old, lostLink(guilty)), guilty, guilty+1)

	snapshot := snapshotOf(byNameOnly, old, lostLink(guilty))
	expectFitness(t, checkNode(t, snapshot, guilty, 0), triage.FitnessUnknown, "gpu0018 is no better")
	snapshot.Nodes[guilty+1].Maintenance = true
	expectFitness(t, checkNode(t, snapshot, guilty, 0), triage.Unfit, "gpu0017 rail1 is down")
}

func TestADeadPortWhoseNeighboursAreSilentCannotBeTold(t *testing.T) {
	snapshot := snapshotOf(byGroup, lostLink(guilty))
	for i := range snapshot.Nodes {
		if n := &snapshot.Nodes[i]; i != guilty && n.Group == snapshot.Nodes[guilty].Group {
			n.Report, n.Silence = nil, &api.Silence{Reason: probe.NoControl}
		}
	}
	expectFitness(t, checkNode(t, snapshot, guilty, 0), triage.FitnessUnknown, "too few neighbours")
}

func TestAYoungFaultAndUnconfirmedLossCannotBeTold(t *testing.T) {
	young := lostLink(guilty)
	young.Age = 7 * time.Second
	expectFitness(t, checkNode(t, snapshotOf(byGroup, young), guilty, 0), triage.FitnessUnknown, "only for")

	snapshot := snapshotOf(byGroup, portFault(guilty, triage.Loss, 0.02))
	for _, node := range snapshot.Nodes {
		for _, e := range node.Report.Episodes {
			for i := range e.Stalls {
				e.Stalls[i].Resent = false
			}
		}
	}
	expectFitness(t, checkNode(t, snapshot, guilty, 0), triage.FitnessUnknown, "no counter confirms")
}

func TestAPortThatWasAlwaysSlowIsUnfitOnlyIfItIsFarFromItsLike(t *testing.T) {
	for share, want := range map[float32]triage.FitnessVerdict{0.8: triage.FitnessUnknown, 0.5: triage.Unfit} {
		snapshot := snapshotOf(byGroup)
		for i, node := range snapshot.Nodes {
			node.Report.Episodes = nil
			for b := range node.Report.Bundles {
				if bundle := &node.Report.Bundles[b]; bundle.Kind == probe.Bandwidth {
					bundle.Inside, bundle.Across = 48e9, 48e9
					if i == guilty && bundle.Rail == "rail1" {
						bundle.Inside, bundle.Across = share*48e9, share*48e9
					}
				}
			}
		}
		expectFitness(t, checkNode(t, snapshot, guilty, 0), want, "rail1 is short of bandwidth")
	}
}

func TestAMissingRailOrASmallMTUCountsOnlyIfNoLikeNodeHasIt(t *testing.T) {
	for name, change := range map[string]func(*api.Report){
		"is missing": func(r *api.Report) {
			r.Rails = r.Rails[:1]
			r.Bundles = slices.DeleteFunc(r.Bundles, func(b api.Bundle) bool { return b.Rail == "rail1" })
		},
		"has a smaller MTU": func(r *api.Report) { r.Rails[1].MTU = 1024 },
	} {
		snapshot := snapshotOf(byGroup)
		for _, node := range snapshot.Nodes {
			node.Report.Rails[1].MTU = 4096
		}
		change(snapshot.Nodes[guilty].Report)
		expectFitness(t, checkNode(t, snapshot, guilty, 0), triage.Unfit, name)
		change(snapshot.Nodes[guilty+1].Report)
		expectFitness(t, checkNode(t, snapshot, guilty, 0), triage.FitnessUnknown, "gpu0018 is no better")
	}
}

// pastOutages returns a fleet in which a fault lasted for a time, and ended at each of some times ago.
func pastOutages(fault fleetsim.Fault, lasted time.Duration, endedAgo ...time.Duration) *api.Snapshot {
	snapshot := snapshotOf(byGroup, fault)
	for _, node := range snapshot.Nodes {
		var episodes []api.Episode
		for _, e := range node.Report.Episodes {
			for i := 0; e.State == api.Down && i < len(endedAgo); i++ {
				e.Ended = fleetsim.Now.Add(-endedAgo[i])
				e.Began = e.Ended.Add(-lasted)
				episodes = append(episodes, e)
			}
		}
		node.Report.Episodes = episodes
	}
	return snapshot
}

func TestAPortThatFlapsIsUnfitWhileItHappensToWork(t *testing.T) {
	port := portFault(guilty, triage.Down, 0)
	leaf := fleetsim.Fault{Scope: triage.ScopeGroup, Symptom: triage.Down, Group: 2, Rail: 1, Age: time.Minute}
	const lasted = 3 * time.Second
	slowly := []time.Duration{8 * time.Minute, 5 * time.Minute, 2 * time.Minute}
	quickly := []time.Duration{45 * time.Second, 25 * time.Second, 5 * time.Second}
	expectFitness(t, checkNode(t, pastOutages(port, lasted, slowly...), guilty, 0), triage.Unfit, "3 outages in 10m")
	expectUnfit(t, pastOutages(port, lasted, quickly...), guilty)
	expectUnfit(t, pastOutages(port, lasted, slowly[1:]...))
	expectUnfit(t, pastOutages(port, lasted, quickly[1:]...))
	expectUnfit(t, pastOutages(leaf, lasted, slowly...))
	expectUnfit(t, pastOutages(leaf, lasted, quickly...))

	for _, fault := range []fleetsim.Fault{port, lostLink(guilty)} {
		snapshot := pastOutages(fault, lasted, slowly...)
		own := snapshot.Nodes[guilty].Report
		own.Episodes = append(own.Episodes, api.Episode{State: api.Late, Began: fleetsim.Now.Add(-time.Hour), Level: 1})
		if got := checkNode(t, snapshot, guilty, 0); (got.Verdict == triage.Unfit) != fault.Carrier {
			t.Errorf("on a stalling host, with the link lost: %t, it is %s: %s", fault.Carrier, got.Verdict, got.Reason)
		}
	}
}

func TestCleanForPassesOnlyOnceTheWholeTimeIsShownClean(t *testing.T) {
	port := portFault(guilty, triage.Down, 0)
	mended := pastOutages(port, time.Minute, 5*time.Minute)
	expectFitness(t, checkNode(t, mended, guilty, 0), triage.Fit, "no fault found on 2 rails")
	expectFitness(t, checkNode(t, mended, guilty, 4*time.Minute), triage.Fit, "no fault found in the last 4m")
	expectFitness(t, checkNode(t, mended, guilty, 10*time.Minute), triage.Unfit, "was down until 5m ago")
	expectFitness(t, checkNode(t, mended, guilty+1, 10*time.Minute), triage.Fit, "")

	blip := pastOutages(port, 3*time.Second, 5*time.Minute)
	expectFitness(t, checkNode(t, blip, guilty, 10*time.Minute), triage.FitnessUnknown, "only for 3s")

	restarted := snapshotOf(byGroup)
	restarted.Nodes[guilty].Report.Started = fleetsim.Now.Add(-5 * time.Minute)
	expectFitness(t, checkNode(t, restarted, guilty, 10*time.Minute), triage.FitnessUnknown, "no record")

	deadRail := snapshotOf(byGroup, fleetsim.Fault{Scope: triage.ScopeFabric, Symptom: triage.Down, Rail: 1, Age: time.Hour})
	expectFitness(t, checkNode(t, deadRail, guilty, 0), triage.Fit, "not its own: the fabric on rail1 is down")
	expectFitness(t, checkNode(t, deadRail, guilty, 10*time.Minute), triage.FitnessUnknown, "not shown clean")
}

func TestJobsThatCongestTheFabricMakeNobodyUnfit(t *testing.T) {
	run := fleetsim.Start(1, fleetsim.Shape{Nodes: 24, GroupSize: 8, Rails: 1}, fleetsim.InUse)
	for range 3 {
		run.Advance(10 * time.Minute)
		expectUnfit(t, run.Snapshot(api.Window{}))
	}
}
