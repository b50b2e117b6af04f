package mesh

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/initiator"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// earlyRetry is how soon a bandwidth or CM link runs again without a figure.
const earlyRetry = 15 * time.Second

// link is one probe from a local rail to a peer's, on one path.
type link struct {
	// Every tick reads these of every link, so they lie together.
	conn      *initiator.Link // a CM link has none
	isCM      bool
	waiting   bool // due, and not yet started
	running   bool
	againAt   time.Time // an extra run, ahead of the timetable; zero for none
	timetable timetable

	heldBy    probe.Reason // what it waits for
	notBefore time.Time    // after being turned down
	lastTurn  time.Time

	id   probe.LinkID
	spec probe.Spec // on this rail
	rail *rail
	peer *peer
	far  control.Rail
	slot uint64

	lease     lease
	job       probe.Job
	cause     *control.Refusal // why the last connection ended or could not be made
	connectAt time.Time
	backoff   backoff

	// cancel abandons the connect, transfer or setup in progress, if there is one.
	cancel context.CancelFunc

	transferred bool // it has had its free transfer
	mayOverdraw bool // its next one need not wait for the budget

	record record
}

// rests reports whether a tick has nothing to do for the link.
func (l *link) rests(now time.Time) bool {
	return l.connected() && !l.waiting && l.againAt.IsZero() && now.Before(l.timetable.next)
}

// obstacle says how a run that is due now ends without being started. It is nil
// if the run can start, or has only to wait for its first connection.
func (l *link) obstacle() *control.Refusal {
	p := l.peer
	switch {
	case l.conn != nil && l.id.Kind == probe.Latency: // it needs nothing of the peer's daemon
		return nil
	case p.absentAs(probe.PeerStopped), p.absentAs(probe.NotListed):
		return p.absence
	case l.rail.port == nil:
		return &control.Refusal{Reason: probe.RailDown, Detail: l.rail.detail}
	case p.absentAs(probe.PeerDown):
		return p.absence
	case !l.far.Up:
		return control.Relay(probe.PeerRailDown, l.far.Detail)
	case l.cause != nil && (l.cause.Reason.Failure() || p.session != nil):
		return l.cause
	default:
		return p.absence
	}
}

// connected reports whether the link has what a run needs.
func (l *link) connected() bool { return l.conn != nil || l.isCM }

func (l *link) wantsConnection(now time.Time) bool {
	return !l.connected() && l.cancel == nil && l.peer.session != nil && l.far.Up && !now.Before(l.connectAt)
}

func (m *Mesh) target(l *link) initiator.Target {
	return initiator.Target{
		Session: l.peer.session, Port: l.rail.port, Rail: l.far, Spec: l.spec,
		Handle:    control.Handle{Slot: l.slot, Serial: m.nextSerial()},
		FlowLabel: plan.FlowLabel(m.Self.Name, l.id.SrcRail, l.id.Dst, l.id.DstRail, l.id.Path),
	}
}

// away runs work for a link without the lock, and then the function that it
// returns with the lock. That is told whether the link still wants the outcome.
func (m *Mesh) away(l *link, work func(context.Context) func(wanted bool)) {
	ctx, cancel := context.WithCancel(l.rail.port.Life)
	l.cancel = cancel
	m.workers.Go(func() {
		defer cancel()
		report := work(ctx)
		m.mu.Lock()
		defer m.mu.Unlock()
		// If the port has ended, disconnect is about to run.
		wanted := ctx.Err() == nil
		if wanted {
			l.cancel = nil
		}
		report(wanted)
	})
}

// finishRun takes the result of a run that was started.
func (m *Mesh) finishRun(l *link, result *probe.Result, now time.Time) {
	l.running = false
	if result.Reason.Failure() && l.peer.absentAs(probe.PeerDown) {
		result.Reason, result.Detail = probe.PeerDown, l.peer.absence.Detail
	}
	switch {
	case result.Reason == "":
		l.backoff.reset()
	case result.Reason.Failure() && l.conn != nil:
		m.disconnect(l)
		l.backOff(&control.Refusal{Reason: result.Reason, Detail: result.Detail}, now)
	}
	m.conclude(l, result, now)
}

// refuse ends a due run without starting it.
func (m *Mesh) refuse(l *link, refusal *control.Refusal, now time.Time) {
	result := probe.Failed(l.spec, refusal.Reason, refusal.Detail)
	m.conclude(l, &result, now)
}

// conclude is where everything that was due ends.
func (m *Mesh) conclude(l *link, result *probe.Result, now time.Time) {
	if m.stopping { // our own goodbye is what fails it
		return
	}
	before := l.record.view
	if m.onResult != nil {
		m.onResult(l.id, result)
	}
	l.record.add(now, result, l.routeIsTroubled(now))
	m.logChange(l, before)

	if l.id.Kind == probe.Latency {
		return
	}
	l.againAt = time.Time{}
	if pause := l.pauseBeforeAnotherTry(result); pause > 0 {
		l.againAt = now.Add(jitter(pause))
	}
	if result.Attempts > 0 && l.record.history.Changed() {
		m.doubtBothEnds(l, now)
	}
}

// pauseBeforeAnotherTry is 0 if a bandwidth or CM link can wait for its timetable.
func (l *link) pauseBeforeAnotherTry(result *probe.Result) time.Duration {
	switch reason, past := result.Reason, l.record.history; {
	case reason == probe.Busy, reason == probe.Budget, reason == probe.Unsupported:
		return 0
	case reason.Skip(): // it has yet to run on the connection to come
		return firstRunWithin
	case reason.Failure(), past.Changed(), l.id.Kind == probe.Bandwidth && (result.BytesPerSecond == 0 || past.Usual() == 0):
		return earlyRetry
	case past.Unsettled(): // so that triage hears within a minute when it is well again
		return 2 * earlyRetry
	default:
		return 0
	}
}

func (m *Mesh) logChange(l *link, before probe.LinkStatus) {
	now := &l.record.view
	if now.State == before.State {
		return
	}
	level := zap.DebugLevel
	switch {
	case now.State == probe.Down, now.Reason == probe.Unsupported, now.Reason == probe.NoResources:
		level = zap.WarnLevel
	case before.State == probe.Down:
		level = zap.InfoLevel
	}
	fields := []zap.Field{
		zap.String("rail", l.id.SrcRail), zap.String("peer", l.id.Dst), zap.String("peer_rail", l.id.DstRail),
		zap.String("probe", l.id.Probe), zap.Int("path", l.id.Path),
	}
	if now.Reason != "" {
		fields = append(fields, zap.String("reason", string(now.Reason)), zap.String("cause", now.Detail))
	}
	m.Log.Log(level, "link is "+string(now.State), fields...)
}
