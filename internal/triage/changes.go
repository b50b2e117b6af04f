package triage

import (
	"math"
	"slices"
)

// interval is the indices from one up to, and not including, another.
type interval struct{ from, to int }

// steadyIntervals cuts a timeline's stalls where the share of loss changes. Faults that follow each
// other would else read as one long fault of a part that they share. A cut must add more than the
// penalty to the score.
func (t *timeline) steadyIntervals(penalty float64) (steady []interval) {
	for _, next := range t.likeliestIntervals(penalty) {
		for len(steady) > 0 && !t.differ(steady[len(steady)-1], next, penalty) {
			next.from = steady[len(steady)-1].from
			steady = steady[:len(steady)-1]
		}
		steady = append(steady, next)
	}
	for i, steps := range steady {
		steady[i] = interval{(steps.from + 1) / 2, (steps.to + 1) / 2}
	}
	return steady
}

// step is the moment of a stall for an even number, and for an odd number the time until the next stall.
func (t *timeline) step(i int) excess {
	stall := i / 2
	if i%2 == 0 {
		return excess{events: t.weights[stall].events}
	}
	between := excess{expected: t.expected[stall+1] - t.expected[stall]}
	if stall+1 < len(t.weights) {
		between.events = t.weights[stall+1].since
	}
	return between
}

// likeliestIntervals gives each step a multiple of the background, by Viterbi's algorithm, and
// returns the intervals of steps that have the same.
func (t *timeline) likeliestIntervals(penalty float64) (intervals []interval) {
	type state struct {
		multiple
		score float64
		from  int // the step since which it has held
	}
	states := make([]state, len(multiples))
	for i, m := range multiples {
		states[i].multiple = m
	}
	lastCut := make([]int, 2*len(t.stalls)) // of the likeliest sequence that ends with each step
	best := 0.0
	for i := range lastCut {
		step := t.step(i)
		afterCut := best - penalty
		best = math.Inf(-1)
		for k := range states {
			s := &states[k]
			if s.score < afterCut {
				s.score, s.from = afterCut, i
			}
			s.score += s.perStall*step.events - (s.times-1)*step.expected
			if s.score > best {
				best, lastCut[i] = s.score, s.from
			}
		}
	}
	for to := len(lastCut); to > 0; to = lastCut[to-1] {
		intervals = append(intervals, interval{lastCut[to-1], to})
	}
	slices.Reverse(intervals)
	return intervals
}

// differ reports whether one of two adjacent intervals of steps has a far higher share of loss, by more than chance.
func (t *timeline) differ(before, after interval, penalty float64) bool {
	a, b, both := t.sum(before), t.sum(after), t.sum(interval{before.from, after.to})
	isFar := a.times() > farWorse*b.times() || b.times() > farWorse*a.times()
	return isFar && a.score()+b.score()-both.score() > penalty
}

// excess is a count of stalls, with the count that the background gives.
type excess struct{ events, expected float64 }

func (e excess) times() float64 { return e.events / e.expected }

func (e excess) score() float64 { return excessScore(e.events, e.expected) }

func (t *timeline) sum(steps interval) (total excess) {
	for i := steps.from; i < steps.to; i++ {
		step := t.step(i)
		total.events += step.events
		total.expected += step.expected
	}
	total.expected = max(total.expected, t.weights[steps.from/2].background*settle*t.perSecond)
	return total
}
