// Package mesh keeps a node's links to its peers: it connects them, runs them
// on schedule within the limits, and serves the links of others.
//
// One mutex guards all of its state and is never held across a wait. Whatever
// blocks runs on a goroutine of its own, and takes the mutex to report.
package mesh

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/exporter"
	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/internal/sys/accept"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Host is the machine's ports.
type Host interface {
	// Discover returns the rails of a config that names none.
	Discover() ([]config.Rail, error)
	Open(config.Rail) (transport.Endpoint, error)
}

// Options are what a mesh is made of.
type Options struct {
	// Reload replaces these two, and the group of Self, so they are read with the lock.
	Config  *config.Config
	Keyring *control.Keyring

	Self config.Peer
	// Source is the address to listen on and dial from; invalid for any.
	Source   netip.Addr
	Host     Host
	Recorder *exporter.Exporter
	onResult func(probe.LinkID, *probe.Result) // for tests
	Log      *zap.Logger
}

// Mesh is a running node.
type Mesh struct {
	Options
	// A welcome goes to any user of a listed node, who could pass for this daemon
	// if it showed what our hello does.
	instance, shownInstance string
	access                  *access

	life          context.Context
	end           context.CancelFunc
	stopAccepting context.CancelFunc
	workers       sync.WaitGroup

	reconciling sync.Mutex // held while rails come and go; taken before mu

	mu          sync.Mutex
	stopping    bool
	problem     string // why rails could not be discovered
	reloadError string
	refusals    map[api.Refusal]uint64
	rails       []*rail
	revision    uint64 // of the rails, as peers see them
	peers       []*peer
	probers     int                // that the config gives this node
	clients     map[string]*client // by clientKey
	serial      uint64             // the last one given to a slot or a connection
	lastTick    time.Time

	started, expired time.Time // expired is when the journal last was
	journal          health.Journal
	host             *health.Host

	// What CM probes may spend: ours, ours on InfiniBand, and guests'.
	setups, infiniBandSetups, guestSetups budget
}

// Start listens for peers, opens the rails that it can, and begins to probe.
// It fails only if a port is taken; all else is retried for as long as it runs.
func Start(options Options) (*Mesh, error) {
	m := &Mesh{Options: options, instance: rand.Text(), shownInstance: rand.Text(), access: newAccess(), clients: map[string]*client{}, refusals: api.Refusals()}
	m.access.list(m.Config.Peers)
	listener, err := m.listen()
	if err != nil {
		return nil, err
	}
	m.life, m.end = context.WithCancel(context.Background())
	m.started, m.lastTick, m.host = time.Now(), time.Now(), m.journal.Host()
	m.fundSetups(m.lastTick)

	// Rails come first, so that no peer is told that they are down.
	if err := m.startRails(); err != nil {
		m.end()
		return nil, errors.Join(err, listener.Close())
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reconcilePeers()
	var accepting context.Context
	accepting, m.stopAccepting = context.WithCancel(m.life)
	m.workers.Go(func() { accept.Serve(accepting, listener, control.HandshakeTimeout, m.greet) })
	m.workers.Go(m.keepTime)
	return m, nil
}

func (m *Mesh) listen() (net.Listener, error) {
	host := ""
	if m.Source.IsValid() {
		host = m.Source.String()
	}
	address := net.JoinHostPort(host, strconv.Itoa(int(m.Config.Control.Port)))
	listener, err := (&net.ListenConfig{KeepAlive: -1}).Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("control.listen: %w; is another rdmaprobed running? Stop it, or choose another address", err)
	}
	return listener, nil
}

// Stop says goodbye, so that peers skip this node instead of failing, and then
// frees everything.
func (m *Mesh) Stop() {
	m.stopAccepting()
	m.mu.Lock()
	m.stopping = true
	sessions := slices.Concat(m.clientSessions(), m.peerSessions())
	m.mu.Unlock()

	m.tell(sessions, goodbye)
	m.end()
	m.workers.Wait()
}

// Ticking reports whether the schedule has moved within the last limit, and no
// latency run has outlived all its deadlines by as much, as on a rail that hangs.
func (m *Mesh) Ticking(limit time.Duration) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	hung := func(l *link) bool {
		return l.running && l.id.Kind == probe.Latency && (now.Sub(l.lastTurn)-limit)/time.Duration(l.spec.Samples+1) > l.spec.Timeout
	}
	return now.Sub(m.lastTick) < limit && !slices.ContainsFunc(m.rails, func(r *rail) bool { return slices.ContainsFunc(r.links, hung) })
}

func (m *Mesh) nextSerial() uint64 {
	m.serial++
	return m.serial
}

// sleep reports whether life still goes on after d.
func sleep(life context.Context, d time.Duration) bool {
	select {
	case <-life.Done():
		return false
	case <-time.After(d):
		return life.Err() == nil
	}
}
