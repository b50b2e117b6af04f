package triage

import (
	"container/heap"
	"math"
	"slices"
)

const (
	// backgroundLoss is the share of attempts that may stall with nothing wrong.
	backgroundLoss = 0.001
	// A lossy part has at least this share of stalls, and this many.
	leastLoss   = 0.005
	leastStalls = 6
	alikeLoss   = 3.0
	// whole is the share of a part's routes from which it is wholly broken.
	whole        = 0.8
	leastForPart = 4 // routes
)

// explanation is a cause with the clues that it accounts for.
type explanation struct {
	cause
	symptom Symptom
	clues   []*clue
	// events of chances were bad.
	events, chances float64
	// overhead is each clue's share of the cause's cost, and of its sound routes.
	overhead float64
	gain     float64 // in log-odds, over what explained the clues before
}

// inference explains the clues of one symptom. It starts with a cause for each
// and, level by level, lets a larger part take over from smaller ones where it
// explains as much at less cost. Sound routes through a part count against it.
type inference struct {
	*moment
	symptom  Symptom
	exposure *exposure
	// aside is the exposure of the routes that are neither clues nor sound.
	aside      *exposure
	candidates candidates
	scratch    []*clue
}

func (m *moment) explain(symptom Symptom, clues []*clue, unknown []route) (found []*explanation) {
	in := inference{moment: m, symptom: symptom, exposure: m.exposureTo(symptom), candidates: m.newCandidates()}
	in.aside = in.exposure.within(unknown)
	m.aside[symptom] = in.aside
	for _, c := range clues {
		c.chances = in.exposure.ofRoute(c.route)
	}
	// A cause that lost some clues to a larger one is judged again on the rest.
	for len(clues) > 0 {
		intact := in.merge(clues)
		if len(intact) == 0 {
			break
		}
		found = append(found, intact...)
		settled := map[*explanation]bool{}
		for _, e := range intact {
			settled[e] = true
		}
		var rest []*clue
		for _, c := range clues {
			if settled[c.owner] {
				unknown = append(unknown, c.route)
			} else {
				rest = append(rest, c)
			}
		}
		if clues = rest; len(rest) > 0 {
			in.aside = in.exposure.within(unknown)
		}
	}
	for _, e := range found {
		e.cause = in.widest(e.cause)
	}
	return found
}

// widest leaves the rail out of the name of a group, or a fabric, that has no other.
func (in *inference) widest(c cause) cause {
	wider := map[level]cause{leafLevel: {level: groupLevel, side: c.side, a: c.a}, planeLevel: {level: fabricLevel, side: c.side}}
	if w, has := wider[c.level]; has && in.exposure.of(w) == in.exposure.of(c) {
		return w
	}
	return c
}

// merge returns the causes that end up with all the clues that they took.
func (in *inference) merge(clues []*clue) (intact []*explanation) {
	for _, c := range clues {
		c.owner = nil
	}
	var taken []*explanation
	// Up to a pair, only the causes between the same two nodes compete.
	for between := range in.byPair(clues) {
		for l := range portLevel {
			taken = in.mergeLevel(taken, between, l)
		}
	}
	for l := portLevel; l < levels; l++ {
		taken = in.mergeLevel(taken, clues, l)
	}
	return slices.DeleteFunc(taken, func(e *explanation) bool {
		return slices.ContainsFunc(e.clues, func(c *clue) bool { return c.owner != e })
	})
}

// mergeLevel appends the causes of a level that take clues over, best first.
func (in *inference) mergeLevel(taken []*explanation, clues []*clue, l level) []*explanation {
	in.candidates.reset()
	var room [4]cause
	for _, c := range clues {
		for _, part := range in.causesOf(room[:0], c.route, l) {
			candidate := in.candidates.of(part)
			candidate.through = append(candidate.through, c)
		}
	}
	var queue byGain
	for _, candidate := range in.candidates.list {
		if e := in.weigh(candidate.cause, candidate.through); e != nil {
			queue = append(queue, e)
		}
	}
	heap.Init(&queue)
	for len(queue) > 0 {
		best := queue[0]
		if slices.ContainsFunc(best.clues, func(c *clue) bool { return c.takenAt(l) }) {
			if e := in.weigh(best.cause, in.candidates.of(best.cause).through); e != nil {
				queue[0] = e
				heap.Fix(&queue, 0)
			} else {
				heap.Pop(&queue)
			}
			continue
		}
		for _, c := range best.clues {
			c.owner = best
		}
		taken = append(taken, best)
		heap.Pop(&queue)
	}
	return taken
}

func (c *clue) takenAt(l level) bool { return c.owner != nil && c.owner.level == l }

