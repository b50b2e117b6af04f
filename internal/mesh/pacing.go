package mesh

import (
	"math/rand/v2"
	"time"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// budget is a token bucket whose balance may go negative: work may start whenever
// the balance is not negative, and is charged what it turned out to cost.
type budget struct {
	perSecond float64
	burst     float64 // the highest balance
	balance   float64
	at        time.Time // of the balance
}

// setRate starts a new budget full. An old one keeps its balance.
func (b *budget) setRate(now time.Time, perSecond, burst float64) {
	if b.at.IsZero() {
		b.balance, b.at = burst, now
	}
	b.refill(now)
	b.perSecond, b.burst = perSecond, burst
}

func (b *budget) refill(now time.Time) {
	if now.After(b.at) {
		b.balance = min(b.burst, b.balance+b.perSecond*now.Sub(b.at).Seconds())
		b.at = now
	}
}

func (b *budget) allows(now time.Time) bool {
	b.refill(now)
	return b.perSecond > 0 && b.balance >= 0
}

func (b *budget) charge(now time.Time, cost float64) {
	b.refill(now)
	b.balance -= cost
}

// debt is how long until a budget that has a rate allows again.
func (b *budget) debt() time.Duration {
	return time.Duration(max(0, -b.balance) / b.perSecond * float64(time.Second))
}

// check is allows for a client, who is told the key of the limit and what to do.
func (b *budget) check(now time.Time, key string) error {
	switch {
	case b.allows(now):
		return nil
	case b.perSecond == 0:
		return probe.Errorf(probe.Budget, "its limits.%s allows none, except to an operator (root)", key)
	default:
		wait := b.debt().Truncate(time.Second) + time.Second
		return probe.Errorf(probe.Budget, "its limits.%s is spent; try again in %v, or as root", key, wait)
	}
}

// backoff spaces out retries: the first at once, and then with pauses that double.
type backoff struct{ pause time.Duration }

const firstBackoff = 200 * time.Millisecond

func (b *backoff) next(longest time.Duration) time.Duration {
	pause := min(b.pause, longest)
	b.pause = max(firstBackoff, 2*pause)
	return jitter(pause)
}

func (b *backoff) reset() { b.pause = 0 }

// jitter returns from half of d to d, so that nodes do not retry together.
func jitter(d time.Duration) time.Duration { return d - rand.N(d/2+1) }

// firstRunWithin bounds the wait for a new link's first run.
const firstRunWithin = 5 * time.Second

// timetable is when a link is due: soon after it is made, and from then on once
// an interval, at a phase of its own.
type timetable struct {
	next     time.Time
	interval time.Duration
	phase    time.Time
}

func newTimetable(now time.Time, interval time.Duration, hash uint64) timetable {
	first := time.Duration(hash % uint64(min(interval, firstRunWithin)))
	phase := time.Duration(hash % uint64(interval))
	return timetable{next: now.Add(first), interval: interval, phase: now.Add(phase)}
}

// due reports whether a run has come due, and moves on to the next. Runs that
// were missed altogether, as while the host was suspended, are not made up.
func (t *timetable) due(now time.Time) bool {
	if now.Before(t.next) {
		return false
	}
	after := t.next.Add(t.interval / 2)
	if now.After(after) {
		after = now
	}
	t.next = t.phase
	if !t.phase.After(after) {
		t.next = t.phase.Add(after.Sub(t.phase).Truncate(t.interval) + t.interval)
	}
	return true
}
