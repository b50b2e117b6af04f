package mesh

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// prober owns the links from this node. One goroutine runs it, and never waits
// for a device or a peer. Other goroutines hand it functions through its inbox.
type prober struct {
	*node
	railSet *railSet
	callers callers
	started time.Time
	history *history

	inboxMu sync.Mutex
	inbox   []func()      // at most one for each running link and for each goroutine
	wake    chan struct{} // says that the inbox cannot wait for the next tick
	stopped chan struct{}
	// progress is the last time, in nanoseconds since the start, when nothing was overdue.
	progress atomic.Int64

	// Only the prober's goroutine touches the rest.
	taken   []func() // swapped with the inbox, so that neither is allocated again
	applied *settings
	rails   []*proberRail // without the spare ones
	peers   []*peer
	remotes []*plan.Remote // the ports of each of the peers
	serial  uint64         // the last one given to a slot or a connection
	// pairsOutdated is set when one peer has shown what may bear on how the ports of the others pair.
	pairsOutdated bool
	// These count cm probes: all of them, and those on InfiniBand.
	setups, infiniBandSetups budget
	byRail                   bool // the metrics have been switched to rail scope

	// workedBefore has the IDs of the ports for which an earlier daemon kept a baseline.
	workedBefore map[string]bool

	host        Host
	health      *health.Node
	saturated   bool      // the host has no CPU to spare
	announcedAt time.Time // when the peers were last told of a shortage
	pressureAt  time.Time // when the host's pressure was last read
	neighbours  neighbours
	tracer      tracer
}

// callers are the nodes that probe this one, as the responder knows them.
type callers interface {
	notifyClients(control.Request)
	steadyCallers() []string
	answersSince(ctx context.Context, node string, connected time.Time) bool
}

// proberRail is a local rail with the links that start on it.
type proberRail struct {
	*rail
	id         string  // of its port
	links      []*link // most important first
	jobs       []Job   // reused by each tick
	connecting int
	lastSetup  time.Time
	rechecked  map[probe.Kind]time.Time
	counters   portCounters
	nic        nicState
	traces     railTraces
	bursts     bursts
	worked     bool // a probe from it has passed
}

func newProber(n *node, host Host, rails *railSet) *prober {
	p := &prober{
		node: n, host: host, railSet: rails, started: n.clock.Now(),
		wake: make(chan struct{}, 1), stopped: make(chan struct{}),
	}
	p.health = health.NewNode(p.started)
	return p
}

// run ticks at a phase of this node's own, so that nodes do not probe together.
func (p *prober) run() {
	defer close(p.stopped)
	p.observe(health.Observation{Time: p.started}) // a replay starts here
	phase := time.Duration((plan.Hash(p.name) - uint64(p.started.UnixNano())) % uint64(plan.MaxTick))
	due := p.started.Add(phase)
	timer := p.clock.After(due.Sub(p.clock.Now()))
	for {
		idleSince := p.clock.Now()
		select {
		case <-p.ctx.Done():
			return
		case <-p.wake:
			p.runInbox()
		case <-timer:
			late := p.clock.Now().Sub(due)
			hostDelay := min(late, p.clock.Now().Sub(idleSince)) // the rest was the prober's own work
			p.runInbox()
			period := plan.Tick(p.settings.Load().Config)
			p.observeTick(period, hostDelay, due.Add(late))
			p.tick(due.Add(late.Truncate(period)), hostDelay)
			now := p.clock.Now()
			due = due.Add(now.Sub(due).Truncate(period) + period)
			timer = p.clock.After(due.Sub(now))
		}
	}
}

func (p *prober) runInbox() {
	p.inboxMu.Lock()
	p.inbox, p.taken = p.taken[:0], p.inbox
	p.inboxMu.Unlock()
	for _, f := range p.taken {
		f()
	}
	clear(p.taken)
}

