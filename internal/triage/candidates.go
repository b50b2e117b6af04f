package triage

import (
	"cmp"
	"iter"
	"slices"
)

// candidate is a cause with the clues that pass through it.
type candidate struct {
	cause
	through []*clue
	// sibling is the position of an earlier one with the same a. Positions start at 1.
	sibling int32
}

// candidates are those of one level. Few share a first part, so they are chained
// by it, which spares hashing them in a large fleet.
type candidates struct {
	list   []candidate
	latest []int32 // position, by a
}

func (g *graph) newCandidates() candidates {
	return candidates{latest: make([]int32, max(len(g.ports), len(g.nodes), len(g.groups.list), len(g.rails.list)))}
}

// of adds a candidate that is new. The pointer holds until the next call.
func (cs *candidates) of(c cause) *candidate {
	for at := cs.latest[c.a]; at > 0; at = cs.list[at-1].sibling {
		if cs.list[at-1].cause == c {
			return &cs.list[at-1]
		}
	}
	cs.list = slices.Grow(cs.list, 1)[:len(cs.list)+1]
	added := &cs.list[len(cs.list)-1]
	*added = candidate{cause: c, through: added.through[:0], sibling: cs.latest[c.a]}
	cs.latest[c.a] = int32(len(cs.list))
	return added
}

// reset keeps the memory for the next level.
func (cs *candidates) reset() {
	for i := range cs.list {
		cs.latest[cs.list[i].a] = 0
	}
	cs.list = cs.list[:0]
}

// byPair yields the clues between each two nodes, in their order. It reuses the slice.
func (g *graph) byPair(clues []*clue) iter.Seq[[]*clue] {
	type keyed struct{ low, high, index int32 }
	order := make([]keyed, len(clues))
	for i, c := range clues {
		from, to := g.ports[c.from].node, g.ports[c.to].node
		order[i] = keyed{min(from, to), max(from, to), int32(i)}
	}
	byNodes := func(a, b keyed) int { return int(cmp.Or(a.low-b.low, a.high-b.high)) }
	slices.SortFunc(order, func(a, b keyed) int { return cmp.Or(byNodes(a, b), int(a.index-b.index)) })
	return func(yield func([]*clue) bool) {
		var between []*clue
		for run := range runsOf(order, byNodes) {
			between = between[:0]
			for _, k := range run {
				between = append(between, clues[k.index])
			}
			if !yield(between) {
				return
			}
		}
	}
}
