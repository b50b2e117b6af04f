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
	// Nodes counts all, and the others those that gave no report when asked, or
	// are listed for maintenance.
	Nodes, Silent, Maintenance int
	// Tally is the links of its cells.
	Tally Tally

	reported int
	from, to int // in the survey's nodes; to is one past the last
}

// Notes says what its cells cannot.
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
func (s *Survey) Group(name string) (Span, error) {
	var names []string
	for _, g := range s.groups(0, len(s.nodes)) {
		if group := s.nodes[g.from].Group; group == name {
			return g.Span, nil
		} else if group != "" {
			names = append(names, group)
		}
	}
	if len(names) == 0 {
		return Span{}, fmt.Errorf("there is no group %q; the peer list names no groups", name)
	}
	return Span{}, fmt.Errorf("there is no group %q; there are %d, from %s to %s", name, len(names), names[0], names[len(names)-1])
}

func (s *Survey) find(span Span) Part {
	first, knownFirst := s.index[span.First]
	last, knownLast := s.index[span.Last]
	if !knownFirst || !knownLast || last < first || last-first == len(s.nodes)-1 {
		return Part{Label: "all nodes", Nodes: len(s.nodes), to: len(s.nodes)}
	}
	return s.part(first, last+1)
}

// split makes at most so many parts: nodes if they fit, else groups, and ranges
// of groups or of nodes where those do not.
func (s *Survey) split(whole Part, most int) (parts []Part) {
	units := s.groups(whole.from, whole.to)
	if whole.Nodes <= most || len(units) == 1 {
		units = nil
		for i := whole.from; i < whole.to; i++ {
			units = append(units, Part{from: i, to: i + 1})
		}
	}
	for run := range slices.Chunk(units, max(1, (len(units)+most-1)/most)) {
		parts = append(parts, s.part(run[0].from, run[len(run)-1].to))
	}
	return parts
}

func (s *Survey) groups(from, to int) (groups []Part) {
	for i := from; i < to; i++ {
		if i+1 == to || s.nodes[i+1].Group != s.nodes[i].Group {
			groups, from = append(groups, s.part(from, i+1)), i+1
		}
	}
	return groups
}

func (s *Survey) part(from, to int) Part {
	first, last := &s.nodes[from], &s.nodes[to-1]
	p := Part{Span: Span{first.Name, last.Name}, Nodes: to - from, from: from, to: to}
	wholeGroups := (from == 0 || s.nodes[from-1].Group != first.Group) && (to == len(s.nodes) || s.nodes[to].Group != last.Group)
	if p.Label = between(first.Name, last.Name); wholeGroups && p.Nodes > 1 {
		p.Label = between(groupOf(first), groupOf(last))
	}
	for _, n := range s.nodes[from:to] {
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

// between is as in "gpu001–016".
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
		lengthA, lengthB := len(restA)-len(strings.TrimLeft(restA, digits)), len(restB)-len(strings.TrimLeft(restB, digits))
		if lengthA == 0 || lengthB == 0 {
			lengthA, lengthB = 1, 1
		}
		if order := cmp.Or(cmp.Compare(lengthA, lengthB), strings.Compare(restA[:lengthA], restB[:lengthB])); order != 0 {
			return order
		}
		restA, restB = restA[lengthA:], restB[lengthB:]
	}
	return cmp.Compare(len(a), len(b))
}

// worstFirst orders parts by their links. It goes by the power of two of the
// count of bad ones, so that a live map does not reshuffle at every change.
func worstFirst(parts []Part, links func(i int) Tally) []int {
	order := make([]int, len(parts))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int {
		a, b := links(i), links(j)
		return cmp.Or(
			cmp.Compare(bits.Len(uint(b.Bad())), bits.Len(uint(a.Bad()))),
			cmp.Compare(max(b.State(), Sound), max(a.State(), Sound)),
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
