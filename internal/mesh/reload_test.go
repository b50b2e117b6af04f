package mesh

import (
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

func (n *node) tryReload(sections ...string) error {
	recorded := n.results
	options := n.options(sections...)
	n.results = recorded
	return n.Reload(options.Config, options.Self, options.Keyring)
}

func (n *node) reload(sections ...string) {
	n.t.Helper()
	if err := n.tryReload(sections...); err != nil {
		n.t.Fatal(err)
	}
}

// neverFailed also covers the links that have since been removed.
func neverFailed(nodes ...*node) {
	for _, n := range nodes {
		n.t.Helper()
		n.results.mu.Lock()
		for _, run := range n.results.runs {
			if run.reason.Failure() {
				n.t.Errorf("%s's %s failed as %s", n.name, run.probe, run.reason)
			}
		}
		n.results.mu.Unlock()
	}
}

func TestAReloadKeepsTheLinksThatItDoesNotChange(t *testing.T) {
	t.Parallel()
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
	if probes := a.Snapshot().Rails[0].Probes; probes[0].IntervalSeconds != 0.06 || probes[1].Size != 9 {
		t.Errorf("the probes in effect are %+v", probes)
	}
	a.mu.Lock()
	if size := a.rails[0].links[0].spec.Size; size != 9 {
		t.Errorf("the smallest link sends %d bytes", size)
	}
	a.mu.Unlock()
	neverFailed(a)
}

func TestAPeerLeavesAndReturnsByReloadWithoutAFailure(t *testing.T) {
	t.Parallel()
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
	if peers := a.Snapshot().Peers; len(peers) != 1 {
		t.Errorf("the peers are %+v", peers)
	}

	a.peers["c"] = c.address
	a.reload(oneRail, onlyPing)
	a.awaitUp(2)
	c.awaitUp(2)
	a.expect("connects", connects, 1, "b")
	neverFailed(nodes...)
}

func TestAPeerThatIsListedAtAnotherAddressKeepsItsLinks(t *testing.T) {
	t.Parallel()
	a, b := newPair(t)
	a.start(oneRail, onlyPing)
	b.start(oneRail, noProbes)
	a.awaitUp(1)

	newProxy(a, b)
	a.reload(oneRail, onlyPing)
	a.await("control through the proxy", func() bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		session := a.Mesh.peers[0].session
		return session != nil && session.Remote() == a.peers["b"]
	})
	a.awaitMore(successes, 4)
	a.expect("connects", connects, 1)
}

func TestARailLeavesAndReturnsByReloadWithoutAFailure(t *testing.T) {
	t.Parallel()
	a, b := newPair(t)
	a.start(twoRails, onlyPing)
	b.start(twoRails, onlyPing)
	a.awaitUp(2)
	b.awaitUp(2)

	a.reload(oneRail, onlyPing)
	a.awaitUp(1)
	b.awaitUp(1)
	a.await("the port to be closed", func() bool { return a.host.open.Load() == 1 })

	a.reload(twoRails, onlyPing)
	a.awaitUp(2)
	b.awaitUp(2)
	a.expect("connects", connects, 1, "r0")
	b.expect("connects", connects, 1, "r0")
	neverFailed(a, b)
}

func TestAReloadChangesTheLimits(t *testing.T) {
	t.Parallel()
	a, b := newPair(t)
	a.start(oneRail, "probes:\n"+bulk, "limits: {bandwidth_share: 0}\n")
	b.start(oneRail, noProbes, noLimits)
	a.awaitLinks(1, probe.Skipped, probe.Budget)
	a.reload(oneRail, "probes:\n"+bulk, noLimits)
	a.awaitMore(successes, 2)
}

func TestAReloadThatNeedsARestartChangesNothing(t *testing.T) {
	t.Parallel()
	a := newNodes(t, "a")[0]
	a.start(oneRail, onlyPing)
	a.awaitUp(1)
	if err := a.tryReload(oneRail, noProbes, "metrics: {scope: rail}\n"); err == nil || !strings.Contains(err.Error(), "metrics; restart") {
		t.Errorf("got %v", err)
	}
	a.awaitMore(successes, 2)
}

func TestNodesWhoseListsDifferInARolloutKeepProbingAndFailNothing(t *testing.T) {
	t.Parallel()
	const fanout = "mesh: {fanout: 2}\n"
	nodes := newNodes(t, "a", "b", "c", "d", "e", "f", "new")
	old, added := nodes[:6], nodes[6]
	for _, n := range old {
		delete(n.peers, added.name)
		n.start(oneRail, onlyPing, fanout)
	}
	added.start(oneRail, onlyPing, fanout)
	added.await("to be turned away", func() bool { return strings.Contains(added.Snapshot().Peers[0].Detail, "list it") })
	for _, n := range old {
		n.awaitUp(2)
		n.peers[added.name] = added.address
		n.reload(oneRail, onlyPing, fanout)
	}
	for _, n := range nodes {
		n.awaitUp(2)
	}
	added.awaitQueuePairs(2 + added.probers)
	neverFailed(nodes...)
}
