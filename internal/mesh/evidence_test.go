package mesh

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const everySecond = "probes: [{name: ping, kind: latency, op: send}]\n"

func startFour(t *testing.T) []*testNode {
	nodes := newNodes(t, "a", "b", "c", "d")
	for _, n := range nodes {
		n.start(oneRail, everySecond)
	}
	for _, n := range nodes {
		n.awaitUp(3)
	}
	time.Sleep(time.Minute)
	return nodes
}

// findings are those that the first of some nodes would give.
func findings(nodes []*testNode) (summaries []string) {
	for _, f := range triage.Diagnose(nodes[0].gather(api.Window{})).Findings {
		summaries = append(summaries, f.Summary)
	}
	slices.Sort(summaries)
	return summaries
}

func (n *testNode) gather(window api.Window) *api.Snapshot {
	cfg, _ := n.Roster()
	snapshot := &api.Snapshot{Time: time.Now(), From: n.name, Window: window}
	for _, peer := range cfg.Peers {
		listed := api.Node{Name: peer.Name}
		reply, err := n.Ask(n.t.Context(), peer, control.AskReport(window, time.Now(), 0))
		if listed.Report = reply.Report; err != nil {
			listed.Silence = &api.Silence{Reason: probe.ReasonOf(err), Detail: err.Error()}
		}
		snapshot.Nodes = append(snapshot.Nodes, listed)
	}
	return snapshot
}

// runsIn counts the latency runs from and to a node in a time.
func (n *testNode) runsIn(d time.Duration) int64 {
	before := n.host.runs.Load()
	time.Sleep(d)
	return n.host.runs.Load() - before
}

func TestStallsThatThePortsCounterConfirmsAreLossAndOthersAreNot(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := startFour(t)
		nodes[1].host.pauseEvery.Store(7)
		nodes[2].host.lossEvery.Store(7)
		time.Sleep(30 * time.Second)
		if got := findings(nodes); !slices.Equal(got, []string{"c r0 loses packets"}) {
			t.Errorf("got %q", got)
		}
	})
}

func TestASuspicionStartsABurstFromAndToThePort(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := startFour(t)
		scheduled := nodes[2].runsIn(10 * time.Second)
		nodes[2].host.lossEvery.Store(5)
		if got := nodes[2].runsIn(10 * time.Second); got < 2*scheduled {
			t.Errorf("%d runs, against %d on schedule", got, scheduled)
		}
	})
}

func TestBurstsStaySmallWhenEveryNodeSuspectsAtOnce(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := startFour(t)
		allRunsIn := func(d time.Duration) (runs int64) {
			for _, n := range nodes {
				n.host.runs.Store(0)
			}
			time.Sleep(d)
			for _, n := range nodes {
				runs += n.host.runs.Load()
			}
			return runs
		}
		scheduled := allRunsIn(10 * time.Minute)
		for _, n := range nodes {
			n.host.lossEvery.Store(5)
		}
		if got := allRunsIn(10 * time.Minute); got <= scheduled || float64(got) > 1.2*float64(scheduled) {
			t.Errorf("%d runs, against %d on schedule", got, scheduled)
		}
	})
}

func TestBurstsGiveWayToJobsAndNeedABudget(t *testing.T) {
	for name, prevent := range map[string]func(*testNode){
		"jobs":      func(n *testNode) { n.host.load.Store(bytesPerSecond / 2) },
		"no budget": func(n *testNode) { n.reload(oneRail, everySecond, "limits: {bandwidth_share: 0%}\n") },
	} {
		t.Run(name, func(t *testing.T) {
			inVirtualTime(t, func(t *testing.T) {
				nodes := startFour(t)
				for _, n := range nodes {
					prevent(n)
				}
				scheduled := nodes[2].runsIn(time.Minute)
				nodes[2].host.lossEvery.Store(5)
				if got := nodes[2].runsIn(time.Minute); got > scheduled+1 {
					t.Errorf("%d runs, against %d on schedule", got, scheduled)
				}
			})
		})
	}
}

func TestExchangedAddressesAreAConfigFindingAndBlameNoOtherNode(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := newNodes(t, "a", "b", "c", "d")
		a := nodes[0]
		a.peers["b"], a.peers["c"] = a.peers["c"], a.peers["b"]
		for _, n := range nodes {
			n.start(oneRail, everySecond)
		}
		time.Sleep(time.Minute)
		want := []string{"the daemon on b cannot be used by a", "the daemon on c cannot be used by a"}
		if got := findings(nodes[3:]); !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
		peers := a.Status().Peers
		if !slices.ContainsFunc(peers, func(p api.PeerStatus) bool { return strings.Contains(p.Detail, "calls itself c") }) {
			t.Errorf("a's peers are %+v", peers)
		}
		nodes[1].crash()
		time.Sleep(time.Minute)
		if got := findings(nodes[3:]); slices.Contains(got, "the daemon on c is down") || !slices.Contains(got, "the daemon on b is down") {
			t.Errorf("got %q", got)
		}
	})
}

func TestAPortThatDiesUnderAJobIsNoLongerLoaded(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a := startFour(t)[0]
		isLoaded := func() bool {
			report := a.prober.answer(control.AskReport(api.Window{}, time.Now(), 0)).Report
			return slices.ContainsFunc(report.Episodes, func(e api.Episode) bool { return e.State == api.Busy && e.Open() })
		}
		a.host.load.Store(bytesPerSecond / 2)
		a.await("the load to show", isLoaded)
		a.host.fail("r0", errUnplugged)
		a.await("the load to end", func() bool { return !isLoaded() })
	})
}

func TestADeadPortIsFoundAsSoonByNICsThatAreSlowToGiveUp(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := startFour(t)
		for _, n := range nodes {
			n.host.slowToGiveUp.Store(true)
		}
		nodes[2].host.deaf.Store(true)
		nodes[2].host.blackHole.Store(true)
		for after := time.Duration(0); after < time.Minute; after += 100 * time.Millisecond {
			got := findings(nodes)
			if !slices.Equal(got, []string{"c r0 is down"}) && (len(got) > 0 || after > 3500*time.Millisecond) {
				t.Fatalf("got %q after %v", got, after)
			}
			time.Sleep(100 * time.Millisecond)
		}
	})
}
