package mesh

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/exporter"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Clock is the mesh's source of time.
type Clock interface {
	Now() time.Time
	After(time.Duration) <-chan time.Time
}

type systemClock struct{}

func (systemClock) Now() time.Time                         { return time.Now() }
func (systemClock) After(d time.Duration) <-chan time.Time { return time.After(d) }

// node is what the rails, the prober and the responder share. Any goroutine may use it.
type node struct {
	name    string
	source  netip.Addr
	network control.Network
	clock   Clock
	metrics *exporter.Exporter
	log     *zap.Logger
	// Both identify this process. They differ because any user of a listed node
	// can get a welcome, and could pass for this daemon with what its hello shows.
	helloInstance, welcomeInstance string

	settings    atomic.Pointer[settings]
	reloadError atomic.Value // a string; empty after a reload that succeeded
	directory   *directory

	// running ends when Stop begins, and ctx once the peers have been told.
	running, ctx        context.Context
	stopRunning, cancel context.CancelFunc
	workers             sync.WaitGroup // every goroutine of the mesh
}

// settings are what a reload replaces. They are never changed in place.
type settings struct {
	*config.Config
	self    config.Peer
	keyring *control.Keyring
	targets []config.Peer // the peers that this node probes
	probers int           // how many peers probe this node
}

func newNode(o Options) *node {
	n := &node{
		name: o.Self.Name, source: o.Source, metrics: o.Metrics, log: o.Log,
		network:       cmp.Or[control.Network](o.Network, control.TCP{}),
		clock:         cmp.Or[Clock](o.Clock, systemClock{}),
		helloInstance: rand.Text(), welcomeInstance: rand.Text(),
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.running, n.stopRunning = context.WithCancel(n.ctx)
	n.directory = newDirectory(n.network)
	n.reloadError.Store("")
	n.setSettings(o.Config, o.Self, o.Keyring)
	return n
}

func (n *node) setSettings(cfg *config.Config, self config.Peer, keyring *control.Keyring) {
	selection := plan.Select(cfg)
	n.directory.setPeers(cfg.Peers)
	n.settings.Store(&settings{
		Config: cfg, self: self, keyring: keyring,
		targets: selection.Targets(n.name), probers: len(selection.Probers(n.name)),
	})
}

func (n *node) stopping() bool { return n.running.Err() != nil }

// sleep reports whether ctx still goes on after d.
func (n *node) sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-n.clock.After(d):
		return ctx.Err() == nil
	}
}

func (n *node) dialer(hello control.Hello) control.Dialer {
	s := n.settings.Load()
	return control.Dialer{
		Hello: hello, Source: n.source, Listed: n.directory.known(s.self.Host), Keyring: s.keyring, Network: n.network,
	}
}

// resolveSelf looks up the address that peers expect this node to dial from. If that fails, the kernel chooses.
func (n *node) resolveSelf(ctx context.Context) {
	if s := n.settings.Load(); s.self.Host != "" && s.keyring == nil && !n.source.IsValid() {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, _ = n.directory.cached(ctx, s.self)
	}
}

// guestHello is for a connection that serves one question or measurement.
func guestHello(node string) control.Hello {
	return control.Hello{Node: node, Instance: rand.Text(), Guest: true}
}

// dialError gives a failed dial the reason that it shows of the peer.
func dialError(peer config.Peer, err error) error {
	switch refusal, refused := errors.AsType[*probe.Error](err); {
	case refused && (refusal.Reason.Skip() || refusal.Reason == probe.Rejected):
		return refusal
	case errors.Is(err, syscall.ECONNREFUSED):
		return probe.Errorf(probe.PeerDown, "no daemon listens on port %d of %s", peer.Port, peer.Host)
	default:
		return probe.Errorf(probe.NoControl, "%w", err)
	}
}

// dialNamed fails if the daemon that answers for a peer is another node's.
// Its results would be put down to the wrong node.
func (n *node) dialNamed(
	ctx context.Context, dialer control.Dialer, peer config.Peer, addresses []netip.Addr,
) (*control.Session, control.Welcome, error) {
	session, welcome, err := dialer.Dial(ctx, addresses, peer.Port)
	switch {
	case err != nil:
		return nil, welcome, err
	case welcome.Instance == n.welcomeInstance && peer.Name != n.name: // a loop would pass for a healthy link
		err = probe.Errorf(probe.Rejected,
			"its address leads to this very daemon; set node to %s, or correct the address", peer.Name)
	case !config.SameNode(welcome.Node, peer.Name) && n.directory.hostOf(welcome.Node) != "":
		err = probe.Errorf(probe.Rejected, "the daemon at %s calls itself %.80s, and %s lists it as %s; "+
			"correct that address in peers, or that daemon's node", peer.Host, welcome.Node, n.name, peer.Name)
	default:
		return session, welcome, nil
	}
	session.Close()
	return nil, welcome, err
}

// announceTimeout bounds the wait for peers to hear that their links are about to end.
const announceTimeout = time.Second

var goodbye = control.Request{Goodbye: &struct{}{}}

// announce sends a request and waits briefly for the peers to act on it. A peer
// that misses it sees its links fail.
func (n *node) announce(sessions []*control.Session, request control.Request) {
	if len(sessions) == 0 {
		return
	}
	ctx, cancel := context.WithCancel(n.ctx)
	defer cancel()
	n.workers.Go(func() { // a call that is stuck in a write may outlast the wait
		var calls sync.WaitGroup
		for _, session := range sessions {
			calls.Go(func() { _, _ = session.Call(ctx, request) })
		}
		calls.Wait()
		cancel()
	})
	n.sleep(ctx, announceTimeout)
}

// notify sends a request that gets no reply, without waiting. session may be nil.
func (n *node) notify(session *control.Session, request control.Request) {
	if session != nil {
		n.workers.Go(func() { session.Notify(request) })
	}
}
