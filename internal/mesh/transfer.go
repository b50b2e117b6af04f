package mesh

import (
	"context"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/rails"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// savedUp is how much unused budget carries over.
	savedUp = time.Minute
	// leastGuestBudget lets anybody run a default transfer, both ways, on any rail.
	leastGuestBudget  = 64 << 20
	longestGuestQuiet = 400 * time.Millisecond

	// How long a transfer that was turned down waits before it asks again.
	pauseForTurn  = time.Second
	pauseForLimit = 5 * time.Second
	longestPause  = 30 * time.Second
)

// turns lets a rail carry one transfer at a time, within its budgets.
type turns struct {
	sending     bool    // a transfer of ours is running, or being asked for
	serving     *served // the link whose transfer we admitted
	servedUntil time.Time
	// quietUntil holds the rail's latency probes while bytes move. It passes by
	// itself, so that a transfer into a black hole does not silence them.
	quietUntil time.Time

	// Guests have their own, so that they cannot starve the schedule.
	ours, peers, guests budget
}

func (m *Mesh) fundTransfers(r *rail, now time.Time) {
	perSecond := rails.Rate(r.Rail, r.info) * m.Config.Limits.BandwidthShare
	most := perSecond * savedUp.Seconds()
	r.ours.fund(now, perSecond, most)
	r.peers.fund(now, perSecond, most)
	r.guests.fund(now, perSecond, max(most, leastGuestBudget))
}

func (t *turns) isServing(now time.Time) bool { return t.serving != nil && now.Before(t.servedUntil) }

// quietTime is the longest that a transfer holds latency probes. It allows for
// the window that drains after max_duration.
func quietTime(spec probe.Spec) time.Duration { return 2*spec.MaxDuration + 200*time.Millisecond }

// busyCheck returns a test, to run without the lock, of whether real traffic
// has the port.
func (m *Mesh) busyCheck(l lease) func(context.Context) *control.Refusal {
	return l.port.BusyCheck(l.rail.Rail, m.Config.Limits.BusyShare, m.Self.Name)
}

func (l *link) limitOnTransfer(now time.Time) probe.Reason {
	switch r := l.rail; {
	case r.ours.perSecond == 0, l.transferred && !l.mayOverdraw && !r.ours.allows(now):
		return probe.Budget
	case r.sending, r.isServing(now):
		return probe.Busy
	default:
		return ""
	}
}

// pauseAfter is for a transfer that was turned down, here or by the peer. Many may wait
// for a spent budget, and their asking must not cost the peer more than their transfers.
func (l *link) pauseAfter(reason probe.Reason, here bool) time.Duration {
	switch {
	case here:
		return pauseForLimit
	case reason == probe.Busy:
		return pauseForTurn
	default:
		return min(max(l.timetable.interval/4, pauseForLimit), longestPause)
	}
}

func (m *Mesh) startTransfer(l *link, now time.Time) {
	r, lastTurn := l.rail, l.lastTurn
	l.start(now)
	r.sending = true
	conn, session, spec, busy := l.conn, l.peer.session, l.spec, m.busyCheck(l.lease)
	m.away(l, func(ctx context.Context) func(bool) {
		var result probe.Result
		ownRefusal := busy(ctx)
		if ownRefusal != nil {
			result = probe.Failed(spec, ownRefusal.Reason, ownRefusal.Detail)
		} else {
			result = conn.Transfer(ctx, session, false, func() {
				m.mu.Lock()
				defer m.mu.Unlock()
				r.quietUntil = time.Now().Add(quietTime(spec))
			})
		}
		return func(wanted bool) {
			now := time.Now()
			r.sending, r.quietUntil = false, time.Time{}
			l.pay(now, &result)
			switch {
			case !wanted:
			case missedTurn(result.Reason):
				l.postpone(result.Reason, now.Add(jitter(l.pauseAfter(result.Reason, ownRefusal != nil))))
				l.lastTurn = lastTurn // it keeps its place in the queue
			default:
				m.finishRun(l, &result, now)
			}
		}
	})
}

// pay charges a transfer. One that failed without moving a byte has not had the
// turn that it waited for, and its retry does not wait again.
func (l *link) pay(now time.Time, result *probe.Result) {
	if result.Bytes == 0 {
		l.mayOverdraw = l.mayOverdraw || result.Reason.Failure()
		return
	}
	if l.transferred { // the first is free, so that every link soon has a figure
		l.rail.ours.charge(now, float64(result.Bytes))
	}
	l.transferred, l.mayOverdraw = true, false
}
