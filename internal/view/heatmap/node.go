package heatmap

import (
	"cmp"
	"maps"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

// Peer is a node that probes a given one or is probed by it, with a cell for each direction.
type Peer struct {
	Name string
	// Out is the pair from the given node to the peer, and In the pair from the peer.
	Out, In Cell
}

// Peers returns a node's peers in both directions, worst first.
func (f *Fleet) Peers(node string) []*Peer {
	at, listed := f.index[node]
	if !listed {
		return nil
	}
	byIndex := map[int]*Peer{}
	peer := func(i int) *Peer {
		if byIndex[i] == nil {
			byIndex[i] = &Peer{Name: f.nodes[i].Name}
		}
		return byIndex[i]
	}
	var levels []float32
	for i := range f.pairs {
		pair := &f.pairs[i]
		if pair.src == at {
			peer(pair.dst).Out.add(pair)
		}
		if pair.dst == at {
			peer(pair.src).In.add(pair)
		}
		if pair.Bad() == 0 && pair.level > 0 {
			levels = append(levels, pair.level)
		}
	}
	own := f.part(at, at+1)
	typical := median(levels)
	for i, p := range byIndex {
		other := f.part(i, i+1)
		f.finish(&p.Out, &own, &other, typical)
		f.finish(&p.In, &other, &own, typical)
	}
	return slices.SortedFunc(maps.Values(byIndex), worstPeerFirst)
}

func worstPeerFirst(a, b *Peer) int {
	worst := func(p *Peer) State { return max(p.Out.State, p.In.State, Healthy) }
	return cmp.Or(cmp.Compare(worst(b), worst(a)), byNumber(a.Name, b.Name))
}

// HasPair reports whether one node is known to probe another.
func (f *Fleet) HasPair(src, dst string) bool {
	return slices.ContainsFunc(f.pairs, func(p Pair) bool { return p.Src == src && p.Dst == dst })
}

// Contains reports whether a node is one of a part's.
func (f *Fleet) Contains(part Part, node string) bool {
	at, listed := f.index[node]
	return listed && part.from <= at && at < part.to
}

// RowsOf returns the span that shows a place on a map of at most so many rows. For a
// group that is its nodes. For a node or a pair it is the widest span in which the
// node, or the pair's source, has a row of its own.
func (f *Fleet) RowsOf(place triage.Place, most int) Span {
	if place.Scope == triage.ScopeGroup {
		span, _ := f.Group(place.Group) // an unknown group gives the whole fleet
		return span
	}
	node := cmp.Or(place.Node, place.Src)
	rows := f.find(Span{})
	for f.Contains(rows, node) && rows.Nodes > most {
		parts := f.split(rows, most)
		rows = parts[slices.IndexFunc(parts, func(p Part) bool { return f.Contains(p, node) })]
	}
	return rows.Span
}
