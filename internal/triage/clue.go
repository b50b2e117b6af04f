package triage

import (
	"math"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// settle is how long the links of one fault take to all show it, or to all recover.
	settle = 3 * time.Second
	// A slow link is believed once it has been so for this long, and in this many runs.
	slowSettle = 6 * time.Second
	slowRuns   = 5
	// confirmedRuns is for bandwidth and cm links, which run seldom.
	confirmedRuns = 2
	// Healthy links have a slow run or a stall now and then, so a finding takes this
	// many in the episodes of all its routes together: the fewer routes, the longer.
	// With fewer stalls, a port's loss is often put on whichever pair had the first.
	provingRuns, provingStalls = 8, 16
	// certain is the surprise of a link that fails: it is never put down to chance.
	certain = 1000
)

// clue is a route that shows a symptom.
type clue struct {
	route
	// events of chances were bad: one of one, or for loss the stalls of its attempts.
	events, chances float64
	// surprise is how unlikely that is if nothing is wrong, in nats.
	surprise float64
	// proof is its share of what a finding takes.
	proof float64
	// firm marks one that is old enough to be the reason for a finding.
	firm, flaps bool
	// seldom marks a slow bandwidth or cm link.
	seldom       bool
	began, ended time.Time // ended is zero while it lasts
	lastStall    time.Time
	reason       probe.Reason
	probe        string
	// A slow one has a level, against its own usual one and that of comparable links.
	level, usual, typical float64
	// stall is roughly how long a sample must take to be one, in seconds.
	stall float64

	owner *explanation
}

// observations are the routes that are not simply sound, for one symptom.
type observations struct {
	clues   map[route]*clue
	unknown map[route]bool
}

func (m *moment) observed(symptom Symptom) *observations {
	if m.seen[symptom] == nil {
		m.seen[symptom] = &observations{clues: map[route]*clue{}, unknown: map[route]bool{}}
	}
	return m.seen[symptom]
}

