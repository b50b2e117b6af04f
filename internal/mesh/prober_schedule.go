package mesh

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// These are the pauses before a transfer that was refused is asked for again.
const (
	pauseForTurn  = time.Second
	pauseForLimit = 5 * time.Second
	maxPause      = 30 * time.Second
)

// overdueErrors end a run that was held until the next one came due.
var overdueErrors = map[probe.Reason]error{
	probe.Busy: probe.Errorf(probe.Busy, "the port or the rail was busy until the next run was due"),
	probe.Budget: probe.Errorf(probe.Budget,
		"limits.bandwidth_share or limits.cm_per_second, here or at the peer, held it until the next run was due"),
}

// tick starts what is due. It is given the time that it was meant for, so that
// a late timer cannot move a run from one tick to the next.
func (p *prober) tick(now time.Time, late time.Duration) {
	progress := now
	defer func() { p.progress.Store(int64(progress.Sub(p.started))) }()
	if p.stopping() {
		return
	}
	for _, peer := range p.peers {
		p.closeOrphans(peer, now)
	}
	p.watchPairing(now)
	p.watchNeighbours(now)
	p.watchTraces(now)
	var queue []*link
	var unconnected []*proberRail
	for _, r := range p.rails {
		p.metrics.ObserveHostDelay(r.Name, late)
		p.watchPort(r)
		p.watchNIC(r, now)
		var allConnected bool
		if queue, allConnected = p.tickRail(r, now, queue); !allConnected {
			unconnected = append(unconnected, r)
		}
		progress = r.earliestDeadline(progress)
	}
	// The rails take turns at InfiniBand's budget.
	slices.SortStableFunc(unconnected, func(a, b *proberRail) int { return a.lastSetup.Compare(b.lastSetup) })
	for _, r := range unconnected {
		p.connectLinks(r, now)
	}
	p.startQueued(queue, now)
}

// earliestDeadline is when the first of the rail's latency runs must have ended
// by its own timeouts, if that is before earliest. Only a port that hangs misses it.
func (r *proberRail) earliestDeadline(earliest time.Time) time.Time {
	for _, l := range r.links {
		if l.state != running || l.id.Kind != probe.Latency {
			continue
		}
		deadline := l.lastStart.Add(time.Duration(l.spec.Samples+1) * l.spec.Timeout)
		if deadline.Before(earliest) {
			earliest = deadline
		}
	}
	return earliest
}

// tickRail starts a rail's due latency runs as one batch, and adds its other due links to queue.
func (p *prober) tickRail(r *proberRail, now time.Time, queue []*link) (_ []*link, allConnected bool) {
	held := r.arbiter.latencyHeld(now)
	allConnected = true
	r.jobs = r.jobs[:0]
	for _, l := range r.links {
		allConnected = allConnected && l.connected()
		p.noteOverdue(l, now)
		if !p.advance(l, now) {
			continue
		}
		switch {
		case l.id.Kind != probe.Latency:
			queue = append(queue, l)
		case held:
			l.heldBy = probe.Busy
		default:
			l.start(now)
			l.overdueAt = now.Add(2*l.took + overdueAfter)
			r.jobs = append(r.jobs, l.conn.Job)
		}
	}
	if len(r.jobs) > 0 {
		r.port.Start(r.jobs)
		clear(r.jobs)
	}
	return queue, allConnected
}

// advance moves a link's schedule on, ends a due run that cannot start, and
// reports whether one can start.
func (p *prober) advance(l *link, now time.Time) bool {
	if !l.connected() && l.obstacle() == nil {
		return false // the schedule waits for the outcome of the connect
	}
	switch {
	case l.timetable.due(now):
		if l.state == idle {
			l.state = waiting
		} else if !l.inBurst { // one of the two runs ends now, unless an extra run stands for this one
			p.recordNotStarted(l, l.overdue(), now)
		}
		l.inBurst = false
	case p.saturated && l.described.Software && l.metrics.State() == probe.Up:
		// An extra run would measure the host, and add to its load.
	case l.extraRunIsDue(now):
		l.state = waiting
		l.extraRunAt = time.Time{}
	case l.state == idle && now.Before(l.burstUntil) && l.conn != nil && l.rail.payForExtraRun(l, now):
		l.state = waiting
		l.inBurst = true
	}
	if l.state != waiting {
		return false
	}
	if err := l.obstacle(); err != nil {
		l.state = idle
		l.heldBy = ""
		p.recordNotStarted(l, err, now)
		return false
	}
	return !now.Before(l.notBefore)
}

// overdue says how a run ends when the next comes due before it has ended.
func (l *link) overdue() error {
	if l.heldBy != "" {
		return overdueErrors[l.heldBy]
	}
	if err := l.obstacle(); err != nil && l.state != running {
		return err
	}
	return overdueErrors[probe.Busy]
}

// extraRunIsDue holds an extra run back while the latency links show that nothing gets through.
func (l *link) extraRunIsDue(now time.Time) bool {
	if l.extraRunAt.IsZero() || !now.After(l.extraRunAt) || l.state == running || l.obstacle() != nil {
		return false
	}
	anyDown := false
	for _, other := range l.latencyLinks() {
		state := other.metrics.State()
		if state == probe.Up {
			return true
		}
		anyDown = anyDown || state == probe.Down
	}
	return !anyDown
}

