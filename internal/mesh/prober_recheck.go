package mesh

import (
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// These are the pauses before a bandwidth or cm link runs again, while its figure is in doubt.
	confirmWithin = 8 * time.Second
	recoverWithin = 20 * time.Second
	recheckWithin = 4 * time.Second
	// minRecheckInterval is for one kind on one rail. Within it, the last recheck's runs are still to come.
	minRecheckInterval = recheckWithin / 2

	// burstLength is for how long latency links run at every tick to test a suspicion of loss.
	burstLength = 8 * time.Second
	// A rail's extra runs are at most this share of its scheduled ones, whoever asks.
	// It can save up those of two bursts.
	burstShare  = 0.1
	burstSaving = 8 * time.Minute
	// suspiciousGap is the longest time between two stalls on a rail that starts a burst.
	suspiciousGap = 15 * time.Second
)

// bursts is a rail's record of its extra latency runs.
type bursts struct {
	runs               budget
	started, stalledAt time.Time
}

// scheduleExtraRuns follows up the result of a link.
//
// Bandwidth and cm links run seldom. The first to meet a fault would be contradicted by
// old results of the others, and its pair would be blamed. So when one changes, every
// link of its kind from or to either of its ports is rechecked, within the budgets.
func (p *prober) scheduleExtraRuns(l *link, result *probe.Result, now time.Time) {
	if l.id.Kind == probe.Latency {
		if result.Stalls > 0 {
			p.considerBurst(l.rail, now)
		}
		return
	}
	doubt := p.health.Doubt(subjectOf(l.id))
	l.extraRunAt = time.Time{}
	if pause := pauseBeforeExtraRun(l.id.Kind, result, doubt); pause > 0 {
		l.extraRunAt = now.Add(jitter(pause))
	}
	if result.Attempts > 0 && doubt == health.Changed {
		p.recheckBothEnds(l, now)
	}
}

// pauseBeforeExtraRun is 0 if the link can wait for its timetable.
func pauseBeforeExtraRun(kind probe.Kind, result *probe.Result, doubt health.Doubt) time.Duration {
	withheld := kind == probe.Bandwidth && result.BytesPerSecond == 0 && result.Reason == ""
	switch reason := result.Reason; {
	case reason.Postponed(), reason == probe.Unsupported:
		return 0
	case reason.Skip(): // it has yet to run on its next connection
		return firstRunWithin
	case doubt >= health.Unconfirmed && !withheld:
		return confirmWithin
	case doubt >= health.Abnormal, withheld, reason.Failure():
		return recoverWithin
	default:
		return 0
	}
}

// considerBurst starts one when a rail has a second stall soon after a first. It starts
// none while jobs load the port, or if every rail stalls, which no burst would place.
func (p *prober) considerBurst(r *proberRail, now time.Time) {
	suspect, stalledAt := p.lastStalled(r)
	previous := r.bursts.stalledAt
	r.bursts.stalledAt = stalledAt
	if !stalledAt.After(previous) || stalledAt.Sub(previous) > suspiciousGap || r.counters.busy {
		return
	}
	stalling := 0
	for _, other := range p.rails {
		if now.Sub(other.bursts.stalledAt) < suspiciousGap {
			stalling++
		}
	}
	widespread := stalling > 1 && 2*stalling > len(p.rails)
	if !widespread && now.Sub(r.bursts.started) > 2*burstLength {
		p.recheckBothEnds(suspect, now)
	}
}

func (p *prober) lastStalled(r *proberRail) (last *link, at time.Time) {
	for _, l := range r.links {
		if stalledAt := p.health.StalledAt(subjectOf(l.id)); stalledAt.After(at) {
			last, at = l, stalledAt
		}
	}
	return last, at
}

// payForExtraRun charges a run of a burst to the rail's extra runs, and to its bandwidth budget.
func (r *proberRail) payForExtraRun(l *link, now time.Time) bool {
	if r.counters.busy || !r.bursts.runs.allows(now) || !r.arbiter.chargeOwn(now, l.spec.Samples*l.spec.Size) {
		l.burstUntil = time.Time{}
		return false
	}
	r.bursts.runs.charge(now, 1)
	return true
}

func (p *prober) recheckBothEnds(l *link, now time.Time) {
	p.recheckRail(l.rail, l.id.Kind, now)
	p.notify(l.peer.session, control.Request{Recheck: &control.Recheck{Rail: l.id.DstRail, Kind: l.id.Kind}})
}

// recheckAsked takes the request of a node that probes this one. Any goroutine may call it.
func (p *prober) recheckAsked(request control.Recheck) {
	p.call(func() {
		known := request.Kind == probe.Latency || request.Kind == probe.Bandwidth || request.Kind == probe.CM
		if r := p.findRail(request.Rail); r != nil && known {
			p.recheckRail(r, request.Kind, p.clock.Now())
		}
	})
}

// recheckRail has the links from a local rail run soon, and asks the same of those to it.
func (p *prober) recheckRail(r *proberRail, kind probe.Kind, now time.Time) {
	if now.Sub(r.rechecked[kind]) < minRecheckInterval {
		return
	}
	if kind == probe.Latency {
		if r.counters.busy || now.Sub(r.bursts.started) <= 2*burstLength {
			return
		}
		r.bursts.started = now
	}
	r.rechecked[kind] = now
	for _, l := range r.links {
		p.recheck(l, kind, now)
	}
	p.callers.notifyClients(control.Request{Recheck: &control.Recheck{Rail: r.Name, Kind: kind}})
}

// recheck has a link run soon if it is of that kind, or run a burst if it is a latency link that works.
func (p *prober) recheck(l *link, kind probe.Kind, now time.Time) {
	switch {
	case l.id.Kind != kind:
	case kind == probe.Latency:
		if l.metrics.State() == probe.Up {
			l.rail.setBurstBudget(now)
			l.burstUntil = now.Add(burstLength/2 + jitter(burstLength/2))
		}
	case p.health.Doubt(subjectOf(l.id)) == health.Changed: // it will run soon anyway
	default:
		if soon := now.Add(jitter(recheckWithin)); l.extraRunAt.IsZero() || l.extraRunAt.After(soon) {
			l.extraRunAt = soon
		}
	}
}

func (r *proberRail) setBurstBudget(now time.Time) {
	perSecond := 0.0
	for _, l := range r.links {
		if l.id.Kind == probe.Latency {
			perSecond += burstShare / l.timetable.interval.Seconds()
		}
	}
	r.bursts.runs.setRate(now, perSecond, perSecond*burstSaving.Seconds())
}
