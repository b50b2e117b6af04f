package mesh

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/rdmaprobed/rdmaprobed/exporter"
	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// runState is where a link is in its schedule. Every run that comes due ends
// in exactly one call of record, whether it was started or not.
type runState uint8

const (
	idle    runState = iota
	waiting          // a run is due, and has not started
	running
)

// link is one probe from a local rail to a peer's, on one path.
type link struct {
	// Every tick reads these of every link, so they lie together.
	state      runState
	persistent bool        // it keeps a connection, as all but a cm probe do
	conn       *connection // nil while it has none
	extraRunAt time.Time   // of a run ahead of the timetable; zero for none
	burstUntil time.Time   // a latency link runs at every tick until then
	overdueAt  time.Time   // of the latency run in progress, until the evidence has been told; else zero
	timetable  timetable

	id   probe.LinkID
	spec probe.Spec
	rail *proberRail
	peer *peer
	far  control.Rail // the peer's rail
	slot uint64
	// source is the local address of its last connection, or of the last attempt at one.
	source netip.Addr
	// described is what the evidence was last told of the link.
	described health.Link

	heldBy    probe.Reason // what a waiting run waits for
	notBefore time.Time    // of a run that was refused
	lastStart time.Time
	took      time.Duration // its last run that passed
	inBurst   bool          // the run is ahead of the timetable
	// cancel interrupts the connect, transfer or setup in progress. It is nil if there is none.
	cancel context.CancelFunc

	cause     error // why the last connection ended, or could not be made
	connectAt time.Time
	backoff   backoff

	transferred bool // it has had its first transfer, which is free
	mayOverdraw bool // its next transfer need not wait for the budget

	passedAt time.Time // since when its runs pass; zero if the last did not

	traceable              bool
	stalledAt, suspectedAt time.Time

	inline, pathMTU int // bytes, as its last connection was granted
	metrics         *exporter.Link
}

// connected reports whether the link has what a run needs.
func (l *link) connected() bool { return l.conn != nil || !l.persistent }

// obstacle says why a run that is due now cannot start. It is nil if the run can
// start, or has only to wait for the link's first connection.
func (l *link) obstacle() error {
	if l.conn != nil && l.id.Kind == probe.Latency { // it needs nothing of the peer's daemon
		return nil
	}
	controlErr := l.peer.controlErr
	switch controlReason := probe.ReasonOf(controlErr); {
	case controlReason == probe.PeerStopped, controlReason == probe.NotListed:
		return controlErr
	case controlReason == probe.Rejected: // the wrong daemon answers, which says nothing of the fabric
		return probe.Errorf(probe.NoControl, "%w", controlErr)
	case l.rail.port == nil:
		return &probe.Error{Reason: probe.RailDown, Detail: l.rail.detail}
	case controlReason == probe.PeerDown:
		return controlErr
	case !l.far.Up:
		return control.PeerError(probe.PeerRailDown, l.far.Detail)
	case l.cause != nil && (probe.ReasonOf(l.cause).Failure() || l.peer.session != nil):
		return l.cause
	default:
		return controlErr
	}
}

// latencyLinks returns those between the same rails, on the same path. A cm
// probe does not choose its path, so for one it returns those of every path.
func (l *link) latencyLinks() (links []*link) {
	for id, other := range l.peer.links {
		sameRails := id.SrcRail == l.id.SrcRail && id.DstRail == l.id.DstRail
		if id.Kind == probe.Latency && sameRails && (id.Path == l.id.Path || l.id.Kind == probe.CM) {
			links = append(links, other)
		}
	}
	return links
}

// updateLinks pairs a peer's ports, and makes its links those of the plan.
func (p *prober) updateLinks(peer *peer) {
	if p.pairPorts(peer) {
		p.pairsOutdated = true
	}
	p.applyPairs(peer)
}

// applyPairs makes a peer's links those over its pairs. Links that stay keep their queue pairs and counters.
func (p *prober) applyPairs(peer *peer) {
	wanted := peer.ports.Links(p.applied.Probes, p.name, p.planRails(), peer.Peer)
	specs := make(map[probe.LinkID]probe.Spec, len(wanted))
	for _, w := range wanted {
		specs[w.ID] = w.Spec
	}
	for id, l := range peer.links { // these go first, since a successor takes over its episodes
		if specs[id] != l.spec {
			p.removeLink(l)
		}
	}
	for _, w := range wanted {
		p.updateLink(peer, w)
	}
	for _, r := range p.rails {
		if !slices.IsSortedFunc(r.links, byImportance) {
			slices.SortStableFunc(r.links, byImportance)
		}
	}
	p.updateMetricsScope()
}

// byImportance puts small latency probes first, for when queue pairs run short.
func byImportance(a, b *link) int {
	rank := func(l *link) int {
		if l.id.Kind == probe.Latency {
			return 0
		}
		return 1
	}
	return cmp.Or(rank(a)-rank(b), a.id.Path-b.id.Path, a.spec.Size-b.spec.Size)
}

func (p *prober) updateLink(peer *peer, wanted plan.Link) {
	id, now := wanted.ID, p.clock.Now()
	far, _ := plan.FindRail(peer.rails.List, id.DstRail)
	l := peer.links[id]
	if l == nil {
		l = &link{
			id: id, spec: wanted.Spec, persistent: id.Kind != probe.CM,
			rail: p.findRail(id.SrcRail), peer: peer, far: far, slot: p.nextSerial(),
			metrics: p.metrics.Link(id),
		}
		peer.links[id] = l
		l.rail.links = append(l.rail.links, l)
	}
	if l.timetable.interval != wanted.Interval {
		hash := plan.Hash(p.name, id.SrcRail, id.Dst, id.Probe, strconv.Itoa(id.Path))
		l.timetable = newTimetable(now, wanted.Interval, hash)
	}
	described := health.Link{
		Kind: id.Kind, Interval: wanted.Interval, Across: peer.Group != p.applied.self.Group,
		Port: l.rail.id, Settings: settingsID(l.spec), Method: l.rail.method(l.spec),
	}
	if described != l.described {
		l.described = described
		p.observe(health.Observation{Time: now, Subject: subjectOf(id), Link: described})
	}
	if far.Up != l.far.Up || far.Epoch != l.far.Epoch {
		p.restart(l)
	}
	l.far = far
	l.traceable = id.Kind == probe.Latency && isTraceable(l.rail.Info, far)
}

func (p *prober) removeLink(l *link) {
	p.disconnect(l)
	l.metrics.Close()
	p.observe(health.Observation{Time: p.clock.Now(), Subject: subjectOf(l.id), Gone: true})
	delete(l.peer.links, l.id)
	l.rail.links = slices.DeleteFunc(l.rail.links, func(other *link) bool { return other == l })
}

// updateMetricsScope applies metrics.scope: auto. The switch to rail scope is
// never undone, so that a fleet near the limit does not churn its series.
func (p *prober) updateMetricsScope() {
	if p.byRail || p.applied.Metrics.Scope != config.ScopeAuto {
		return
	}
	var ids []probe.LinkID
	for _, r := range p.rails {
		for _, l := range r.links {
			ids = append(ids, l.id)
		}
	}
	if _, scope := plan.Series(p.applied.Metrics, ids); scope == config.ScopeRail {
		p.byRail = true
		p.metrics.AggregateByRail()
	}
}

func subjectOf(id probe.LinkID) api.Subject {
	return api.Subject{Peer: id.Dst, Rail: id.SrcRail, PeerRail: id.DstRail, Probe: id.Probe, Path: id.Path}
}
