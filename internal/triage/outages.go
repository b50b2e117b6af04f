package triage

import (
	"cmp"
	"iter"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
)

// outages groups a part's bad routes by when they were bad together.
func (in *inference) outages(p part, through []*observation) (found []*explanation) {
	var bad, corrections []*observation
	for _, o := range through {
		if o.events > 0 {
			bad = append(bad, o)
		} else {
			corrections = append(corrections, o)
		}
	}
	routes := in.exposure.of(p)
	measuredAt := func(at float64) float64 {
		measured := routes
		for _, o := range corrections {
			if o.overlaps(span{at, at}) {
				measured += o.trials
			}
		}
		return measured
	}
	add := func(at float64, together []*observation) {
		e := &explanation{part: p, span: span{at, at}, symptom: in.symptom, observations: together}
		e.events, e.trials = float64(len(together)), measuredAt(at)
		if in.symptom != Down && in.symptom != LargeOnly { // a route may turn slow, and be set aside, well after the others
			last := slices.MaxFunc(together, func(a, b *observation) int { return cmp.Compare(a.ended, b.ended) })
			e.trials = min(e.trials, measuredAt(min(last.ended, 0)))
		}
		found = append(found, e)
	}
	for at, together := range coinciding(bad, func(o *observation) span { return o.span }) {
		// Routes that stay bad long after the rest have recovered are a fault of their own.
		recovered := func(o *observation) bool { return o.ended < -api.LossWindow.Seconds() }
		if slices.ContainsFunc(together, recovered) && slices.ContainsFunc(together, (*observation).isOpen) {
			add(0, slices.DeleteFunc(slices.Clone(together), recovered))
			together = slices.DeleteFunc(together, func(o *observation) bool { return !recovered(o) })
		}
		add(at, together)
	}
	return found
}

// coinciding yields a time that most of the items cover, with those items, and then does the
// same for the items before and after it. Items that are still open stay together, since they
// coincide now. The items are in the order of their starts.
func coinciding[T any](items []T, spanOf func(T) span) iter.Seq2[float64, []T] {
	return func(yield func(float64, []T) bool) {
		for pending := [][]T{items}; len(pending) > 0; pending = pending[1:] {
			if len(pending[0]) == 0 {
				continue
			}
			at := peak(pending[0], spanOf)
			var before, during, after []T
			goesOn := false
			for _, item := range pending[0] {
				switch s := spanOf(item); {
				case s.ended+settle < at:
					before = append(before, item)
				case s.began > at && (!goesOn || !s.isOpen()):
					after = append(after, item)
				default:
					during = append(during, item)
					goesOn = goesOn || s.isOpen()
				}
			}
			if !yield(at, during) {
				return
			}
			pending = append(pending, before, after)
		}
	}
}

// peak is the start at which most items overlap. Of equal peaks it takes the one nearest the middle.
func peak[T any](items []T, spanOf func(T) span) (at float64) {
	ends := make([]float64, len(items))
	for i, item := range items {
		ends[i] = spanOf(item).ended + settle
	}
	slices.Sort(ends)
	most, over := 0, 0
	for i, item := range items {
		began := spanOf(item).began
		for ends[over] < began {
			over++
		}
		if count := i + 1 - over; count > most || count == most && 2*i <= len(items) {
			most, at = count, began
		}
	}
	return at
}
