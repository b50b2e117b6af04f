package triage

import (
	"cmp"
	"math"
	"slices"
)

// timeline is a part's stalls, with the attempts that it had made by each.
type timeline struct {
	stalls []*observation
	// expected are the stalls that the background gives by then. Both end with the snapshot's time.
	attempts, expected []float64
	perSecond          float64
	// reported is how many of the attempts were made early enough for the reports to have their stalls.
	reported float64
	// weights copy what worstStretch reads of each stall many times over, so that it lies together.
	weights []weight
}

// weight has the stalls at one time, and those that are spread over the time since the one before.
type weight struct{ events, since, background float64 }

// multiple is a share of loss as a factor on the background, with what a stall scores under that share.
type multiple struct{ times, perStall float64 }

// multiples are the shares that are tried, from the background itself upwards.
var multiples = func() (series []multiple) {
	for times := 1.0; times*leastBackground < 1; times *= alike {
		series = append(series, multiple{times, math.Log(times)})
	}
	return series
}()

func (in *inference) newTimeline(p part, through []*observation) timeline {
	t := timeline{
		perSecond: in.exposure.of(p), stalls: make([]*observation, 0, len(through)),
		weights: make([]weight, 0, len(through)), attempts: make([]float64, 0, len(through)+1),
		expected: make([]float64, 0, len(through)+1),
	}
	type change struct{ at, perSecond, stallsPerSecond float64 }
	var changes []change
	for _, o := range through {
		switch {
		case o.events == 0:
			changes = append(changes, change{at: o.began, perSecond: o.trials}, change{at: o.ended, perSecond: -o.trials})
		case o.over > atOnce:
			last := min(o.events, 1)
			rate := (o.events - last) / o.over
			changes = append(changes, change{o.began - o.over, 0, rate}, change{o.began, 0, -rate})
			t.stalls, t.weights = append(t.stalls, o), append(t.weights, weight{last, 0, o.background})
		default:
			t.stalls, t.weights = append(t.stalls, o), append(t.weights, weight{o.events, 0, o.background})
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Compare(a.at, b.at) })
	at, made, perSecond := through[0].began, 0.0, t.perSecond
	// Between two stalls some attempts were made, whatever the episodes say.
	least := (1 - whole) / alike * t.perSecond
	var spread, stallsPerSecond float64
	advance := func(to float64) {
		spread += stallsPerSecond * max(to-at, 0)
		made += max(perSecond, least) * max(to-at, 0)
		at = max(at, to)
	}
	for i := range len(t.stalls) + 1 {
		next := 0.0
		if i < len(t.stalls) {
			next = t.stalls[i].began
		} else {
			least = 0
		}
		for ; len(changes) > 0 && changes[0].at <= next; changes = changes[1:] {
			advance(changes[0].at)
			perSecond += changes[0].perSecond
			stallsPerSecond += changes[0].stallsPerSecond
		}
		advance(next)
		if i < len(t.stalls) {
			t.weights[i].since, spread = spread, 0
		}
		expected := 0.0
		if i > 0 {
			background := min(t.stalls[i-1].background, t.stalls[min(i, len(t.stalls)-1)].background)
			expected = t.expected[i-1] + background*(made-t.attempts[i-1])
		}
		t.attempts, t.expected = append(t.attempts, made), append(t.expected, expected)
	}
	t.reported = made - max(perSecond, 0)*(in.oldestReport+settle)
	return t
}

// lossyStretches finds the times in which a part lost more than the background, each at a steady share.
func (in *inference) lossyStretches(p part, through []*observation) []*explanation {
	t := in.newTimeline(p, through)
	return in.stretchesIn(&t, p, t.steadyIntervals(in.threshold(p)))
}

// stretchesIn finds the lossy stretches within some intervals of a timeline's stalls.
func (in *inference) stretchesIn(t *timeline, p part, pending []interval) (found []*explanation) {
	for ; len(pending) > 0 && t.perSecond > 0; pending = pending[1:] {
		from, to := pending[0].from, pending[0].to
		first, last, score := t.worstStretch(from, to)
		if score <= in.cost(p) {
			continue
		}
		first = t.start(from, first, last)
		e := &explanation{part: p, symptom: Loss}
		e.events, e.trials, e.background = t.count(first, last)
		end, recovered := t.recovery(last, to, e.share(), e.background)
		e.observations = slices.Clone(t.stalls[first : last+1])
		e.span = span{t.stalls[first].began, t.stalls[end].began}
		if !recovered && to == len(t.stalls) {
			e.ended = open
		}
		found = append(found, e)
		pending = append(pending, interval{from, first}, interval{end + 1, to})
	}
	return found
}

// start moves the first of some stalls back to the earliest time that any of them is spread over.
func (t *timeline) start(limit, first, last int) int {
	earliest := t.stalls[first].began
	for _, o := range t.stalls[first : last+1] {
		earliest = min(earliest, o.began-o.over)
	}
	for first > limit && t.stalls[first].began > earliest+atOnce {
		first--
	}
	return first
}

// count returns the stalls from one to another, the attempts in which they came, and their background.
func (t *timeline) count(first, last int) (events, attempts, background float64) {
	for _, o := range t.stalls[first : last+1] {
		events += o.events
		background += o.events * o.background
	}
	attempts = max(t.attempts[last]-t.attempts[first], settle*t.perSecond)
	return events, max(events, attempts*float64(last-first+2)/float64(last-first+1)), background / events
}

// worstStretch runs a cumulative sum for each of a series of multiples of the background, and
// returns the stalls of the highest.
func (t *timeline) worstStretch(from, to int) (first, last int, score float64) {
	for _, m := range multiples[1:] {
		times, perStall := m.times, m.perStall
		sum, start := 0.0, from
		for i := from; i < to; i++ {
			if i > from {
				sum += perStall*t.weights[i].since - (times-1)*(t.expected[i]-t.expected[i-1])
			}
			if sum <= 0 {
				sum, start = 0, i
			}
			sum += perStall * t.weights[i].events
			share := times * t.weights[i].background
			if atLeast := sum - share*settle*t.perSecond; atLeast > score && alike*share >= leastLoss && share < 1 {
				first, last, score = start, i, atLeast
			}
		}
	}
	return first, last, score
}

// recovery returns the last stall before the attempts rule out even half of a share of loss, if they do.
func (t *timeline) recovery(last, limit int, share, background float64) (end int, recovered bool) {
	share = max(share/2, math.Sqrt(share*background))
	health, perStall := 0.0, math.Log(share/background)
	end = last
	for i := last + 1; ; i++ {
		health += (share - background) * (min(t.attempts[i], t.reported) - min(t.attempts[i-1], t.reported))
		if i < len(t.weights) {
			health -= perStall * t.weights[i].since
		}
		if health >= recoveryScore {
			return end, true
		}
		if i == limit {
			return i - 1, false
		}
		health -= perStall * t.weights[i].events
		if health <= 0 {
			health, end = 0, i
		}
	}
}
