package mesh

import (
	"math/rand/v2"
	"time"
)

// budget is a token bucket that lends: work may start whenever it is not in
// debt, and is charged what it turned out to cost.
type budget struct {
	perSecond float64
	most      float64 // that can be saved up
	balance   float64
	at        time.Time
}

// fund sets the rate. A new budget starts full; an old one keeps its debt.
func (b *budget) fund(now time.Time, perSecond, most float64) {
	if b.at.IsZero() {
		b.balance, b.at = most, now
	}
	b.settle(now)
	b.perSecond, b.most = perSecond, most
}

func (b *budget) settle(now time.Time) {
	if now.After(b.at) {
		b.balance, b.at = min(b.most, b.balance+b.perSecond*now.Sub(b.at).Seconds()), now
	}
}

func (b *budget) allows(now time.Time) bool {
	b.settle(now)
	return b.perSecond > 0 && b.balance >= 0
}

func (b *budget) charge(now time.Time, cost float64) {
	b.settle(now)
	b.balance -= cost
}

// debt is how long until a budget that has a rate allows again.
func (b *budget) debt() time.Duration {
	return time.Duration(max(0, -b.balance) / b.perSecond * float64(time.Second))
}

// backoff spaces out retries: the first at once, then ever later.
type backoff struct{ last time.Duration }

const firstBackoff = 200 * time.Millisecond

func (b *backoff) next(longest time.Duration) time.Duration {
	pause := min(b.last, longest)
	b.last = max(firstBackoff, 2*pause)
	return jitter(pause)
}

func (b *backoff) reset() { b.last = 0 }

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
	return timetable{interval: interval, phase: now.Add(time.Duration(hash % uint64(interval))), next: now.Add(first)}
}

// due reports whether a run has come due. Runs that were missed altogether,
// as while the host was suspended, are not made up.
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