// enqueue has f run on the prober's goroutine: at once if it is urgent, and else
// before the next tick or urgent function. It never blocks.
func (p *prober) enqueue(f func(), urgent bool) {
	p.inboxMu.Lock()
	p.inbox = append(p.inbox, f)
	p.inboxMu.Unlock()
	if urgent {
		select {
		case p.wake <- struct{}{}:
		default:
		}
	}
}

// call runs f on the prober's goroutine and waits for it. Once the prober has stopped, it does nothing.
func (p *prober) call(f func()) {
	done := make(chan struct{})
	p.enqueue(func() {
		f()
		close(done)
	}, true)
	select {
	case <-done:
	case <-p.stopped:
	}
}

// background runs work for a link on a goroutine of its own, and then finish on
// the prober's. cancelled is true if the link was disconnected, or its port ended, meanwhile.
func (p *prober) background(l *link, work func(context.Context), finish func(cancelled bool)) {
	ctx, cancel := context.WithCancel(l.rail.port.Context())
	l.cancel = cancel
	p.workers.Go(func() {
		work(ctx)
		p.enqueue(func() {
			cancelled := ctx.Err() != nil
			cancel()
			if !cancelled {
				l.cancel = nil
			}
			finish(cancelled)
		}, true)
	})
}

// stuckFor is how long a tick or a latency run has been overdue. Any goroutine may call it.
func (p *prober) stuckFor() time.Duration {
	return p.clock.Now().Sub(p.started) - time.Duration(p.progress.Load())
}

func (p *prober) nextSerial() uint64 {
	p.serial++
	return p.serial
}

// update makes the peers and links follow the latest settings and rails. Any goroutine may call it.
func (p *prober) update() {
	p.call(func() {
		if s := p.settings.Load(); s != p.applied {
			p.applySettings(s)
		}
		p.updateRails(p.railSet.list.Load())
		for _, peer := range p.peers {
			p.updateLinks(peer)
		}
	})
}

func (p *prober) applySettings(s *settings) {
	if p.applied != nil && s.self.Group != p.applied.self.Group {
		p.metrics.SetGroup(s.self.Group)
	}
	p.applied = s
	now := p.clock.Now()
	perTick := plan.MaxTick.Seconds()
	p.setups.setRate(now, s.Limits.CMPerSecond, s.Limits.CMPerSecond*perTick)
	infiniBandRate := plan.InfiniBandSetupRate(s.Config)
	p.infiniBandSetups.setRate(now, infiniBandRate, infiniBandRate*perTick)
	p.updatePeers()
}

func (p *prober) updateRails(list *railList) {
	gone := p.rails
	p.rails = nil
	for i := range list.rails {
		state := &list.rails[i]
		if state.spare {
			continue
		}
		r := &proberRail{rail: state, rechecked: map[probe.Kind]time.Time{}}
		if j := slices.IndexFunc(gone, func(old *proberRail) bool { return old.arbiter == state.arbiter }); j >= 0 {
			r = gone[j]
			gone = slices.Delete(gone, j, j+1)
		}
		if r.port != state.port {
			for _, l := range r.links {
				p.restart(l)
			}
			p.forgetCounters(r)
			for _, peer := range p.peers {
				peer.portsChanged()
			}
		}
		r.rail, r.id = state, portID(state.Transport, state.Info)
		p.rails = append(p.rails, r)
	}
	for _, r := range gone {
		for _, l := range slices.Clone(r.links) {
			p.removeLink(l)
		}
		p.metrics.RemoveRail(r.Name)
		p.observe(health.Observation{Time: p.clock.Now(), Subject: api.Subject{Rail: r.Name}, Gone: true})
	}
}

// findRail returns the rail of that name, or nil.
func (p *prober) findRail(name string) *proberRail {
	if i := slices.IndexFunc(p.rails, func(r *proberRail) bool { return r.Name == name }); i >= 0 {
		return p.rails[i]
	}
	return nil
}