func (l *link) start(now time.Time) {
	l.state = running
	l.heldBy = ""
	l.lastStart = now
}

// postpone takes back a start that was refused.
func (l *link) postpone(reason probe.Reason, until time.Time) {
	l.state = waiting
	l.heldBy = reason
	l.notBefore = until
}

// startQueued starts the transfers and setups that the limits allow. The link
// that has gone longest without a run goes first, and first runs go round the
// rails. Only a few of thousands may start, so the queue is not sorted.
func (p *prober) startQueued(queue []*link, now time.Time) {
	cannotStart := func(l *link) bool {
		if l.state != waiting {
			return true
		}
		l.heldBy = p.limitOn(l, now)
		return l.heldBy != ""
	}
	for {
		queue = slices.DeleteFunc(queue, cannotStart)
		if len(queue) == 0 {
			return
		}
		next := slices.MinFunc(queue, func(a, b *link) int {
			return cmp.Or(a.lastStart.Compare(b.lastStart), a.rail.lastSetup.Compare(b.rail.lastSetup))
		})
		if next.persistent {
			p.startTransfer(next, now)
		} else {
			p.startSetup(next, now)
		}
	}
}

// limitOn says what keeps a bandwidth or cm link from starting, or "".
func (p *prober) limitOn(l *link, now time.Time) probe.Reason {
	switch {
	case l.persistent:
		return l.rail.arbiter.ownLimit(now, l.exemptFromBudget())
	case !p.setups.allows(now), l.rail.Info.LinkLayer == probe.InfiniBand && !p.infiniBandSetups.allows(now):
		return probe.Budget
	default:
		return ""
	}
}

func (l *link) exemptFromBudget() bool { return !l.transferred || l.mayOverdraw }

func (p *prober) startSetup(l *link, now time.Time) {
	release, err := l.rail.arbiter.lease(l.spec, "")
	if err != nil {
		l.state = idle
		p.recordNotStarted(l, err, now)
		return
	}
	p.setups.charge(now, 1)
	if l.rail.Info.LinkLayer == probe.InfiniBand {
		p.infiniBandSetups.charge(now, float64(l.spec.QueuePairs()))
	}
	l.start(now)
	l.rail.lastSetup = now
	target := p.target(l, p.newHandle(l))
	var result probe.Result
	p.background(l, func(ctx context.Context) { result = target.timeSetups(ctx) }, func(cancelled bool) {
		release()
		if !cancelled {
			p.countFailedStep(l, result.FailedStep)
			p.finishRun(l, &result, p.clock.Now())
		}
	})
}

func (p *prober) startTransfer(l *link, now time.Time) {
	arbiter := l.rail.arbiter
	if !arbiter.beginOwn(now, l.exemptFromBudget()) { // a client has just taken the turn
		return
	}
	previousStart := l.lastStart
	l.start(now)
	conn := l.conn
	target := p.target(l, conn.handle)
	target.admitted = func() { arbiter.holdLatency(p.clock.Now(), target.spec, daemon) }

	var result probe.Result
	var portBusy error
	conn.transfer.Add(1)
	transfer := func(ctx context.Context) {
		defer conn.transfer.Done()
		portBusy = arbiter.currentLimits().checkIdle(ctx, target.port)
		if portBusy != nil {
			result = probe.Failed(target.spec, portBusy)
			return
		}
		result = conn.Link.Transfer(ctx, target)
	}
	p.background(l, transfer, func(cancelled bool) {
		now := p.clock.Now()
		arbiter.endOwn(now, l.chargeFor(&result))
		switch {
		case cancelled:
		case result.Reason.Postponed():
			l.postpone(result.Reason, now.Add(jitter(l.pauseAfterRefusal(result.Reason, portBusy != nil))))
			l.lastStart = previousStart // it keeps its place in the queue
		default:
			p.finishRun(l, &result, now)
		}
	})
}

// pauseAfterRefusal is long for a peer's spent budget: many links may wait for
// that, and their asking must not cost the peer more than their transfers.
func (l *link) pauseAfterRefusal(reason probe.Reason, ownPortBusy bool) time.Duration {
	switch {
	case ownPortBusy:
		return pauseForLimit
	case reason == probe.Busy:
		return pauseForTurn
	default:
		return min(max(l.timetable.interval/4, pauseForLimit), maxPause)
	}
}

// chargeFor returns the bytes that a transfer costs the budget. The first is
// free, so that every link soon has a figure. One that failed without moving a
// byte has not had the turn that it waited for, so its retry does not wait again.
func (l *link) chargeFor(result *probe.Result) int64 {
	if result.Bytes == 0 {
		l.mayOverdraw = l.mayOverdraw || result.Reason.Failure()
		return 0
	}
	l.mayOverdraw = false
	if !l.transferred {
		l.transferred = true
		return 0
	}
	return result.Bytes
}
