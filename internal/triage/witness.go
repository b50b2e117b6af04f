package triage

import (
	"cmp"
	"math"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// These are seconds.
const (
	// clockSlack is by how much two nodes' times for one event may differ.
	clockSlack = 0.5
	// aftermath is how long before and after a known load a link may be slow from it. A port's
	// load is read every 10 s, and a host's every 5 s.
	aftermath, hostAftermath = 15, 6
	// retriesTake is the shortest pause that can make a link fail.
	retriesTake = 0.3
	// longAgo is before all that bears on a question.
	longAgo = 24 * 60 * 60
)

func anyOverlaps(episodes []*episode, during span) bool {
	return slices.ContainsFunc(episodes, func(e *episode) bool { return e.overlaps(during) })
}

// mayBeSoftware is also true of a first release's bundle, which does not tell.
func mayBeSoftware(b *api.Bundle) bool { return b.Software || b.Resend == 0 }

// union sorts spans, and joins those that overlap.
func union(spans []span) (joined []span) {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.began, b.began) })
	for _, s := range spans {
		if last := len(joined) - 1; last >= 0 && joined[last].overlaps(s) {
			joined[last] = joined[last].joined(s)
		} else {
			joined = append(joined, s)
		}
	}
	return joined
}

// learnLoads finds when jobs loaded each rail anywhere.
func (j *judge) learnLoads() {
	j.loads = make([][]span, len(j.rails.list))
	for i := range j.ports {
		p := &j.ports[i]
		for _, e := range p.own[api.Busy] {
			j.loads[p.rail] = append(j.loads[p.rail], e.widened(aftermath))
		}
	}
	for rail := range j.loads {
		j.loads[rail] = union(j.loads[rail])
		// Reports do not tell of earlier loads, so a rail that has any may have had them all along.
		if len(j.loads[rail]) > 0 {
			forgotten := span{math.Inf(-1), j.asked.began - api.LossLookback.Seconds()}
			j.loads[rail] = union(append(j.loads[rail], forgotten))
		}
	}
}

// loadsOn is about when a job may have congested a route. Congestion strikes far from its source, so
// that is whenever its rail was loaded, unless the route is known to stay inside one group.
func (j *judge) loadsOn(r route) (loads []span) {
	from, to := &j.ports[r.from], &j.ports[r.to]
	if from.group == noGroup || from.group != to.group {
		return append(slices.Clip(j.loads[from.rail]), j.loads[to.rail]...)
	}
	for _, e := range slices.Concat(from.own[api.Busy], to.own[api.Busy]) {
		loads = append(loads, e.widened(aftermath))
	}
	return loads
}

// withoutReadings is when a job kept a link from being read: by loading its own port, or for a transfer either port.
func (j *judge) withoutReadings(e *episode) (spans []span) {
	loads := j.ports[e.route.from].own[api.Busy]
	if e.bundle.Kind == probe.Bandwidth {
		loads = slices.Concat(loads, j.ports[e.route.to].own[api.Busy])
	}
	for _, load := range loads {
		spans = append(spans, load.span)
	}
	return spans
}

func (j *judge) isLoaded(r route, during span) bool {
	return slices.ContainsFunc(j.loadsOn(r), during.overlaps)
}

// heldUp is when a route's stalls say nothing: while a probe's transfer filled one of its
// ports, or while a host that its packets need stood still.
func (j *judge) heldUp(r route, b *api.Bundle) (spans []span) {
	for _, end := range [...]int32{r.from, r.to} {
		for _, transfer := range j.ports[end].own[api.Transfer] {
			spans = append(spans, transfer.widened(clockSlack))
		}
		for _, paused := range j.nodeAt(end).own[api.Paused] {
			if paused.Level >= settle && mayBeSoftware(b) {
				spans = append(spans, paused.widened(clockSlack))
			}
		}
	}
	// A silent node cannot tell of either.
	if b.Software && j.nodeAt(r.to).Silence != nil {
		return []span{{j.asked.began - longAgo, open}}
	}
	return union(spans)
}