// add joins the clues of a route's links.
func (o *observations) add(c clue, sum bool) {
	known := o.clues[c.route]
	if known == nil {
		o.clues[c.route] = new(c)
		return
	}
	joined := c
	if known.surprise > c.surprise {
		joined = *known
	}
	if sum {
		joined.events, joined.surprise, joined.proof = known.events+c.events, known.surprise+c.surprise, known.proof+c.proof
	}
	joined.firm, joined.began, joined.ended = known.firm || c.firm, earlier(known.began, c.began), laterEnd(known.ended, c.ended)
	joined.flaps, joined.lastStall = known.flaps || c.flaps, later(known.lastStall, c.lastStall)
	*known = joined
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// laterEnd takes zero for an end that is yet to come.
func laterEnd(a, b time.Time) time.Time {
	if b.IsZero() || !a.IsZero() && b.After(a) {
		return b
	}
	return a
}

// observe takes in an episode of a link.
func (m *moment) observe(e *episode) {
	if e.State == api.Lossy {
		m.observeStalls(e)
		return
	}
	failed := e.State == api.Down && e.Reason != probe.PeerDown && e.Reason != probe.NoReply
	if failed && m.present && e.bundle.Kind == probe.Latency && e.Overlaps(m.at.Add(-api.Lookback), m.at.Add(-settle)) {
		m.failures.outages = append(m.failures.outages, e)
	}
	if !e.Overlaps(m.reach(e), m.to) {
		return
	}
	c := clue{route: e.route, events: 1, began: e.Began, ended: e.Ended, reason: e.Reason, probe: e.Probe}
	switch {
	case failed:
		c.firm = m.anchors(e, settle) && (e.bundle.Kind == probe.Latency || e.Count >= confirmedRuns)
		m.observeFailure(c, e.bundle)
	case e.State == api.Slow, e.State == api.Apart:
		m.observeLevel(e, c)
	default:
		m.unclear[link{e.route, e.bundle}] = true
		if e.bundle.Kind == probe.Latency && (e.Reason == probe.NoReply || e.Reason == probe.NoControl) {
			m.host(e.peer).outlived = true
		}
	}
}

// observeUnclear marks the routes on which no link could show a symptom.
func (m *moment) observeUnclear() {
	for l := range m.unclear {
		p := &m.ports[l.from]
		for _, symptom := range fabricSymptoms {
			if p.shows(l.bundle, symptom) && !m.anyOn(l.route, func(b *api.Bundle) bool { return p.shows(b, symptom) && !m.unclear[link{l.route, b}] }) {
				m.observed(symptom).unknown[l.route] = true
			}
		}
	}
}

// observeStalls takes the share of an episode's stalls that lies in the moment's window.
func (m *moment) observeStalls(e *episode) {
	from, to := m.lossFrom, m.lossFrom.Add(api.LossWindow)
	if !e.Overlaps(from, to) || e.Count <= 0 {
		return
	}
	stalls := float64(e.Count)
	if length := e.Ended.Sub(e.Began); length > 0 {
		within := length - max(0, from.Sub(e.Began)) - max(0, e.Ended.Sub(to))
		stalls = 1 + (stalls-1)*float64(within)/float64(length)
	}
	c := clue{
		route: e.route, events: stalls, surprise: -stalls * math.Log(backgroundLoss), began: e.Began, ended: e.Ended, lastStall: e.Ended, probe: e.Probe,
		firm: m.present && m.at.Sub(e.Began) >= settle || m.fresh[e], proof: float64(e.Count) / provingStalls,
	}
	baseline := duration(float64(max(e.bundle.Inside, e.bundle.Across)))
	c.stall = probe.Defaults(probe.Latency, "").StallsAt(baseline).Seconds()
	if m.present {
		c.ended = time.Time{}
	}
	m.observed(Loss).add(c, true)
}

func (m *moment) observeLevel(e *episode, c clue) {
	c.level, c.usual, c.reason = float64(e.Level), float64(e.Usual), ""
	switch {
	case e.State == api.Apart:
		m.apart[link{e.route, e.bundle}] = true
		m.judgeStanding(c, e.bundle)
		return
	case e.bundle.Kind == probe.Latency:
		c.firm = m.anchors(e, slowSettle) && e.Count >= slowRuns
	default:
		c.firm = m.anchors(e, settle) && e.Count >= confirmedRuns
	}
	m.judgeLevel(c, e.bundle, e.Count)
}

// judgeStanding is for a link that has no better past, and is as it always was.
func (m *moment) judgeStanding(c clue, bundle *api.Bundle) {
	age := m.at.Sub(c.began)
	runs := confirmedRuns + int(min(age.Seconds()*float64(bundle.PerSecond), math.MaxInt32))
	c.usual, c.firm = 0, m.present && age >= warmUp
	m.judgeLevel(c, bundle, runs)
}

// judgeLevel holds a link's level against its own past and against comparable
// links. The further off and the longer, the more surprising.
func (m *moment) judgeLevel(c clue, bundle *api.Bundle, runs int) {
	norm := m.norm(c.route, bundle)
	c.typical, c.seldom = norm.typical, bundle.Kind != probe.Latency
	symptom, excess := slowSymptoms[bundle.Kind], norm.excess(c.level, c.usual)
	persistence := float64(runs)
	if c.proof = float64(runs) / provingRuns; !c.seldom {
		lasted := m.Time.Sub(c.began)
		if !c.ended.IsZero() {
			lasted = c.ended.Sub(c.began)
		}
		c.proof, persistence = 1, 1+lasted.Seconds()/20
	}
	switch {
	case symptom == "":
	case excess >= 1:
		c.surprise = 3 * (1 + math.Log2(excess)) * min(persistence, 6)
		m.observed(symptom).add(c, false)
	case excess >= doubtful:
		m.observed(symptom).unknown[c.route] = true
	}
}

var slowSymptoms = map[probe.Kind]Symptom{probe.Latency: Latency, probe.Bandwidth: Bandwidth, probe.CM: CM}
