package triage

import "slices"

// joinStretches makes one fault of the stretches in which one part lost packets. They competed apart,
// but loss that comes and goes, or grows, stands until recovery from all of it is shown.
func (in *inference) joinStretches(found []*explanation) []*explanation {
	proven := map[*explanation]bool{}
	ended := map[part]bool{} // the parts with a proven stretch that has ended
	var hasEnded [levels]bool
	for _, e := range found {
		proven[e] = in.isProven(e)
		if proven[e] && !e.isOpen() {
			ended[e.part], hasEnded[e.level] = true, true
		}
	}
	for l := range levels {
		if !hasEnded[l] {
			continue
		}
		for p, through := range in.candidates(l, in.all) {
			if !ended[p] {
				continue
			}
			through = slices.DeleteFunc(through, func(o *observation) bool {
				return proven[o.owner] && o.owner.part != p && o.owner.outlastsAPause()
			})
			t := in.newTimeline(p, through)
			for _, e := range in.stretchesIn(&t, p, []interval{{0, len(t.stalls)}}) {
				if in.join(e, proven) {
					found, proven[e] = append(found, e), true
				}
			}
		}
	}
	return slices.DeleteFunc(found, func(e *explanation) bool {
		return e.mostly(func(o *observation) bool { return o.owner != e })
	})
}

// join gives a stretch its observations, if it says more than the proven stretches of its part within it.
func (in *inference) join(e *explanation, proven map[*explanation]bool) (joined bool) {
	var pieces []*explanation
	for _, o := range e.observations {
		if o.owner != nil && o.owner.part == e.part && !slices.Contains(pieces, o.owner) {
			pieces = append(pieces, o.owner)
		}
	}
	isProven := func(piece *explanation) bool { return proven[piece] }
	if !slices.ContainsFunc(pieces, isProven) || len(pieces) == 1 && (pieces[0].isOpen() || !e.isOpen()) {
		return false
	}
	for _, piece := range pieces {
		e.span = e.joined(piece.span)
		e.untraced += piece.untraced
	}
	if e.level == cableLevel && !e.hitsEveryRoute(in.routesOf(e)) {
		return false
	}
	for _, o := range e.observations {
		o.owner = e
	}
	e.score = in.fit(e.events, e.trials-e.events, e.share(), e.background) / in.dispersionOf(e)
	return true
}
