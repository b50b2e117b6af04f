package triage_test

import (
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/fleetsim"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

var (
	threeLeaves = fleetsim.Shape{Nodes: 6, GroupSize: 1, Rails: 1, Paths: 2, Clos: fleetsim.Clos{Spines: 2, Named: true}}
	eightLeaves = fleetsim.Shape{Nodes: 64, GroupSize: 8, Rails: 1, Paths: 1, Clos: fleetsim.Clos{Spines: 4, Named: true}}
)

func lossyCable(leaf, spine int, share float64) fleetsim.Fault {
	cable := fleetsim.Cable{Lower: fleetsim.Switch{Number: leaf}, Upper: fleetsim.Switch{Tier: 1, Number: spine}}
	return fleetsim.Fault{Scope: triage.ScopeCable, Symptom: triage.Loss, Cable: cable, Severity: share}
}

func lossyPort(node int, share float64) fleetsim.Fault {
	return fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Loss, Node: node, Severity: share}
}

func between(fault fleetsim.Fault, age, mended time.Duration) fleetsim.Fault {
	fault.Age, fault.Mended = age, mended
	return fault
}

// inTurn lists faults from the latest back. The latest has just had its time.
func inTurn(count int, lasts, pause time.Duration, fault func(turn int) fleetsim.Fault) (faults []fleetsim.Fault) {
	for turn := range count {
		mended := time.Duration(turn) * (lasts + pause)
		faults = append(faults, between(fault(turn), mended+lasts, mended))
	}
	return faults
}

// expectFirst checks that several fleets each give one finding for each of the first faults, and no other.
func expectFirst(t *testing.T, count int, shape fleetsim.Shape, faults ...fleetsim.Fault) {
	t.Helper()
	for seed := range uint64(5) {
		f := fleetsim.New(seed, shape)
		for _, fault := range faults {
			f.Break(fault)
		}
		var summaries []string
		right := 0
		for _, finding := range triage.Diagnose(f.Snapshot()).Findings {
			summaries = append(summaries, finding.Summary)
			for _, fault := range faults[:count] {
				if f.Matches(fault, finding) {
					right++
				}
			}
		}
		if right != count || len(summaries) != count {
			t.Errorf("seed %d: found %q", seed, summaries)
		}
	}
}

func TestLossOnCablesInTurnNamesOnlyTheOneThatLosesNow(t *testing.T) {
	cable := func(turn int) fleetsim.Fault {
		fault := lossyCable(turn%3, turn%2, 0.025)
		fault.OneWay = true
		return fault
	}
	expectFirst(t, 1, threeLeaves, inTurn(6, 30*time.Second, 15*time.Second, cable)...)
	expectFirst(t, 1, threeLeaves, inTurn(12, 30*time.Second, 5*time.Second, cable)...)
	expectFirst(t, 1, eightLeaves, inTurn(6, time.Minute, 0, cable)...)
}

func TestLossOnPortsInTurnNamesNoPairOfThem(t *testing.T) {
	port := func(turn int) fleetsim.Fault { return lossyPort(1+turn%5, 0.05) }
	expectFirst(t, 1, threeLeaves, inTurn(15, 15*time.Second, 30*time.Second, port)...)
}

func TestLossStandsInTheMomentThatItGrows(t *testing.T) {
	const moment = 2 * time.Second
	expectFirst(t, 1, eightLeaves,
		between(lossyPort(1, 0.1), moment, 0), between(lossyPort(1, 0.005), 5*time.Minute, moment))
}

func TestLossThatComesAndGoesStandsInAPause(t *testing.T) {
	faults := inTurn(20, 5*time.Second, time.Minute, func(int) fleetsim.Fault { return lossyPort(1, 0.02) })
	for i, fault := range faults {
		faults[i] = between(fault, fault.Age+20*time.Second, fault.Mended+20*time.Second)
	}
	expectFirst(t, 1, eightLeaves, faults...)
}

func TestLossInBurstsOfASecondIsOneFinding(t *testing.T) {
	for _, fault := range []fleetsim.Fault{lossyPort(1, 0.3), lossyCable(2, 1, 0.2)} {
		expectFirst(t, 1, eightLeaves, inTurn(30, 1500*time.Millisecond, 20*time.Second, func(int) fleetsim.Fault { return fault })...)
	}
}

func TestAPortWhoseLossRisesAndFallsBlamesNoPeer(t *testing.T) {
	for _, worst := range []float64{0.1, 0.3} {
		expectFirst(t, 1, eightLeaves, between(lossyPort(1, 0.01), 200*time.Second, 0),
			between(lossyPort(1, worst), 300*time.Second, 200*time.Second),
			between(lossyPort(1, 0.01), 600*time.Second, 300*time.Second))
	}
}

func TestAWeakCableStaysNamedWhenAWorseOneOfItsLeafBegins(t *testing.T) {
	for _, spines := range []int{2, 4} {
		shape := eightLeaves
		shape.Spines = spines
		expectFirst(t, 2, shape,
			between(lossyCable(2, 1, 0.002), 20*time.Minute, 0), between(lossyCable(2, 0, 0.02), 2*time.Minute, 0))
	}
}

func TestOneStallOfAnotherPartDoesNotWidenASpinesLoss(t *testing.T) {
	spine := fleetsim.Fault{
		Scope: triage.ScopeSwitch, Symptom: triage.Loss, Switch: fleetsim.Switch{Tier: 1}, Severity: 0.05, Age: 12 * time.Second,
	}
	for _, seed := range []uint64{152, 208, 220} { // the spine's stretch leaves out one stall
		f := fleetsim.New(seed, threeLeaves)
		f.Break(spine)
		snapshot := f.Snapshot()
		for _, node := range snapshot.Nodes {
			for i := range node.Report.Bundles {
				node.Report.Bundles[i].Software = true
			}
		}
		expect(t, snapshot, "switch r0spine0 on rail0 loses packets")
	}
}

func TestTheAttemptsBetweenTwoOutagesCountTowardsTheShareOfLoss(t *testing.T) {
	snapshot := snapshotOf(fleetsim.Shape{Nodes: 4, Rails: 1, Paths: 1})
	link := api.Subject{Peer: "gpu0002", Rail: "rail0", PeerRail: "rail0", Probe: "small"}
	ago := func(seconds int) time.Time { return now.Add(-time.Duration(seconds) * time.Second) }
	lossy := api.Episode{Subject: link, State: api.Lossy, Began: ago(123), Ended: ago(3), Count: 25}
	for i := range lossy.Count {
		lossy.Stalls = append(lossy.Stalls, api.Stall{Before: float32(120 - 5*i), Seconds: 0.07, Resent: true})
	}
	outage := func(began int) api.Episode {
		return api.Episode{Subject: link, State: api.Down, Reason: probe.RetryExceeded, Began: ago(began), Ended: ago(began - 3)}
	}
	snapshot.Nodes[0].Report.Episodes = []api.Episode{outage(128), outage(7), lossy}
	says(t, expect(t, snapshot, "the pair gpu0001 and gpu0002 on rail0 loses packets"), "1.7% of attempts")
}
