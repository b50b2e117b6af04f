package triage

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// mostMoments bounds the work for a long window.
	mostMoments = 200
	// sameFault is the longest pause after which a finding goes on, and is not a new one.
	sameFault = time.Minute
)

// moments picks few times in a window, such that each bad episode there includes one.
func (q *inquiry) moments(window api.Window) (moments []*moment) {
	reachesNow := !window.Until.Before(q.Time.Add(-settle))
	var bad []*episode
	stalls := q.countStalls()
	for i := range q.episodes {
		e := &q.episodes[i]
		if e.Overlaps(window.Since, window.Until) && (!e.Open() || !reachesNow) && q.couldAnchor(e, stalls) {
			bad = append(bad, e)
		}
	}
	end := func(e *episode) time.Time {
		if e.Open() {
			return window.Until
		}
		return earlier(e.Ended, window.Until)
	}
	slices.SortStableFunc(bad, func(a, b *episode) int { return end(a).Compare(end(b)) })
	for _, e := range bad {
		// Times rise, so the first one within it is found by halving.
		i, _ := slices.BinarySearchFunc(moments, e.Began, func(m *moment, began time.Time) int { return m.at.Compare(began) })
		if i == len(moments) {
			moments = append(moments, q.then(end(e)))
		}
		moments[i].chooseFor(e)
	}

	if len(moments) > mostMoments {
		q.blind = append(q.blind, fmt.Sprintf("only the %d gravest of %d moments were examined; narrow --since and --until", mostMoments, len(moments)))
		weights := map[*moment]int{}
		for _, m := range moments {
			for e := range m.fresh {
				if weights[m]++; e.State == api.Down || e.State == api.Absent {
					weights[m] += len(q.episodes)
				}
			}
		}
		slices.SortStableFunc(moments, func(a, b *moment) int { return cmp.Compare(weights[b], weights[a]) })
		moments, q.skimmed = moments[:mostMoments], true
		slices.SortFunc(moments, func(a, b *moment) int { return a.at.Compare(b.at) })
	}
	if reachesNow {
		moments = append(moments, q.now())
	}
	return moments
}

// spell is one port in one stretch of time.
type spell struct {
	port   int32
	window int64
}

func spellsOf(e *episode) [4]spell {
	window := e.Ended.UnixNano() / int64(api.LossWindow)
	return [4]spell{{e.route.from, window}, {e.route.to, window}, {e.route.from, window + 1}, {e.route.to, window + 1}}
}

func (q *inquiry) countStalls() map[spell]int {
	stalls := map[spell]int{}
	for i := range q.episodes {
		if e := &q.episodes[i]; e.State == api.Lossy && e.bundle != nil {
			for _, s := range spellsOf(e) {
				stalls[s] += e.Count
			}
		}
	}
	return stalls
}

// couldAnchor passes over the stray stalls and the drift of which a day is full.
func (q *inquiry) couldAnchor(e *episode, stalls map[spell]int) bool {
	switch {
	case e.State == api.Absent:
		return true
	case e.State == api.Late:
		return e.Open() || e.Ended.Sub(e.Began) >= lateSettle
	case e.bundle == nil:
		return false
	case e.State == api.Down:
		return e.bundle.Kind == probe.Latency || e.Count >= confirmedRuns
	case e.State == api.Slow:
		return q.norm(e.route, e.bundle).excess(float64(e.Level), float64(e.Usual)) >= 1
	default:
		spells := spellsOf(e)
		return e.State == api.Lossy && slices.ContainsFunc(spells[:], func(s spell) bool { return stalls[s] >= leastStalls })
	}
}

// join makes one verdict of those that different moments gave for one fault. The
// edges of a fault, where only some links show it, give lesser ones.
func (g *graph) join(verdicts []verdict) (joined []verdict) {
	slices.SortStableFunc(verdicts, func(a, b verdict) int { return cmp.Compare(b.weight(), a.weight()) })
	for _, v := range verdicts {
		same := slices.IndexFunc(joined, func(w verdict) bool {
			return w.Symptom == v.Symptom && fmt.Sprint(w.Place) == fmt.Sprint(v.Place) && w.near(v, sameFault)
		})
		if same >= 0 {
			joined[same].extend(v)
		} else if !slices.ContainsFunc(joined, func(w verdict) bool { return g.accountsFor(w, v) }) {
			joined = append(joined, v)
		}
	}
	return slices.DeleteFunc(slices.Clone(joined), func(v verdict) bool {
		return slices.ContainsFunc(joined, func(w verdict) bool { return w.Symptom != v.Symptom && g.accountsFor(w, v) })
	})
}

func (v *verdict) weight() int {
	if v.explained == nil {
		return 0
	}
	return len(v.explained.clues)
}

func (v *verdict) near(other verdict, within time.Duration) bool {
	return (v.Ended.IsZero() || other.Began.Sub(v.Ended) <= within) && (other.Ended.IsZero() || v.Began.Sub(other.Ended) <= within)
}

func (v *verdict) extend(other verdict) {
	began, ended := earlier(v.Began, other.Began), laterEnd(v.Ended, other.Ended)
	if other.Ended.IsZero() { // its wording is in the present
		*v = other
	}
	v.Began, v.Ended = began, ended
}

// accountsFor reports whether a verdict covers all the routes and the time of a lesser one.
func (g *graph) accountsFor(v, lesser verdict) bool {
	if v.explained == nil || lesser.explained == nil || gravity(v.Symptom) > gravity(lesser.Symptom) {
		return false
	}
	const slack = 2 * settle
	within := v.Began.Sub(lesser.Began) <= slack && (v.Ended.IsZero() || !lesser.Ended.IsZero() && lesser.Ended.Sub(v.Ended) <= slack)
	return within && !slices.ContainsFunc(lesser.explained.clues, func(c *clue) bool { return !g.covers(v.explained.cause, c.route) })
}

func gravity(symptom Symptom) int {
	if i := slices.Index(fabricSymptoms, symptom); i >= 0 {
		return i
	}
	return len(fabricSymptoms)
}
