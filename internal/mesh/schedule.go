package mesh

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// longestTick batches due probes, so that a rail wakes a few times a second.
	longestTick = 250 * time.Millisecond
	// infiniBandSetupsPerSecond is for the whole fleet: each asks the subnet administrator.
	infiniBandSetupsPerSecond = 100
)

// missedTurn reports whether a run was only held until its next was due.
func missedTurn(reason probe.Reason) bool { return reason == probe.Busy || reason == probe.Budget }

var turnMissed = map[probe.Reason]*control.Refusal{
	probe.Busy:   {Reason: probe.Busy, Detail: "the port or the rail was busy until the next run was due"},
	probe.Budget: {Reason: probe.Budget, Detail: "limits.bandwidth_share or limits.cm_per_second, here or at the peer, held it until the next run was due"},
}

// keepTime ticks at a phase of this node's own, so that nodes do not fire together.
func (m *Mesh) keepTime() {
	now := time.Now()
	due := now.Add(time.Duration((plan.Hash(m.Self.Name) - uint64(now.UnixNano())) % uint64(longestTick)))
	timer := time.NewTimer(time.Until(due))
	defer timer.Stop()
	for {
		select {
		case <-m.life.Done():
			return
		case <-timer.C:
		}
		late, period := time.Since(due), m.tickPeriod()
		m.tick(due.Add(late.Truncate(period)), late)
		due = due.Add(time.Since(due).Truncate(period) + period)
		timer.Reset(time.Until(due))
	}
}

func (m *Mesh) tickPeriod() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	period := longestTick
	for _, configured := range m.Config.Probes {
		period = min(period, configured.Interval)
	}
	return period
}

// tick is given the time that it was meant for, so that jitter cannot move a
// run from one tick to the next.
func (m *Mesh) tick(now time.Time, late time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.lastTick = now; m.stopping {
		return
	}
	m.expireOrphans(now)
	m.host.Tick(now, late)
	if now.Sub(m.expired) > time.Hour {
		m.expired = now
		m.journal.Expire(now)
	}
	var queue []*link
	for _, r := range m.rails {
		if r.unused {
			continue
		}
		m.Recorder.ObserveHostDelay(r.Name, late)
		queue = m.runRail(r, now, queue)
	}
	m.startInTurn(queue, now)
}

// startInTurn starts the transfers and setups that the limits allow: first that
// of the link which has gone longest without, while first runs go round the rails.
// Only a few of thousands may start, so the queue is not sorted.
func (m *Mesh) startInTurn(queue []*link, now time.Time) {
	cannotStart := func(l *link) bool {
		if l.waiting {
			l.heldBy = m.limitOn(l, now)
		}
		return !l.waiting || l.heldBy != ""
	}
	for queue = slices.DeleteFunc(queue, cannotStart); len(queue) > 0; queue = slices.DeleteFunc(queue, cannotStart) {
		first := slices.MinFunc(queue, func(a, b *link) int {
			return cmp.Or(a.lastTurn.Compare(b.lastTurn), a.rail.lastSetup.Compare(b.rail.lastSetup))
		})
		if first.isCM {
			m.startSetup(first, now)
		} else {
			m.startTransfer(first, now)
		}
	}
}

// limitOn says what keeps a bandwidth or cm link from starting, or "".
func (m *Mesh) limitOn(l *link, now time.Time) probe.Reason {
	switch {
	case !l.isCM:
		return l.limitOnTransfer(now)
	case !m.setups.allows(now), l.rail.info.LinkLayer == transport.InfiniBand && !m.infiniBandSetups.allows(now):
		return probe.Budget
	default:
		return ""
	}
}

// runRail starts a rail's due latency probes as one batch, adds its other links
// that could start to queue, and connects those that lack a connection.
func (m *Mesh) runRail(r *rail, now time.Time, queue []*link) []*link {
	jobs, whole := r.jobs[:0], true
	for _, l := range r.links {
		whole = whole && l.connected()
		switch {
		case l.rests(now), !m.ready(l, now):
		case l.id.Kind != probe.Latency:
			queue = append(queue, l)
		case now.Before(r.quietUntil):
			l.heldBy = probe.Busy
		default:
			l.start(now)
			jobs = append(jobs, l.job)
		}
	}
	if len(jobs) > 0 {
		r.port.Runner.Start(jobs...)
	}
	clear(jobs)
	if r.jobs = jobs; !whole {
		m.connectLinks(r, now)
	}
	return queue
}

// ready moves a link's schedule on, ends a due run that cannot start, and
// reports whether one can.
func (m *Mesh) ready(l *link, now time.Time) bool {
	if !l.connected() && l.obstacle() == nil {
		return false // its schedule waits for the outcome of connecting
	}
	if l.timetable.due(now) {
		if l.waiting || l.running {
			m.refuse(l, l.overdue(), now)
		}
		l.waiting = !l.running
	} else if !l.againAt.IsZero() && now.After(l.againAt) && !l.running && l.obstacle() == nil && l.latencyIsUp() {
		l.waiting, l.againAt = true, time.Time{}
	}
	if !l.waiting {
		return false
	}
	if obstacle := l.obstacle(); obstacle != nil {
		l.waiting, l.heldBy = false, ""
		m.refuse(l, obstacle, now)
		return false
	}
	return !now.Before(l.notBefore)
}

// overdue says how one run ends when another comes due before it has.
func (l *link) overdue() *control.Refusal {
	if l.heldBy != "" {
		return turnMissed[l.heldBy]
	}
	if obstacle := l.obstacle(); obstacle != nil && !l.running {
		return obstacle
	}
	return turnMissed[probe.Busy]
}

// latencyIsUp reports whether anything gets through between the link's rails,
// or whether no latency probe could tell.
func (l *link) latencyIsUp() bool {
	watched := false
	for _, other := range l.latencyLinks() {
		if other.record.view.State == probe.Up {
			return true
		}
		watched = watched || other.record.view.State == probe.Down
	}
	return !watched
}

func (l *link) start(now time.Time) {
	l.waiting, l.running, l.heldBy, l.lastTurn = false, true, "", now
}

// postpone takes back a start that was turned down.
func (l *link) postpone(reason probe.Reason, until time.Time) {
	l.waiting, l.running, l.heldBy, l.notBefore = true, false, reason, until
}

func (m *Mesh) fundSetups(now time.Time) {
	perSecond := m.Config.Limits.CMPerSecond
	m.setups.fund(now, perSecond, perSecond*longestTick.Seconds())
	m.guestSetups.fund(now, perSecond, perSecond)
	share := infiniBandSetupsPerSecond / float64(len(m.Config.Peers))
	m.infiniBandSetups.fund(now, share, share*longestTick.Seconds())
}

func (m *Mesh) startSetup(l *link, now time.Time) {
	held, refusal := m.lease(l.rail, l.spec, "")
	if refusal != nil {
		l.waiting = false
		m.refuse(l, refusal, now)
		return
	}
	if m.setups.charge(now, 1); l.rail.info.LinkLayer == transport.InfiniBand {
		m.infiniBandSetups.charge(now, 1)
	}
	l.start(now)
	l.rail.lastSetup = now
	target := m.target(l)
	m.away(l, func(ctx context.Context) func(bool) {
		result := target.TimeSetups(ctx)
		return func(wanted bool) {
			if held.end(); wanted {
				m.noteFailedStep(l, result.FailedStep)
				m.finishRun(l, &result, time.Now())
			}
		}
	})
}
