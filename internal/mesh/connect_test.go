package mesh

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// startHooked starts a node with many latency probes, whose connects first call before.
func (n *testNode) startHooked(probes int, before func(context.Context, probe.Route) error) {
	text := "probes:\n"
	for i := range probes {
		text += fmt.Sprintf("- {name: p%d, op: send, samples: 1}\n", i)
	}
	n.host.beforeConnect = before
	n.start(oneRail, text)
}

func TestOnlySoManyLinksConnectAtOnce(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		const links = 200
		a, b := newPair(t)
		b.start(oneRail, noProbes)
		var making atomic.Int32
		release := make(chan struct{})
		a.startHooked(links, func(context.Context, probe.Route) error {
			making.Add(1)
			<-release
			return nil
		})
		a.await("connects to begin", func() bool { return making.Load() >= maxConnectsPerRail })
		if held := a.Status().Rails[0].QueuePairs; held != maxConnectsPerRail {
			t.Errorf("%d links connect at once", held)
		}
		close(release)
		a.awaitUp(links)
	})
}

func TestRetriesToASickPeerLeaveRoomForAHealthyOne(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		const links = 2 * maxConnectsPerRail
		nodes := newNodes(t, "a", "sick", "well")
		a, sick := nodes[0], nodes[1]
		sick.start(oneRail, noProbes)
		var hanging atomic.Bool
		var hung atomic.Int32
		a.startHooked(links, func(ctx context.Context, route probe.Route) error {
			if route.To != sick.address {
				return nil
			}
			if hanging.Load() {
				hung.Add(1)
				<-ctx.Done()
			}
			return transport.ErrUnreachable
		})
		a.awaitLinks(links, probe.Down, probe.Unreachable)
		hanging.Store(true)
		a.await("retries to hang", func() bool { return hung.Load() >= maxRetriesPerPeer })
		a.awaitMore(failures, 2)

		nodes[2].start(oneRail, noProbes)
		a.awaitUp(links, "well")
	})
}

func TestAnOutdatedPortIsReplacedWithoutAFailure(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		for _, n := range []*testNode{a, b} {
			n.start(oneRail, onlyPing)
		}
		a.awaitUp(1)
		b.awaitUp(1)
		a.host.fail("r0", transport.ErrOutdated)
		for _, n := range []*testNode{a, b} {
			n.await("a second connection", func() bool { return n.total(connects) == 2 })
			n.awaitMore(successes, 4)
		}
		a.await("the old port to be closed", func() bool { return a.host.openPorts.Load() == 1 })
		neverFailed(a, b)
	})
}

func TestALinkRemovedWhileControlIsDownIsFreedWhenItReturns(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		a.start(oneRail, onlyPing+bulk)
		b.start(oneRail, noProbes)
		a.awaitUp(2)
		a.network.setCut(a.address, true)
		a.await("control to be lost", func() bool { return !a.Status().Peers[0].ControlUp })
		a.reload(oneRail, onlyPing)
		a.network.setCut(a.address, false)
		b.awaitQueuePairs(1)
		a.awaitMore(successes, 4)
		a.expect("connects", connects, 1)
	})
}

func TestTwoHundredPeersThatStartAtOnceAllConnectDespiteRouteErrors(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		const peers = 200
		names := []string{"hub"}
		for i := range peers {
			names = append(names, fmt.Sprint("n", i))
		}
		nodes := newNodes(t, names...)
		hub := nodes[0]
		for _, n := range nodes[1:] {
			n.peers = map[string]string{"hub": hub.address.String()}
			n.start(oneRail, noProbes)
		}
		var calls, connecting, most atomic.Int32
		hub.host.beforeConnect = func(context.Context, probe.Route) error {
			defer connecting.Add(-1)
			if now := connecting.Add(1); now > most.Load() {
				most.Store(now)
			}
			time.Sleep(20 * time.Millisecond) // the lookup itself
			if calls.Add(1)%10 < 3 {
				return &transport.StepError{Step: "resolve_route", Err: transport.ErrUnreachable}
			}
			return nil
		}
		hub.start(oneRail, "mesh: {fanout: all}\nprobes: [{name: ping, op: send, samples: 1}]\n")
		hub.awaitUp(peers)
		failed := int32(hub.metric("rdmaprobe_cm_step_failures_total", "resolve_route"))
		if most.Load() > maxConnectsPerRail || failed != calls.Load()-peers {
			t.Errorf("%d connected at once, and of %d tries %d are counted as failed in their step", most.Load(), calls.Load(), failed)
		}
	})
}

func TestALinkThatHasFailedGoesOnFailingWhenControlFallsSilentToo(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		a.start(oneRail, onlyPing)
		b.start(oneRail, noProbes)
		a.awaitUp(1)

		a.host.blackHole.Store(true)
		a.network.setCut(a.address, true)
		time.Sleep(time.Minute)
		a.awaitLinks(1, probe.Down, probe.RetryExceeded)
		a.awaitMore(failures, 10)
	})
}

func TestSetupsToAPortThatIsBeingReplacedDoNotFail(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		a, b := newPair(t)
		b.host.openTime = time.Second
		b.start(oneRail, noProbes)
		a.start(oneRail, "probes:\n"+setup, noLimits)
		a.awaitUp(1)
		b.host.fail("r0", transport.ErrOutdated)
		time.Sleep(2 * b.host.openTime)
		a.awaitMore(successes, 2)
		neverFailed(a)
	})
}