// weigh returns nil unless a cause would improve on what explains its clues now.
func (in *inference) weigh(candidate cause, through []*clue) *explanation {
	e := explanation{cause: candidate, symptom: in.symptom}
	e.clues = in.scratch[:0]
	for _, c := range through {
		if c.takenAt(candidate.level) {
			e.chances -= c.chances
			continue
		}
		e.clues, e.events = append(e.clues, c), e.events+c.events
		e.chances += max(0, c.events-c.chances) // its source does not vouch, so it was not counted
	}
	in.scratch = e.clues
	witnessed := in.witnesses(candidate, e.symptom)
	if len(e.clues) == 0 || !witnessed && !in.isNeeded(candidate, e.clues) {
		return nil
	}
	if e.isHopeless(in.cost(candidate)) { // as most are, which spares counting their routes
		return nil
	}
	e.chances = max(e.chances+in.exposure.of(candidate)-in.aside.of(candidate), e.events)
	if !in.isCredible(&e) {
		return nil
	}

	sound := e.chances
	for _, c := range e.clues {
		sound -= max(c.chances, c.events)
		if e.gain += c.worth(&e); c.owner != nil {
			e.gain -= c.worth(e.standIn(c.owner)) - c.owner.overhead
		}
	}
	overhead := in.cost(candidate) - e.fit(0, sound)
	if witnessed {
		overhead -= witnessCredit
	}
	if e.symptom != Loss && e.share() < whole {
		overhead += partialCost
	}
	if e.gain -= overhead; e.gain <= 0 {
		return nil
	}
	chosen := e
	chosen.clues, chosen.overhead = slices.Clone(e.clues), overhead/float64(len(e.clues))
	return &chosen
}

// isNeeded reports whether a smaller part could not stand for the same clues.
func (in *inference) isNeeded(candidate cause, clues []*clue) bool {
	first := clues[0]
	switch candidate.level {
	case pathLevel:
		return in.hasOtherPaths(candidate)
	case pairLevel, nodeLevel, groupLevel, fabricLevel:
		if !in.spansRails(clues) {
			return false
		}
	}
	return slices.ContainsFunc(clues, func(c *clue) bool { return c.owner == nil || c.owner != first.owner })
}

// spansRails is false for loss that is one rail's but for a few stray stalls.
func (in *inference) spansRails(clues []*clue) bool {
	const mostOnOneRail = 2.0 / 3
	rail := in.ports[clues[0].from].rail
	if !slices.ContainsFunc(clues, func(c *clue) bool { return in.ports[c.from].rail != rail }) {
		return false
	}
	if in.symptom != Loss {
		return true
	}
	byRail, all := make([]float64, len(in.rails.list)), 0.0
	for _, c := range clues {
		byRail[in.ports[c.from].rail] += c.events
		all += c.events
	}
	return slices.Max(byRail) <= mostOnOneRail*all
}

func (in *inference) hasOtherPaths(path cause) bool {
	return in.exposure.of(cause{level: cableLevel, a: path.a, b: path.b}) > in.exposure.of(path.on(bothSides))
}

// isHopeless reports whether the clues could not pay for a cause even if no sound route passed through it.
func (e *explanation) isHopeless(cost float64) bool {
	surprise := 0.0
	for _, c := range e.clues {
		surprise += c.surprise
	}
	return surprise < cost-witnessCredit || e.symptom == Loss && e.events < leastStalls
}

// isCredible holds a cause, and above all one that is only partly broken, to a least amount of evidence.
func (in *inference) isCredible(e *explanation) bool {
	const rounding = 1e-9
	firm, proof := 0, rounding
	for _, c := range e.clues {
		if proof += c.proof; c.firm {
			firm++
		}
	}
	switch {
	case proof < 1:
		return false
	case e.symptom == Loss:
		return e.share() >= leastLoss && (!in.present || e.stallsRecur())
	default:
		return e.share() >= whole || firm >= leastForPart
	}
}

// stallsRecur is false for one pause, which stalls many links at once and is over.
func (e *explanation) stallsRecur() bool {
	first, last := e.clues[0].began, e.clues[0].lastStall
	for _, c := range e.clues {
		first, last = earlier(first, c.began), later(last, c.lastStall)
	}
	return last.Sub(first) >= settle
}

func (e *explanation) share() float64 { return e.events / e.chances }

// fit is the log-likelihood of so many bad and sound chances under this cause.
func (e *explanation) fit(bad, sound float64) float64 {
	fit := bad * math.Log(e.share())
	if sound >= 0.5 {
		fit += sound * math.Log1p(-min(e.share(), 0.999))
	}
	if e.symptom == Loss {
		fit += sound * backgroundLoss
	}
	return fit
}

// worth is the log-odds of a clue under a cause, against no cause at all.
func (c *clue) worth(e *explanation) float64 { return c.surprise + e.fit(c.events, c.chances-c.events) }

// standIn gives a smaller cause no credit for a loss rate that differs only a
// little: one fault never hits all its routes alike.
func (e *explanation) standIn(smaller *explanation) *explanation {
	if ratio := e.share() / smaller.share(); e.symptom == Loss && ratio > 1/alikeLoss && ratio < alikeLoss {
		return e
	}
	return smaller
}

// alternatives are the other parts that these clues, and no sound route more, pass through.
func (m *moment) alternatives(e *explanation) (places []Place) {
	if m.witnesses(e.cause, e.symptom) {
		return nil
	}
	exposure, aside := m.exposureTo(e.symptom), m.aside[e.symptom]
	measured := func(c cause) float64 { return exposure.of(c) - aside.of(c) }
	var room [4]cause
	for _, l := range []level{portLevel, nodeLevel, leafLevel, groupLevel, planeLevel, fabricLevel} {
		for _, other := range m.causesOf(room[:0], e.clues[0].route, l) {
			same := other.side != outbound && other.side != inbound && other.on(e.side) != e.cause && measured(other) < measured(e.cause)+0.5 &&
				!slices.ContainsFunc(e.clues, func(c *clue) bool { return !m.covers(other, c.route) })
			if place := m.place(other); same && !slices.Contains(places, place) {
				places = append(places, place)
			}
		}
		if len(places) > 0 && l >= e.level { // larger ones would only repeat these
			break
		}
	}
	return places
}