// slowOnThisRailAlone is when a route in software was slow, and the same hosts' other rails were
// not. The delay then brings its round trips so near the time to resend that any pause passes it.
func (j *judge) slowOnThisRailAlone(e *episode) (spans []span) {
	if !e.bundle.Software {
		return nil
	}
	var elsewhere []*episode
	for i := range j.nodes[e.node].episodes {
		switch slow := &j.nodes[e.node].episodes[i]; {
		case slow.State != api.Slow || slow.Peer != e.Peer || slow.bundle.Kind != probe.Latency || slow.Count < 2:
		case slow.route == e.route:
			spans = append(spans, slow.span)
		default:
			elsewhere = append(elsewhere, slow)
		}
	}
	return slices.DeleteFunc(spans, func(s span) bool { return anyOverlaps(elsewhere, s) })
}

// contention is about when the host at either end of a route was short of CPU, as far as a bundle is concerned.
func (j *judge) contention(r route, b *api.Bundle) (spans []span) {
	for _, end := range [...]int32{r.from, r.to} {
		own := j.nodeAt(end).own
		episodes := own[api.Late]
		if b.Software {
			episodes = slices.Concat(episodes, own[api.Busy])
		}
		for _, e := range episodes {
			if e.State == api.Busy || e.length() >= lasting {
				spans = append(spans, span{e.began - settle, e.ended + hostAftermath})
			}
		}
	}
	if b.Software && j.nodeAt(r.to).Silence != nil {
		return []span{{j.asked.began - longAgo, open}}
	}
	return spans
}

// isContended reports whether a host at either end was short of CPU, or paused, at the time of a stall.
func (j *judge) isContended(o *observation) bool {
	paused := func(port int32) bool { return anyOverlaps(j.nodeAt(port).own[api.Paused], o.widened(clockSlack)) }
	return paused(o.from) || paused(o.to) || j.isShortOfCPU(o)
}

func (j *judge) isShortOfCPU(o *observation) bool {
	return slices.ContainsFunc(j.contention(o.route, o.episodes[0].bundle), o.overlaps)
}

// unexplainedShare is the share of a time that lies outside some spans.
func unexplainedShare(e span, excuses ...[]span) float64 {
	explained := 0.0
	for _, s := range union(slices.Concat(excuses...)) {
		if s.began <= e.began && min(e.ended, 0) <= s.ended {
			return 0
		}
		explained += max(0, span{max(s.began, e.began), min(s.ended, e.ended)}.length())
	}
	return 1 - explained/max(e.length(), explained, 1e-3)
}

// isDaemonsDoing reports whether a link failed only while a daemon at either end was away or starved.
func (j *judge) isDaemonsDoing(e *episode) bool {
	within := func(away span) bool { return away.widened(2*settle).began <= e.began && e.ended <= away.ended+3*settle }
	for _, end := range [...]int32{e.route.from, e.route.to} {
		n := j.nodeAt(end)
		if slices.ContainsFunc(j.away[j.ports[end].node], within) {
			return true
		}
		for _, paused := range n.own[api.Paused] {
			if paused.Level >= retriesTake && mayBeSoftware(e.bundle) && within(paused.span) {
				return true
			}
		}
		for _, starved := range n.own[api.Starved] {
			if within(shortage(starved).widened(aftermath)) {
				return true
			}
		}
	}
	silence := j.nodeAt(e.route.to).Silence
	return e.isOpen() && silence != nil &&
		(silence.Reason == probe.PeerDown || silence.Accepted && mayBeSoftware(e.bundle))
}

// shortage is the time of a starved episode. It goes on if the daemon would not yet have tried again.
func shortage(starved *episode) span {
	if starved.ended > -restartGrace {
		return span{starved.began, open}
	}
	return starved.span
}

// admitsDown reports whether something other than its routes says that a part was down: the
// port's own daemon, or the silence of the node on the management network.
func (j *judge) admitsDown(p part, during span) bool {
	switch during = during.widened(settle); {
	case p.side != bothSides:
		return false
	case p.level == portLevel:
		return slices.ContainsFunc(j.portsDown[p.a], during.overlaps)
	default:
		return p.level == nodeLevel && slices.ContainsFunc(j.dark[p.a], during.overlaps)
	}
}
