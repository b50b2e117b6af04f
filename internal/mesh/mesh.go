// Package mesh keeps a node's links to its peers, and serves the links of others.
// Three parts own its state, and none reaches into another's:
//
//   - The rails (rails.go) open the local ports, watch them, and publish an
//     immutable list of them. Each rail has an arbiter (arbiter.go), from which
//     both other parts get queue pairs and turns to transfer.
//   - The prober (prober*.go) owns the peers and the links to them. It is one
//     goroutine: it connects links, runs them on schedule, and records their
//     results in the metrics and as evidence for triage.
//   - The responder (responder*.go) owns the links that other nodes have to this one.
//
// The history (history.go) copies the prober's evidence into package store, and reads the past from there.
//
// No lock is held while a line is logged or a metric is updated, and a port's
// timed loops never wait for any of the three.
//
// [Measure] takes one measurement now, without any of them.
package mesh

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/exporter"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/store"
	"github.com/rdmaprobed/rdmaprobed/internal/sys/accept"
)

// Options are what a mesh is made of.
type Options struct {
	Config  *config.Config
	Self    config.Peer
	Keyring *control.Keyring
	// Source is the address to listen on and dial from; invalid for any.
	Source  netip.Addr
	Host    Host
	Metrics *exporter.Exporter
	Log     *zap.Logger
	// Disk holds the history. If it is nil, the history is in memory.
	Disk store.Disk

	// If these are nil, the mesh uses TCP and the system's clock.
	Network control.Network
	Clock   Clock
}

// Mesh is a running node.
type Mesh struct {
	*node
	rails     *railSet
	prober    *prober
	responder *responder
}

// Start listens for peers, opens the rails that it can, and begins to probe. It
// fails only if a listening port is taken, and has then logged nothing. All else
// is retried for as long as it runs.
func Start(options Options) (*Mesh, error) {
	n := newNode(options)
	listener, err := n.network.Listen(netip.AddrPortFrom(options.Source, options.Config.Control.Port))
	if err != nil {
		const advice = "is another rdmaprobed running? Stop it, or choose another address"
		return nil, fmt.Errorf("control.listen: %w; %s", err, advice)
	}
	m := &Mesh{node: n}
	m.rails = newRailSet(n, options.Host, m.propagate)
	m.prober = newProber(n, options.Host, m.rails)
	m.responder = newResponder(n, m.rails, m.prober)
	m.prober.callers = m.responder

	// The rails open first, so that no peer is told that they are down.
	opened, err := m.rails.openFirst()
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	history := newHistory(m.prober, options.Disk)
	m.prober.history = history
	n.workers.Go(m.prober.run)
	m.rails.start(opened)
	n.workers.Go(history.restore)
	n.workers.Go(history.run)
	n.workers.Go(func() { accept.Serve(n.running, listener, control.HandshakeTimeout, m.responder.accept) })
	return m, nil
}

// propagate returns once the prober and the responder follow the latest settings
// and rails, and the clients have heard of those.
func (m *Mesh) propagate() {
	m.prober.update()
	m.responder.update()
}

// Stop says goodbye, so that peers skip this node instead of failing, and then
// frees everything.
func (m *Mesh) Stop() {
	m.stopRunning()
	m.prober.history.finish()
	m.announce(slices.Concat(m.responder.sessions(), m.prober.sessions()), goodbye)
	m.cancel()
	m.workers.Wait()
	m.prober.history.close()
}

// Reload applies a new config, in which this node is self. Links that it does
// not change keep their queue pairs and counters. After an error nothing has
// changed. It must not run beside Stop.
func (m *Mesh) Reload(cfg *config.Config, self config.Peer, keyring *control.Keyring) error {
	if changed := m.settings.Load().changeNeedingRestart(cfg, self); changed != "" {
		return errors.New("a reload cannot change " + changed + "; restart the daemon, or put that back")
	}
	self.Name = m.name // it may now be spelt otherwise
	m.setSettings(cfg, self, keyring)
	m.prober.history.store.SetLimits(limitsOf(cfg))
	m.reloadError.Store("")
	m.rails.reconcile(true)
	return nil
}

// changeNeedingRestart names a setting that a reload would change and cannot, or is "".
func (s *settings) changeNeedingRestart(cfg *config.Config, self config.Peer) string {
	old, next := s.Control, cfg.Control
	switch {
	case !config.SameNode(self.Name, s.self.Name):
		return "this node's name"
	case next.Host != old.Host || next.Port != old.Port || next.CMPort != old.CMPort:
		return "control.listen or control.cm_port"
	case !reflect.DeepEqual(cfg.Metrics, s.Metrics):
		return "metrics"
	case cfg.History.Directory != s.History.Directory:
		return "history.directory"
	default:
		return ""
	}
}

// ReloadFailed records, for the status and the metrics, why the running config
// is not the one in the file.
func (m *Mesh) ReloadFailed(cause error) { m.reloadError.Store(cause.Error()) }

// Ticking reports whether probing goes on: the schedule has moved within limit,
// and no latency run has outlived its deadlines by as much. It never blocks.
func (m *Mesh) Ticking(limit time.Duration) bool { return m.prober.stuckFor() < limit }

// Roster returns the running config, and this node in it.
func (m *Mesh) Roster() (*config.Config, config.Peer) {
	s := m.settings.Load()
	return s.Config, s.self
}

// These are what a silent host adds to a diagnosis, and what a daemon does that is slow to answer.
// A host that is short of CPU takes long, and its report is then needed the most.
const askConnectTimeout, askTimeout = 2 * time.Second, 5 * time.Second

// Ask asks any listed node, this one included, for its report or for a pair. It
// dials afresh, since only that tells a dead daemon from a silent host.
func (m *Mesh) Ask(ctx context.Context, peer config.Peer, question control.Request) (control.Reply, error) {
	if config.SameNode(peer.Name, m.name) {
		return m.prober.answer(question), nil
	}
	addresses, err := m.directory.cached(ctx, peer)
	if err != nil {
		return control.Reply{}, dialError(peer, err)
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var reply control.Reply
	dialer := m.dialer(guestHello(m.name))
	dialer.ConnectTimeout = askConnectTimeout / time.Duration(max(1, len(addresses)))
	session, _, err := m.prober.dialPeer(ctx, dialer, peer, addresses)
	if err != nil {
		err = dialError(peer, err)
	} else {
		reply, err = session.CallOnce(ctx, question)
	}
	if err != nil {
		m.directory.markStale(peer)
	}
	return reply, err
}
