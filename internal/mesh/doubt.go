package mesh

import (
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Bandwidth and cm links run seldom, so the first to meet a fault would be
// contradicted by old results of the others, and its pair would be blamed. When
// one changes, every link of its kind from or to either of its ports runs again
// soon, within the budgets.

const (
	recheckWithin = 4 * time.Second
	// doubtEvery is for one kind on one rail. Within it, the runs for the last doubt are still to come.
	doubtEvery = recheckWithin / 2
)

func (m *Mesh) doubtBothEnds(l *link, now time.Time) {
	m.doubt(l.rail, l.id.Kind, now)
	if l.peer.session != nil {
		m.notify([]*control.Session{l.peer.session}, control.Request{Doubt: &control.Doubt{Rail: l.id.DstRail, Kind: l.id.Kind}})
	}
}

// doubt has a local rail's links run again, and those of its probers.
func (m *Mesh) doubt(r *rail, kind probe.Kind, now time.Time) {
	if r == nil || kind != probe.Bandwidth && kind != probe.CM || now.Sub(r.doubted[kind]) < doubtEvery {
		return
	}
	r.doubted[kind] = now
	recheck(r.links, kind, now)
	m.notify(m.clientSessions(), control.Request{Doubt: &control.Doubt{Rail: r.Name, Kind: kind}})
}

// hearDoubt is for a peer that doubts one of its own rails.
func (p *peer) hearDoubt(doubt control.Doubt, now time.Time) {
	for id, l := range p.links {
		if id.DstRail == doubt.Rail {
			recheck([]*link{l}, doubt.Kind, now)
		}
	}
}

func recheck(links []*link, kind probe.Kind, now time.Time) {
	for _, l := range links {
		// One that has changed itself is about to run again anyway.
		soon := now.Add(jitter(recheckWithin))
		if l.id.Kind == kind && kind != probe.Latency && !l.record.history.Changed() && (l.againAt.IsZero() || l.againAt.After(soon)) {
			l.againAt = soon
		}
	}
}

// routeIsTroubled reports whether latency links show trouble that would spoil a link's result.
func (l *link) routeIsTroubled(now time.Time) bool {
	return l.id.Kind != probe.Latency && slices.ContainsFunc(l.latencyLinks(), func(other *link) bool { return other.record.history.Troubled(now) })
}

// latencyLinks are those between the same rails, on the same path. A cm probe
// does not choose its path.
func (l *link) latencyLinks() (links []*link) {
	for id, other := range l.peer.links {
		if id.Kind == probe.Latency && id.SrcRail == l.id.SrcRail && id.DstRail == l.id.DstRail && (id.Path == l.id.Path || l.id.Kind == probe.CM) {
			links = append(links, other)
		}
	}
	return links
}
