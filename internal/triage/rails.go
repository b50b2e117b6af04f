package triage

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

// judgeRails finds the rails that no route speaks for: those that their own
// node calls down, and those that a node lacks.
func (m *moment) judgeRails(down map[cause]bool) (verdicts []verdict) {
	kinds := m.kindsOfNode()
	for i := range int32(len(m.nodes)) {
		n := &m.nodes[i]
		if n.Report == nil {
			continue
		}
		if len(n.Report.Rails) == 0 && len(n.Report.Problems) > 0 {
			verdicts = append(verdicts, m.railVerdict(n, "", "has no rail", n.Report.Problems...))
			continue
		}
		for _, rail := range n.Report.Rails {
			if !rail.Up && !m.isDown(m.portOf(i, m.rails.number(rail.Name)), down) && !m.portsDown[m.portOf(i, m.rails.number(rail.Name))] {
				verdicts = append(verdicts, m.railVerdict(n, rail.Name, "is down", "its own daemon says: "+rail.Detail))
			}
		}
		like := kinds[kindOfNode{stem(n.Name), n.group}]
		if like.nodes < leastComparable {
			like = kinds[kindOfNode{stem(n.Name), everyGroup}]
		}
		for _, rail := range like.lacking(n) {
			if slices.ContainsFunc(n.ports, func(p int32) bool { return m.railAt(p) == rail && m.isDown(p, down) }) {
				continue
			}
			verdicts = append(verdicts, m.railVerdict(n, rail, "is missing", fmt.Sprintf("%d of the %d other nodes like it have that rail", like.rails[rail], like.nodes-1)))
		}
	}
	return verdicts
}

func (m *moment) isDown(port int32, down map[cause]bool) bool {
	return m.isBlamed(route{from: port, to: port}, down)
}

func (m *moment) railVerdict(n *node, rail, predicate string, evidence ...string) verdict {
	place := Place{Scope: ScopeRail, Node: n.Name, Rail: rail}
	if rail == "" {
		place.Scope = ScopeNode
	}
	return verdict{Finding: Finding{
		Place: place, Symptom: Down, Summary: place.String() + " " + predicate, Began: n.Report.Started, Evidence: evidence, Next: onNode(n.Name, "rdmaprobed", "doctor"),
	}}
}

// kindOfNode is nodes that should be built alike: they differ only in the digits of their names.
type kindOfNode struct {
	stem  string
	group int32
}

const everyGroup = -1

func stem(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsDigit(r) {
			return -1
		}
		return r
	}, name)
}

// railCount is how many of some nodes have each rail.
type railCount struct {
	nodes int
	rails map[string]int
}

func (g *graph) kindsOfNode() map[kindOfNode]*railCount {
	kinds := map[kindOfNode]*railCount{}
	for i := range g.nodes {
		n := &g.nodes[i]
		for _, kind := range [...]kindOfNode{{stem(n.Name), n.group}, {stem(n.Name), everyGroup}} {
			if n.Report == nil {
				continue
			}
			if kinds[kind] == nil {
				kinds[kind] = &railCount{rails: map[string]int{}}
			}
			kinds[kind].nodes++
			for _, rail := range n.Report.Rails {
				kinds[kind].rails[rail.Name]++
			}
		}
	}
	return kinds
}

// lacking returns the rails that most of the others have and one of them has
// not, unless it has as many under other names.
func (c *railCount) lacking(n *node) []string {
	if c.nodes < leastComparable {
		return nil
	}
	common := map[string]bool{}
	for rail, count := range c.rails {
		if 2*count > c.nodes && !slices.Contains(n.Report.Excused, rail) {
			common[rail] = true
		}
	}
	if len(n.Report.Rails) >= len(common) {
		return nil
	}
	for _, rail := range n.Report.Rails {
		delete(common, rail.Name)
	}
	return slices.Sorted(maps.Keys(common))
}
