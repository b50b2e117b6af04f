package triage

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

// judgeRails finds what no route shows: the rails that their own node calls down, those that
// a node lacks, and those with a smaller MTU than most.
func (j *judge) judgeRails() {
	kinds, mtus := j.kindsOfNode(), j.commonMTUs()
	for i := range j.nodes {
		n := &j.nodes[i]
		if n.Report == nil {
			continue
		}
		if len(n.Report.Rails) == 0 && len(n.Report.Problems) > 0 {
			j.addRailFinding(n, "", Down, "has no rail", n.Report.Problems...)
			continue
		}
		down := map[string]bool{}
		for _, port := range n.ports {
			rail := j.ports[port].described
			down[j.railAt(port)] = j.isBlamed(route{from: port, to: port}, span{0, open}, Down)
			switch common := mtus[j.ports[port].rail]; {
			case rail == nil, rail.Removed:
			case !rail.Up && !down[rail.Name] && !slices.ContainsFunc(j.portsDown[port], span.isOpen):
				j.addRailFinding(n, rail.Name, Down, "is down", "its own daemon says: "+rail.Detail)
			case rail.Up && rail.MTU > 0 && rail.MTU < common:
				j.addRailFinding(n, rail.Name, Config, "has a smaller MTU than its peers", fmt.Sprintf(
					"its MTU is %d bytes, and that of most ports on the rail is %d; a job that assumes theirs hangs",
					rail.MTU, common))
			}
		}
		like := kinds[kindOfNode{stem(n.Name), n.group}]
		if like.nodes < fewPorts {
			like = kinds[kindOfNode{stem(n.Name), everyGroup}]
		}
		for _, rail := range like.lacking(n) {
			if !down[rail] {
				j.addRailFinding(n, rail, Down, "is missing",
					fmt.Sprintf("%d of the %d other nodes like it have that rail", like.rails[rail], like.nodes-1))
			}
		}
	}
}

// commonMTUs returns the MTU that half of a rail's ports have at least, by rail.
func (g *graph) commonMTUs() []int {
	mtus, common := make([][]int, len(g.rails.list)), make([]int, len(g.rails.list))
	for _, p := range g.ports {
		if p.described != nil && p.described.Up && p.described.MTU > 0 {
			mtus[p.rail] = append(mtus[p.rail], p.described.MTU)
		}
	}
	for rail, ofRail := range mtus {
		if slices.Sort(ofRail); len(ofRail) > 0 {
			common[rail] = ofRail[len(ofRail)/2]
		}
	}
	return common
}

func (j *judge) addRailFinding(n *node, rail string, symptom Symptom, does string, evidence ...string) {
	place := Place{Scope: ScopeRail, Node: n.Name, Rail: rail}
	if rail == "" {
		place.Scope = ScopeNode
	}
	next := onNode(n.Name, "rdmaprobed", "doctor")
	j.findings = append(j.findings, &finding{
		Finding: Finding{Place: place, Symptom: symptom, Evidence: evidence, Next: next},
		span:    span{n.watched[len(n.watched)-1].began, open}, does: does,
	})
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
				if !rail.Removed {
					kinds[kind].rails[rail.Name]++
				}
			}
		}
	}
	return kinds
}

// lacking returns the rails that most of the others have and one of them has
// not, unless it has as many under other names.
func (c *railCount) lacking(n *node) []string {
	if c.nodes < fewPorts {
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
