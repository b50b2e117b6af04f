package mesh

import (
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// earlyRetry is how soon a bandwidth or cm link runs again after a run without a good figure.
	earlyRetry    = 15 * time.Second
	recheckWithin = 4 * time.Second
	// minRecheckInterval is for one kind on one rail. Within it, the last recheck's runs are still to come.
	minRecheckInterval = recheckWithin / 2
)

// finishRun takes the result of a run that was started.
func (p *prober) finishRun(l *link, result *probe.Result, now time.Time) {
	l.state = idle
	if result.Reason.Failure() && probe.ReasonOf(l.peer.controlErr) == probe.PeerDown {
		result.Reason, result.Detail = probe.PeerDown, l.peer.controlErr.Error()
	}
	switch {
	case result.Reason == "":
		l.backoff.reset()
	case result.Reason.Failure() && l.conn != nil:
		p.disconnect(l)
		l.backOff(result.Err(), now)
	}
	p.record(l, result, now)
}

func (p *prober) recordNotStarted(l *link, cause error, now time.Time) {
	result := probe.Failed(l.spec, cause)
	p.record(l, &result, now)
}

// record is where every run ends: in the metrics, the history and the log.
func (p *prober) record(l *link, result *probe.Result, now time.Time) {
	if p.stopping() { // this node's own goodbye is what fails the run
		return
	}
	before := l.metrics.State()
	l.metrics.Record(now, result)
	after := l.metrics.State()
	if result.Attempts > 0 {
		l.history.Measured(now, result, levelOf(result), l.routeHasTrouble(now))
	}
	if after == probe.Skipped {
		l.history.Skipped(now, result.Reason)
	}
	if after != before {
		p.logChange(l.id, before, after, result)
	}
	if l.id.Kind != probe.Latency {
		p.scheduleExtraRuns(l, result, now)
	}
}

// levelOf is a transfer's bytes a second, or the seconds within which a fifth of
// the samples came. A slower path moves that as much as the median, and a busy host far less.
func levelOf(result *probe.Result) float64 {
	if len(result.Samples) == 0 {
		return result.BytesPerSecond
	}
	var room [8]time.Duration
	sorted := append(room[:0], result.Samples...)
	slices.Sort(sorted)
	return sorted[(len(sorted)-1)/5].Seconds()
}

// routeHasTrouble reports whether latency links show trouble that would spoil a bandwidth or cm result.
func (l *link) routeHasTrouble(now time.Time) bool {
	troubled := func(other *link) bool { return other.history.Troubled(now) }
	return l.id.Kind != probe.Latency && slices.ContainsFunc(l.latencyLinks(), troubled)
}

func (p *prober) logChange(id probe.LinkID, before, after probe.State, result *probe.Result) {
	level := zap.DebugLevel
	switch {
	case after == probe.Down, result.Reason == probe.Unsupported, result.Reason == probe.NoResources:
		level = zap.WarnLevel
	case before == probe.Down:
		level = zap.InfoLevel
	}
	fields := []zap.Field{
		zap.String("rail", id.SrcRail), zap.String("peer", id.Dst), zap.String("peer_rail", id.DstRail),
		zap.String("probe", id.Probe), zap.Int("path", id.Path),
	}
	if result.Reason != "" {
		fields = append(fields, zap.String("reason", string(result.Reason)), zap.String("cause", result.Detail))
	}
	p.log.Log(level, "link is "+string(after), fields...)
}

// scheduleExtraRuns follows up the result of a bandwidth or cm link.
//
// Such links run seldom. The first to meet a fault would be contradicted by old
// results of the others, and its pair would be blamed. So when one changes, every
// link of its kind from or to either of its ports is rechecked, within the budgets.
func (p *prober) scheduleExtraRuns(l *link, result *probe.Result, now time.Time) {
	l.extraRunAt = time.Time{}
	if pause := l.pauseBeforeExtraRun(result); pause > 0 {
		l.extraRunAt = now.Add(jitter(pause))
	}
	if result.Attempts > 0 && l.history.Changed() {
		p.recheckRail(l.rail, l.id.Kind, now)
		p.notify(l.peer.session, control.Request{Recheck: &control.Recheck{Rail: l.id.DstRail, Kind: l.id.Kind}})
	}
}

// pauseBeforeExtraRun is 0 if the link can wait for its timetable.
func (l *link) pauseBeforeExtraRun(result *probe.Result) time.Duration {
	lacksRate := l.id.Kind == probe.Bandwidth && (result.BytesPerSecond == 0 || l.history.Usual() == 0)
	switch reason := result.Reason; {
	case reason.Postponed(), reason == probe.Unsupported:
		return 0
	case reason.Skip(): // it has yet to run on its next connection
		return firstRunWithin
	case reason.Failure(), l.history.Changed(), lacksRate:
		return earlyRetry
	case l.history.Unsettled(): // so that triage learns of a recovery within a minute
		return 2 * earlyRetry
	default:
		return 0
	}
}

// recheckAsked takes the request of a node that probes this one. Any goroutine may call it.
func (p *prober) recheckAsked(request control.Recheck) {
	p.call(func() {
		if r := p.findRail(request.Rail); r != nil && (request.Kind == probe.Bandwidth || request.Kind == probe.CM) {
			p.recheckRail(r, request.Kind, p.clock.Now())
		}
	})
}

// recheckRail has the links from a local rail run soon, and asks the same of those to it.
func (p *prober) recheckRail(r *proberRail, kind probe.Kind, now time.Time) {
	if now.Sub(r.rechecked[kind]) < minRecheckInterval {
		return
	}
	r.rechecked[kind] = now
	for _, l := range r.links {
		l.recheck(kind, now)
	}
	p.notifyProbers(control.Request{Recheck: &control.Recheck{Rail: r.Name, Kind: kind}})
}

// recheck has the link run soon if it is of that kind. One that has itself changed already will.
func (l *link) recheck(kind probe.Kind, now time.Time) {
	if l.id.Kind != kind || kind == probe.Latency || l.history.Changed() {
		return
	}
	if soon := now.Add(jitter(recheckWithin)); l.extraRunAt.IsZero() || l.extraRunAt.After(soon) {
		l.extraRunAt = soon
	}
}
