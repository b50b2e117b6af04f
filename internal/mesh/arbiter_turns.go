package mesh

import (
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// burstTime is for how long unused budget adds up.
	burstTime = time.Minute
	// minGuestBurst, in bytes, lets anybody run a default transfer, both ways, on any rail.
	minGuestBurst = 64 << 20
	// maxGuestHold keeps a guest's transfer from costing the latency probes a run.
	// After it, they measure the guest's traffic as they would a job's.
	maxGuestHold = 400 * time.Millisecond
	// maxCharge, in bytes, is more than any port moves in a transfer. It keeps sums from overflowing.
	maxCharge = 1 << 45
)

// turns lets a rail carry one transfer at a time, within its budgets.
type turns struct {
	sending bool  // a transfer of ours is running, or being asked for
	serving *turn // the last transfer of a client that was admitted and has not ended
	// holdUntil holds the rail's latency probes while bytes move. It passes by
	// itself, so that a transfer into a black hole does not stop them.
	holdUntil time.Time
	// movingSince is when the transfer in progress began to move bytes, or zero.
	movingSince time.Time
	// long is the last transfer that lasted health.LongTransfer, until the prober has taken it.
	long struct{ began, ended time.Time }
	// admitted is the most bytes that all transfers so far can have moved in one direction.
	admitted float64

	// The budgets are in bytes. Guests have their own, so that they cannot starve the schedule.
	own, daemons, guests budget
}

// turn is a client's transfer that was admitted.
type turn struct {
	expires time.Time
	payer   *budget // nil if the transfer is free
	charged int64   // bytes
}

// transferRequest is a client's request for a turn.
type transferRequest struct {
	spec     probe.Spec
	role     role
	first    bool // a daemon's first transfer on a link is free, so that every link soon has a figure
	fromSelf bool // this node probes itself, and so already holds the turn to send
}

func (t *turns) setRate(now time.Time, bytesPerSecond float64) {
	burst := bytesPerSecond * burstTime.Seconds()
	t.own.setRate(now, bytesPerSecond, burst)
	t.daemons.setRate(now, bytesPerSecond, burst)
	t.guests.setRate(now, bytesPerSecond, max(burst, minGuestBurst))
}

func (t *turns) isServing(now time.Time) bool {
	return t.serving != nil && now.Before(t.serving.expires)
}

// limit says what keeps a transfer of ours from starting, or "". One that is exempt needs no balance.
func (t *turns) limit(now time.Time, exempt bool) probe.Reason {
	switch {
	case t.own.perSecond == 0, !exempt && !t.own.allows(now):
		return probe.Budget
	case t.sending, t.isServing(now):
		return probe.Busy
	default:
		return ""
	}
}

func (a *arbiter) ownLimit(now time.Time, exempt bool) probe.Reason {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.limit(now, exempt)
}

// beginOwn gives a transfer of ours the rail until endOwn, if no limit holds it.
func (a *arbiter) beginOwn(now time.Time, exempt bool) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.limit(now, exempt) != "" {
		return false
	}
	a.sending = true
	return true
}

// beginOperators is beginOwn for a transfer that an operator ordered, which no budget holds.
func (a *arbiter) beginOperators(now time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.sending || a.isServing(now) {
		return false
	}
	a.sending = true
	return true
}

// endOwn frees the rail after a transfer of ours, and charges bytes for it.
func (a *arbiter) endOwn(now time.Time, bytes int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sending = false
	a.endHold(now)
	a.own.charge(now, float64(bytes))
}

// holdLatency holds the latency probes for a transfer that starts now. It allows
// for the window that drains after max_duration.
func (a *arbiter) holdLatency(now time.Time, spec probe.Spec, role role) {
	hold := 2*spec.MaxDuration + 200*time.Millisecond
	if role != daemon {
		hold = min(hold, maxGuestHold)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.holdUntil = now.Add(hold)
	a.movingSince = now
	a.admitted += float64(spec.Bytes)
}

func (t *turns) endHold(now time.Time) {
	if !t.movingSince.IsZero() && now.Sub(t.movingSince) >= health.LongTransfer {
		t.long.began, t.long.ended = t.movingSince, now
	}
	t.holdUntil, t.movingSince = time.Time{}, time.Time{}
}

// takeLongTransfer returns the times of a transfer that has held the rail for long
// since the last call, or zero. For one that goes on, ended is now.
func (a *arbiter) takeLongTransfer(now time.Time) (began, ended time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	began, ended = a.long.began, a.long.ended
	a.long.began, a.long.ended = time.Time{}, time.Time{}
	moving := !a.movingSince.IsZero() && (a.sending || a.isServing(now))
	if began.IsZero() && moving && now.Sub(a.movingSince) >= health.LongTransfer {
		return a.movingSince, now
	}
	return began, ended
}

func (a *arbiter) admittedBytes() float64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.admitted
}

// chargeOwn takes bytes from the budget for transfers, if it has any left.
func (a *arbiter) chargeOwn(now time.Time, bytes int) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.own.allows(now) {
		return false
	}
	a.own.charge(now, float64(bytes))
	return true
}

func (a *arbiter) latencyHeld(now time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return now.Before(a.holdUntil)
}

// beginServed gives a client's transfer the rail, and charges the most that it can move.
func (a *arbiter) beginServed(now time.Time, request transferRequest) (*turn, error) {
	spec := request.spec
	t := &turn{expires: now.Add(spec.MaxDuration + 2*spec.Timeout + time.Second), charged: min(spec.Bytes, maxCharge)}
	if spec.Bidirectional {
		t.charged *= 2
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	var err error
	switch {
	case a.sending && !request.fromSelf, a.isServing(now):
		err = probe.Errorf(probe.Busy, "another transfer has %s", a.limits.name)
	case request.role == operator:
	case a.own.perSecond == 0:
		err = a.own.check(now, "bandwidth_share")
	case request.role == guest:
		t.payer = &a.guests
		err = a.checkGuestBudget(now, t.charged, "--bytes")
	case !request.first:
		t.payer = &a.daemons
		err = a.daemons.check(now, "bandwidth_share")
	}
	if err != nil {
		return nil, err
	}
	if t.payer != nil {
		t.payer.charge(now, float64(t.charged))
	}
	a.serving = t
	return t, nil
}

// endServed frees the rail, and corrects the charge to the bytes that moved.
func (a *arbiter) endServed(now time.Time, t *turn, moved int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if t.payer != nil {
		t.payer.charge(now, float64(moved-t.charged))
	}
	if a.serving == t {
		a.serving = nil
		a.endHold(now)
	}
}

// chargeGuestSamples charges a guest's latency probe as if it were a transfer.
func (a *arbiter) chargeGuestSamples(now time.Time, bytes int64) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	err := a.checkGuestBudget(now, bytes, "--size or --samples")
	if err == nil {
		a.guests.charge(now, float64(bytes))
	}
	return err
}

// checkGuestBudget names the flags that would lower the bytes, if they are too many.
func (t *turns) checkGuestBudget(now time.Time, bytes int64, flags string) error {
	err := t.guests.check(now, "bandwidth_share")
	if err == nil && float64(bytes) > t.guests.burst {
		const text = "its limits.bandwidth_share allows %.0f bytes at once; lower %s, or run as root"
		return probe.Errorf(probe.Budget, text, t.guests.burst, flags)
	}
	return err
}
