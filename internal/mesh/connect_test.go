package mesh

import (
	"context"
	"fmt"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/rails"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// hookedHost calls a function before it makes each connection, and fails as that does.
type hookedHost struct {
	Host
	before func(ctx context.Context, remote netip.Addr) error
}

type hookedEndpoint struct {
	transport.Endpoint
	host hookedHost
}

func (h hookedHost) Open(rail config.Rail) (transport.Endpoint, error) {
	endpoint, err := h.Host.Open(rail)
	return hookedEndpoint{endpoint, h}, err
}

func (e hookedEndpoint) NewConn(ctx context.Context, spec transport.Spec) (transport.Conn, error) {
	if err := e.host.before(ctx, spec.Remote); err != nil {
		return nil, err
	}
	return e.Endpoint.NewConn(ctx, spec)
}

func (n *node) startHooked(probes int, before func(context.Context, netip.Addr) error) {
	text := "probes:\n"
	for i := range probes {
		text += fmt.Sprintf("- {name: p%d, op: send, samples: 1, wait: event}\n", i)
	}
	options := n.options(oneRail, text)
	options.Host = hookedHost{n.host, before}
	var err error
	if n.Mesh, err = Start(options); err != nil {
		n.t.Fatal(err)
	}
}

func TestOnlySoManyLinksConnectAtOnce(t *testing.T) {
	t.Parallel()
	const links = 200
	a, b := newPair(t)
	b.start(oneRail, noProbes)
	var making atomic.Int32
	release := make(chan struct{})
	a.startHooked(links, func(context.Context, netip.Addr) error {
		making.Add(1)
		<-release
		return nil
	})
	a.await("connects to begin", func() bool { return making.Load() >= connectsPerRail })
	if held := a.Snapshot().Rails[0].QueuePairs; held != connectsPerRail {
		t.Errorf("%d links connect at once", held)
	}
	close(release)
	a.awaitUp(links)
}

func TestRetriesToASickPeerLeaveRoomForAHealthyOne(t *testing.T) {
	t.Parallel()
	const links = 2 * connectsPerRail
	nodes := newNodes(t, "a", "sick", "well")
	a, sick := nodes[0], nodes[1]
	sick.start(oneRail, noProbes)
	var hanging atomic.Bool
	var hung atomic.Int32
	a.startHooked(links, func(ctx context.Context, remote netip.Addr) error {
		if remote != sick.address.Addr() {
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
	a.await("retries to hang", func() bool { return hung.Load() >= retriesPerPeer })
	a.awaitMore(failures, 2)

	nodes[2].start(oneRail, noProbes)
	a.awaitUp(links, "well")
}

func TestALinkThatHasFailedGoesOnFailingWhenControlFallsSilentToo(t *testing.T) {
	l := &link{rail: &rail{port: &rails.Port{}}, peer: &peer{absence: control.Refuse(probe.NoControl, "silent")}, far: control.Rail{Up: true}}
	l.backOff(control.Refuse(probe.RetryExceeded, "no answer"), time.Now())
	l.backOff(control.Refuse(probe.NoControl, "no answer to open"), time.Now())
	if obstacle := l.obstacle(); obstacle.Reason != probe.RetryExceeded {
		t.Errorf("its runs end as %s", obstacle.Reason)
	}
}

func TestAnOutdatedPortIsReplacedWithoutAFailure(t *testing.T) {
	t.Parallel()
	a, b := newPair(t)
	for _, n := range []*node{a, b} {
		n.start(oneRail, onlyPing)
	}
	a.awaitUp(1)
	b.awaitUp(1)
	a.host.mu.Lock()
	a.host.lose["r0"](transport.ErrOutdated)
	a.host.mu.Unlock()
	for _, n := range []*node{a, b} {
		n.await("a second connection", func() bool { return n.total(connects) == 2 })
		n.awaitMore(successes, 4)
	}
	a.await("the old port to be closed", func() bool { return a.host.open.Load() == 1 })
	neverFailed(a, b)
}

func TestALinkRemovedWhileControlIsDownIsFreedWhenItReturns(t *testing.T) {
	t.Parallel()
	a, b := newPair(t)
	proxy := newProxy(a, b)
	a.start(oneRail, onlyPing+bulk)
	b.start(oneRail, noProbes)
	a.awaitUp(2)
	proxy.setCut(true)
	a.await("control to be lost", func() bool { return !a.Snapshot().Peers[0].ControlUp })
	a.reload(oneRail, onlyPing)
	proxy.setCut(false)
	b.awaitQueuePairs(1)
	a.awaitMore(successes, 4)
	a.expect("connects", connects, 1)
}

func TestTwoHundredPeersThatStartAtOnceAllConnectDespiteRouteErrors(t *testing.T) {
	const peers = 200
	names := []string{"hub"}
	for i := range peers {
		names = append(names, fmt.Sprint("n", i))
	}
	nodes := newNodes(t, names...)
	hub := nodes[0]
	for _, n := range nodes[1:] {
		n.peers = map[string]netip.AddrPort{"hub": hub.address}
		n.start(oneRail, noProbes)
	}
	var calls, connecting, most atomic.Int32
	options := hub.options(oneRail, "mesh: {fanout: all}\nprobes: [{name: ping, op: send, samples: 1, wait: event}]\n")
	options.Host = hookedHost{hub.host, func(context.Context, netip.Addr) error {
		defer connecting.Add(-1)
		if now := connecting.Add(1); now > most.Load() {
			most.Store(now)
		}
		time.Sleep(20 * time.Millisecond) // the lookup itself
		if calls.Add(1)%10 < 3 {
			return &transport.StepError{Step: "resolve_route", Err: transport.ErrUnreachable}
		}
		return nil
	}}
	var err error
	if hub.Mesh, err = Start(options); err != nil {
		t.Fatal(err)
	}
	hub.awaitUp(peers)
	if failed := hub.results.setupFailures.Load(); most.Load() > connectsPerRail || failed != calls.Load()-peers {
		t.Errorf("%d connected at once, and of %d tries %d are counted as failed in their step", most.Load(), calls.Load(), failed)
	}
}
