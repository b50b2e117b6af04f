package heatmap

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
)

// Span is the nodes from one to another, in order of group and then of name. It
// is by name so that it outlasts a change of the peer list. One that names an
// unknown node, as the zero Span does, is the whole fleet.
type Span struct{ First, Last string }

// Part is a row or a column: a node, a group, or a range of either.
type Part struct {
	Span
	Label string
	// Nodes counts its nodes, Silent those that gave no report when asked, and
	// Maintenance those that are listed for maintenance.
	Nodes, Silent, Maintenance int
	// Tally is the links of its cells.
	Tally Tally

	reported int
	from, to int // in the fleet's nodes; to is one past the last
}

// Notes counts its nodes that are silent or in maintenance, which no cell shows.
func (p *Part) Notes() string {
	var notes []string
	note := func(count int, what string) {
		if count > 0 && p.Nodes == 1 {
			notes = append(notes, what)
		} else if count > 0 {
			notes = append(notes, fmt.Sprint(count, " ", what))
		}
	}
	note(p.Silent, "silent")
	note(p.Maintenance, "in maintenance")
	return strings.Join(notes, ", ")
}

// Group is the span of a group's nodes.
func (f *Fleet) Group(name string) (Span, error) {
	var names []string
	for _, g := range f.groups(0, len(f.nodes)) {
		group := f.nodes[g.from].Group
		if group == name {
			return g.Span, nil
		}
		if group != "" {
			names = append(names, group)
		}
	}
	if len(names) == 0 {
		return Span{}, fmt.Errorf("there is no group %q; the peer list names no groups", name)
	}
	return Span{}, fmt.Errorf("there is no group %q; there are %d, from %s to %s",
		name, len(names), names[0], names[len(names)-1])
}

func (f *Fleet) find(span Span) Part {
	first, knownFirst := f.index[span.First]
	last, knownLast := f.index[span.Last]
	if !knownFirst || !knownLast || last < first || last-first == len(f.nodes)-1 {
		return Part{Label: "all nodes", Nodes: len(f.nodes), to: len(f.nodes)}
	}
	return f.part(first, last+1)
}

// split makes at most so many parts: nodes if they fit, else groups, and ranges
// of groups or of nodes where those do not.
func (f *Fleet) split(whole Part, most int) (parts []Part) {
	units := f.groups(whole.from, whole.to)
	if whole.Nodes <= most || len(units) == 1 {
		units = nil
		for i := whole.from; i < whole.to; i++ {
			units = append(units, Part{from: i, to: i + 1})
		}
	}
	for run := range slices.Chunk(units, max(1, (len(units)+most-1)/most)) {
		parts = append(parts, f.part(run[0].from, run[len(run)-1].to))
	}
	return parts
}

func (f *Fleet) groups(from, to int) (groups []Part) {
	for i := from; i < to; i++ {
		if i+1 == to || f.nodes[i+1].Group != f.nodes[i].Group {
			groups = append(groups, f.part(from, i+1))
			from = i + 1
		}
	}
	return groups
}

func (f *Fleet) part(from, to int) Part {
	first, last := &f.nodes[from], &f.nodes[to-1]
	p := Part{Span: Span{first.Name, last.Name}, Nodes: to - from, from: from, to: to}
	p.Label = between(first.Name, last.Name)
	startsGroup := from == 0 || f.nodes[from-1].Group != first.Group
	endsGroup := to == len(f.nodes) || f.nodes[to].Group != last.Group
	if startsGroup && endsGroup && p.Nodes > 1 {
		p.Label = between(groupOf(first), groupOf(last))
	}
	for _, n := range f.nodes[from:to] {
		if n.Report != nil {
			p.reported++
		} else if n.Silence != nil {
			p.Silent++
		}
		if n.Maintenance {
			p.Maintenance++
		}
	}
	return p
}

func groupOf(n *api.Node) string { return cmp.Or(n.Group, "no group") }

// between names a range, as in "gpu001–016".
func between(first, last string) string {
	if first == last {
		return first
	}
	if stem := strings.TrimRight(first, digits); stem == strings.TrimRight(last, digits) {
		last = last[len(stem):]
	}
	return first + "–" + last
}

const digits = "0123456789"

// byNumber puts gpu9 before gpu10.
func byNumber(a, b string) int {
	for restA, restB := a, b; restA != "" && restB != ""; {
		lengthA := len(restA) - len(strings.TrimLeft(restA, digits))
		lengthB := len(restB) - len(strings.TrimLeft(restB, digits))
		if lengthA == 0 || lengthB == 0 {
			lengthA, lengthB = 1, 1
		}
		order := cmp.Or(cmp.Compare(lengthA, lengthB), strings.Compare(restA[:lengthA], restB[:lengthB]))
		if order != 0 {
			return order
		}
		restA, restB = restA[lengthA:], restB[lengthB:]
	}
	return cmp.Compare(len(a), len(b))
}

// worstFirst returns the order of parts by their links. It goes by the power of two of the
// count of bad ones, so that a live map does not reshuffle at every change.
func worstFirst(parts []Part) []int {
	order := make([]int, len(parts))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int {
		a, b := parts[i].Tally, parts[j].Tally
		return cmp.Or(
			cmp.Compare(bits.Len(uint(b.Bad())), bits.Len(uint(a.Bad()))),
			cmp.Compare(max(b.State(), Healthy), max(a.State(), Healthy)),
			cmp.Compare(min(parts[j].Silent, 1), min(parts[i].Silent, 1)),
		)
	})
	return order
}

// Describe is as in "rack1, 16 nodes, 1 silent".
func (p *Part) Describe() string {
	text := p.Label
	if p.Nodes > 1 {
		text += ", " + format.Plural(p.Nodes, "node")
	}
	if notes := p.Notes(); notes != "" {
		text += ", " + notes
	}
	return text
}
