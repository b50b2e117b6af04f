package mesh

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func (n *testNode) tryReload(sections ...string) error {
	cfg := n.config(sections...)
	return n.Reload(cfg, cfg.Identify("", nil, nil), n.keyring)
}

func (n *testNode) reload(sections ...string) {
	n.t.Helper()
	if err := n.tryReload(sections...); err != nil {
		n.t.Fatal(err)
	}
}

// neverFailed also covers the links that have since been removed.
func neverFailed(nodes ...*testNode) {
	for _, n := range nodes {
		n.t.Helper()
		for _, line := range n.logs.FilterMessage("link is down").All() {
			n.t.Errorf("a link of %s failed: %v", n.name, line.ContextMap())
		}
	}
}

func TestAReloadKeepsTheLinksThatItDoesNotChange(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		const other = "- {name: other, kind: latency, op: send, wait: event, interval: 50ms, size: 8}\n"
		a, b := newPair(t)
		a.start(oneRail, onlyPing+other+setup)
		b.start(oneRail, noProbes)
		a.awaitUp(3)
		a.awaitMore(attempts, 20, "ping")
		before := a.total(attempts, "ping")

		slowerPing, largerOther := strings.Replace(onlyPing, "50ms", "60ms", 1), strings.Replace(other, "size: 8", "size: 9", 1)
		a.reload(oneRail, slowerPing+largerOther+bulk, noLimits)
		if after := a.total(attempts, "ping"); after < before {
			t.Errorf("attempts went from %d to %d", before, after)
		}
		a.awaitUp(3)
		a.awaitLinks(0, probe.Up, "", "setup")
		a.awaitMore(attempts, 4)
		a.expect("connects", connects, 1, "ping")
		b.awaitQueuePairs(3)
		if probes := a.Status().Rails[0].Probes; probes[0].IntervalSeconds != 0.06 || probes[1].Size != 9 {
			t.Errorf("the probes in effect are %+v", probes)
		}
		a.expect("connects", connects, 1, "other") // of its successor
		neverFailed(a)
	})
}

func TestAPeerLeavesAndReturnsByReloadWithoutAFailure(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := newNodes(t, "a", "b", "c")
		a, c := nodes[0], nodes[2]
		for _, n := range nodes {
			n.start(oneRail, onlyPing)
		}
		for _, n := range nodes {
			n.awaitUp(2)
		}

		delete(a.peers, "c")
		a.reload(oneRail, onlyPing)
		a.awaitUp(1)
		c.awaitLinks(1, probe.Skipped, probe.NotListed, "a")
		a.awaitQueuePairs(2)
		c.awaitQueuePairs(2)
		if peers := a.Status().Peers; len(peers) != 1 {
			t.Errorf("the peers are %+v", peers)
		}

		a.peers["c"] = c.address.String()
		a.reload(oneRail, onlyPing)
		a.awaitUp(2)
		c.awaitUp(2)
		a.expect("connects", connects, 1, "b")
		neverFailed(nodes...)
	})
}

func TestAPeerThatIsListedAtAnotherAddressKeepsItsLinks(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		a.start(oneRail, onlyPing)
		b.start(oneRail, noProbes)
		a.awaitUp(1)

		a.peers["b"] = "b.example"
		a.network.setName("b.example", b.address)
		a.reload(oneRail, onlyPing)
		a.await("a second control connection", func() bool { return a.logs.FilterMessage("control is up").Len() == 2 })
		a.awaitMore(successes, 4)
		a.expect("connects", connects, 1)
	})
}

func TestARailLeavesAndReturnsByReloadWithoutAFailure(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		a.start(twoRails, onlyPing)
		b.start(twoRails, onlyPing)
		a.awaitUp(2)
		b.awaitUp(2)

		a.reload(oneRail, onlyPing)
		a.awaitUp(1)
		b.awaitUp(1)
		a.await("the port to be closed", func() bool { return a.host.openPorts.Load() == 1 })

		a.reload(twoRails, onlyPing)
		a.awaitUp(2)
		b.awaitUp(2)
		a.expect("connects", connects, 1, "r0")
		b.expect("connects", connects, 1, "r0")
		neverFailed(a, b)
	})
}

func TestAReloadChangesTheLimits(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		a.start(oneRail, "probes:\n"+bulk, "limits: {bandwidth_share: 0}\n")
		b.start(oneRail, noProbes, noLimits)
		a.awaitLinks(1, probe.Skipped, probe.Budget)
		a.reload(oneRail, "probes:\n"+bulk, noLimits)
		a.awaitMore(successes, 2)
	})
}

func TestAReloadThatNeedsARestartChangesNothing(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a := newNodes(t, "a")[0]
		a.start(oneRail, onlyPing)
		a.awaitUp(1)
		if err := a.tryReload(oneRail, noProbes, "metrics: {scope: rail}\n"); err == nil || !strings.Contains(err.Error(), "metrics; restart") {
			t.Errorf("got %v", err)
		}
		a.awaitMore(successes, 2)
	})
}

func TestNodesWhoseListsDifferInARolloutKeepProbingAndFailNothing(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		const fanout = "mesh: {fanout: 2}\n"
		nodes := newNodes(t, "a", "b", "c", "d", "e", "f", "new")
		old, added := nodes[:6], nodes[6]
		for _, n := range old {
			delete(n.peers, added.name)
			n.start(oneRail, onlyPing, fanout)
		}
		added.start(oneRail, onlyPing, fanout)
		added.await("to be turned away", func() bool { return strings.Contains(added.Status().Peers[0].Detail, "list it") })
		for _, n := range old {
			n.awaitUp(2)
			n.peers[added.name] = added.address.String()
			n.reload(oneRail, onlyPing, fanout)
		}
		for _, n := range nodes {
			n.awaitUp(2)
		}
		added.awaitQueuePairs(2 + added.settings.Load().probers)
		neverFailed(nodes...)
	})
}

func TestANodeThatMovesToAnotherGroupRelabelsItsLinksAndKeepsThem(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		a.start(oneRail, onlyPing)
		b.start(oneRail, noProbes)
		a.awaitUp(1)

		cfg := a.config(oneRail, onlyPing)
		testkit.Check(t, a.Reload(cfg, config.Peer{Name: "a", Group: "rack7"}, nil))
		a.awaitMore(successes, 2)
		if up := a.metric("rdmaprobe_up", "rack7"); up != 1 || a.metric("rdmaprobe_up") != 1 {
			t.Errorf("%v links are up in the new group", up)
		}
		a.expect("connects", connects, 1)
	})
}

func TestMetricsSwitchToRailScopeOnceThereAreTooManySeries(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		a.start(oneRail, onlyPing)
		b.start(oneRail, noProbes)
		a.awaitUp(1)
		if a.metric("rdmaprobe_connects_total", "b") != 1 {
			t.Error("one link has no series of its peer")
		}
		many := onlyPing
		for i := range 200 {
			many += fmt.Sprintf("- {name: p%d, op: send}\n", i)
		}
		a.reload(oneRail, many)
		a.awaitUp(201)
		if all := a.metric("rdmaprobe_connects_total"); all < 200 || a.metric("rdmaprobe_connects_total", "b") != 0 {
			t.Errorf("%v connects are counted, or they name the peer", all)
		}
	})
}
