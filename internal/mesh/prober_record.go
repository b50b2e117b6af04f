package mesh

import (
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// finishRun takes the result of a run that was started.
func (p *prober) finishRun(l *link, result *probe.Result, now time.Time) {
	l.state = idle
	if result.Reason.Failure() && probe.ReasonOf(l.peer.controlErr) == probe.PeerDown {
		result.Reason, result.Detail = probe.PeerDown, l.peer.controlErr.Error()
	}
	switch {
	case result.Reason == "":
		l.took = now.Sub(l.lastStart)
		l.backoff.reset()
	case result.Reason.Failure() && l.conn != nil:
		p.disconnect(l)
		l.backOff(result.Err(), now)
	}
	p.record(l, result, now)
}

// overdueAfter is about when a run fails at the default acknowledgement timeout.
const overdueAfter = 500 * time.Millisecond

// noteOverdue tells the evidence of a latency run that has no answer. Most NICs resend for seconds
// before a run fails, and an outage would be found that much later.
func (p *prober) noteOverdue(l *link, now time.Time) {
	if l.state == running && !l.overdueAt.IsZero() && now.After(l.overdueAt) {
		p.observe(health.Observation{Time: now, Subject: subjectOf(l.id), Overdue: now.Sub(l.overdueAt)})
		l.overdueAt = time.Time{}
	}
}

func (p *prober) recordNotStarted(l *link, cause error, now time.Time) {
	result := probe.Failed(l.spec, cause)
	p.record(l, &result, now)
}

// record is where every run ends: in the metrics, the evidence and the log.
func (p *prober) record(l *link, result *probe.Result, now time.Time) {
	if p.stopping() { // this node's own goodbye is what fails the run
		return
	}
	before := l.metrics.State()
	l.metrics.Record(now, result)
	after := l.metrics.State()
	if result.Attempts > 0 || after == probe.Skipped {
		run := l.describeRun(result, now)
		switch {
		case l.id.Kind != probe.Latency:
		case result.Reason == "":
			p.notePass(l, now)
		case result.Reason.Failure():
			run.Host = p.noteFailure(l, result.Reason, now)
		}
		p.observe(health.Observation{Time: now, Subject: subjectOf(l.id), Run: run})
		p.noteSuspicion(l, result, after == probe.Down && before != after, now)
	}
	if after != before {
		p.logChange(l.id, before, after, result)
	}
	p.announceShortage(result, now)
	p.scheduleExtraRuns(l, result, now)
}

// observe adds to the evidence. At the debug level it also logs the observation, so that a log can be replayed.
func (p *prober) observe(o health.Observation) {
	p.health.Add(o)
	if line := p.log.Check(zap.DebugLevel, "observed"); line != nil {
		line.Write(zap.Reflect("observation", o))
	}
}

func (l *link) describeRun(result *probe.Result, now time.Time) health.Run {
	run := health.Run{
		Attempts: result.Attempts, Failures: result.Failures, Withheld: result.Delayed(),
		Reason: result.Reason, Detail: result.Detail, Level: levelOf(result), Stalls: result.Stalls, Burst: l.inBurst,
	}
	if run.Stalls > 0 && l.conn != nil {
		run.Took, run.Longest = now.Sub(l.lastStart), slices.Max(result.Samples)
		resent, known := l.conn.Link.Retransmissions()
		run.Counted, run.Resent = known, resent-l.conn.resent
		l.conn.resent = resent
	}
	return run
}

// levelOf is a result's [health.Run] Level.
func levelOf(result *probe.Result) float64 {
	if len(result.Samples) == 0 {
		return result.BytesPerSecond
	}
	var room [8]time.Duration
	sorted := append(room[:0], result.Samples...)
	slices.Sort(sorted)
	return sorted[(len(sorted)-1)/5].Seconds()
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
