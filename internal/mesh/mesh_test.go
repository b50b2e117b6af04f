package mesh

import (
	"maps"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestNodesStartInAnyOrderAndKeepTheirConnections(t *testing.T) {
	t.Parallel()
	nodes := newNodes(t, "a", "b", "c")
	for _, i := range []int{1, 2, 0} {
		n := nodes[i]
		n.start(twoRails, allProbes, noLimits)
		n.await("a first dial of each peer", func() bool {
			peers := n.Snapshot().Peers
			return peers[0].Detail != connecting && peers[1].Detail != connecting
		})
	}
	for _, n := range nodes {
		n.awaitUp(2 * 2 * 3)
	}
	for _, n := range nodes {
		n.awaitMore(successes, 10, "ping")
		n.awaitMore(successes, 1, "setup")
		n.expect("failures", failures, 0)
		n.expect("connects", connects, 2*2*2)
	}
}

func TestANodeProbesItselfWhenItIsItsOnlyPeer(t *testing.T) {
	t.Parallel()
	a := newNodes(t, "a")[0]
	a.start(oneRail, allProbes, noLimits)
	a.awaitUp(3, "a")
	a.await("a figure of each kind", func() bool {
		return a.links("ping")[0].RecentLatency > 0 && a.links("bulk")[0].LastBytesPerSecond > 0 && a.links("setup")[0].LastSetup > 0
	})
}

func TestAnAddressThatLeadsBackToTheNodeIsNoPeer(t *testing.T) {
	t.Parallel()
	a, _ := newPair(t)
	a.peers = map[string]netip.AddrPort{"b": a.address}
	a.start(oneRail, onlyPing)
	a.await("the loop to be named", func() bool { return strings.Contains(a.Snapshot().Peers[0].Detail, "this very daemon") })
	a.awaitUp(0)
}

func TestAStoppedPeerIsSkippedUntilItComesBack(t *testing.T) {
	t.Parallel()
	a, b := newPair(t)
	a.start(oneRail, allProbes, noLimits)
	b.start(oneRail, onlyPing, noLimits)
	a.awaitUp(3)

	b.stop()
	a.awaitLinks(3, probe.Skipped, probe.PeerStopped)
	a.awaitQueuePairs(0)
	a.awaitMore(skips, 3)
	a.awaitLinks(3, probe.Skipped, probe.PeerStopped)

	b.start(oneRail, onlyPing, noLimits)
	a.awaitUp(3)
	a.expect("failures", failures, 0)
}

func TestACrashedPeerLosesEveryAttemptUntilItComesBack(t *testing.T) {
	t.Parallel()
	a, b := newPair(t)
	a.start(oneRail, allProbes, noLimits)
	b.start(oneRail, noProbes, noLimits)
	a.awaitUp(3)

	b.crash()
	a.awaitLinks(3, probe.Down, probe.PeerDown)
	succeeded := a.total(successes)
	a.awaitMore(failures, 3)
	a.expect("successes", successes, succeeded)

	b.start(oneRail, noProbes, noLimits)
	a.awaitUp(3)
}

func TestLatencyGoesOnWithoutControl(t *testing.T) {
	t.Parallel()
	a, b := newPair(t)
	control := newProxy(a, b)
	b.start(oneRail, noProbes, noLimits)
	a.start(oneRail, allProbes, noLimits)
	a.awaitUp(3)

	control.setCut(true)
	a.awaitLinks(1, probe.Skipped, probe.NoControl, "bulk")
	a.awaitLinks(1, probe.Skipped, probe.NoControl, "setup")
	a.awaitMore(successes, 10, "ping")
	if a.Snapshot().Peers[0].ControlUp {
		t.Error("control is up although it is cut")
	}

	control.setCut(false)
	a.awaitUp(3)
	a.expect("failures", failures, 0)
	a.expect("connects", connects, 2)
}

func TestTheInitiatorGivesUpOrphansBeforeTheResponder(t *testing.T) {
	t.Parallel()
	a, b := newPair(t)
	control := newProxy(a, b)
	b.start(oneRail, noProbes)
	a.start(oneRail, onlyPing)
	a.awaitUp(1)
	control.setCut(true)
	a.await("control to be lost", func() bool { return !a.Snapshot().Peers[0].ControlUp })
	b.awaitSessions(0)

	expire := func(n *node, now time.Time) (clients int) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.expireOrphans(now)
		return len(n.clients)
	}
	if expire(b, time.Now().Add(orphanLife/2)) != 1 {
		t.Error("the responder let go early")
	}
	expire(a, time.Now().Add(orphanLife-orphanMargin))
	a.awaitLinks(1, probe.Skipped, probe.NoControl)
	expire(b, time.Now().Add(orphanLife))
	b.awaitQueuePairs(0)
	a.expect("failures", failures, 0)
}

func TestAnUnlistedSourceIsRefusedWhateverNameItGives(t *testing.T) {
	t.Parallel()
	nodes := newNodes(t, "a", "b", "elsewhere")
	a, b := nodes[0], nodes[1]
	listed := maps.Clone(b.peers)
	delete(a.peers, "elsewhere")
	b.start(oneRail, noProbes)
	a.start(oneRail, onlyPing)
	a.awaitUp(1)

	b.stop()
	b.peers = map[string]netip.AddrPort{"a": listed["elsewhere"], "b": b.address}
	b.start(oneRail, noProbes)
	a.awaitLinks(1, probe.Skipped, probe.NotListed)
	if detail := a.Snapshot().Peers[0].Detail; !strings.Contains(detail, a.address.Addr().String()) {
		t.Errorf("the refusal %q does not name the address", detail)
	}
	a.expect("failures", failures, 0)
	b.awaitQueuePairs(0)
}

func TestATakenPortFailsTheStartBeforeAnythingIsLogged(t *testing.T) {
	t.Parallel()
	for offset, want := range []string{"control.listen", "control.cm_port"} {
		a := newNodes(t, "a")[0]
		taken, err := net.Listen("tcp", netip.AddrPortFrom(a.address.Addr(), a.address.Port()+uint16(offset)).String())
		if err != nil {
			t.Fatal(err)
		}
		a.host.setPlugged("r0", false)
		options := a.options(twoRails)
		core, logged := observer.New(zap.DebugLevel)
		options.Log = zap.New(core)
		if a.Mesh, err = Start(options); err == nil || !strings.Contains(err.Error(), want) || logged.Len() > 0 {
			t.Errorf("got %v and logs %v, want only an error about %s", err, logged.All(), want)
		}
		taken.Close()
		a.start(twoRails) // the failed start holds no port
	}
}

// Not parallel, so that the only goroutines are its own.
func TestStopLeavesNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	a, b := newPair(t)
	a.start(twoRails, allProbes, noLimits)
	b.start(twoRails, onlyPing, noLimits)
	a.awaitUp(6)
	b.awaitUp(2)
	a.stop()
	b.awaitQueuePairs(0)
	b.stop()
}
