package triage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
)

// judgeRails finds what no route shows: the rails that their own node calls down, those that
// a node lacks, and those with a smaller MTU than most.
func (j *judge) judgeRails() {
	kinds, mtus := j.kindsOfNode(), j.commonMTUs()
	for i := range j.nodes {
		n := &j.nodes[i]
		during, known := j.timeOfRails(n)
		if !known {
			continue
		}
		if len(n.Report.Rails) == 0 && len(n.Report.Problems) > 0 {
			j.addRailFinding(n, "", Down, during, "has no rail", n.Report.Problems...)
			continue
		}
		down, atEnd := map[string]bool{}, span{min(during.ended, 0), during.ended}
		for _, port := range n.ports {
			rail := j.ports[port].described
			down[j.railAt(port)] = j.isBlamed(route{from: port, to: port}, atEnd, Down)
			if rail == nil || rail.Removed {
				continue
			}
			if !rail.Up && !down[rail.Name] && !slices.ContainsFunc(j.portsDown[port], atEnd.widened(settle).overlaps) {
				j.addRailFinding(n, rail.Name, Down, during, "is down", "its own daemon says: "+rail.Detail)
			}
			j.judgeMTU(n, rail, mtus[j.ports[port].rail], during)
		}
		like := kinds[kindOfNode{stem(n.Name), n.group}]
		if like.nodes < fewPorts {
			like = kinds[kindOfNode{stem(n.Name), everyGroup}]
		}
		for _, rail := range j.lacking(like, n) {
			if !down[rail] {
				j.addRailFinding(n, rail, Down, during, "is missing",
					fmt.Sprintf("%d of the %d other nodes like it have that rail", like.rails[rail], like.nodes-1))
			}
		}
	}
}

// timeOfRails is the part of a node's record that ends with what its report says of its rails.
func (j *judge) timeOfRails(n *node) (during span, known bool) {
	switch {
	case n.Report == nil:
		return during, false
	case j.asked.ended >= -settle:
		return span{n.watched[len(n.watched)-1].began, open}, true
	case len(n.Report.Watched) == 0: // the first release tells only of today's rails
		return during, false
	}
	for _, watched := range n.watched {
		if watched.overlaps(j.asked) {
			during, known = span{max(watched.began, j.asked.began), min(watched.ended, j.asked.ended)}, true
		}
	}
	return during, known
}

func leastMTU(rail *api.Rail) int { return cmp.Or(rail.LeastMTU, rail.MTU) }

func (j *judge) judgeMTU(n *node, rail *api.Rail, common int, during span) {
	if !rail.Up || rail.NoPartner || rail.MTU == 0 || leastMTU(rail) >= common {
		return
	}
	evidence := []string{fmt.Sprintf(
		"its MTU is %d bytes, and that of most ports on the rail is %d; a job that assumes theirs hangs",
		leastMTU(rail), common)}
	if rail.MTU >= common {
		during, evidence = j.asked, append(evidence, "that was mended within this time")
	}
	f := j.addRailFinding(n, rail.Name, Config, during, "has a smaller MTU than its peers", evidence...)
	f.Cause, f.unfinished = api.SmallMTU, rail.MTU < common
}

// commonMTUs returns the MTU that half of a rail's ports have at least, by rail.
func (g *graph) commonMTUs() []int {
	mtus, common := make([][]int, len(g.rails.list)), make([]int, len(g.rails.list))
	for _, p := range g.ports {
		if p.described != nil && p.described.Up && !p.described.NoPartner && p.described.MTU > 0 {
			mtus[p.rail] = append(mtus[p.rail], leastMTU(p.described))
		}
	}
	for rail, ofRail := range mtus {
		if slices.Sort(ofRail); len(ofRail) > 0 {
			common[rail] = ofRail[len(ofRail)/2]
		}
	}
	return common
}

var pastTense = strings.NewReplacer("is ", "was ", "has ", "had ")

func (j *judge) addRailFinding(
	n *node, rail string, symptom Symptom, during span, does string, evidence ...string,
) *finding {
	place := Place{Scope: ScopeRail, Node: n.Name, Rail: rail}
	if rail == "" {
		place.Scope = ScopeNode
	}
	next := onNode(n.Name, "rdmaprobed", "doctor")
	f := &finding{
		Finding: Finding{Place: place, Symptom: symptom, Evidence: evidence, Next: next},
		span:    during, does: does, did: pastTense.Replace(does), unfinished: true,
	}
	j.findings = append(j.findings, f)
	return f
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
			for _, number := range n.ports {
				if p := &g.ports[number]; p.described != nil && !p.described.Removed {
					kinds[kind].rails[g.rails.list[p.rail]]++
				}
			}
		}
	}
	return kinds
}

// lacking returns the rails that most of the others have and one of them has
// not, unless it has as many under other names.
func (g *graph) lacking(c *railCount, n *node) []string {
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
	for _, number := range n.ports {
		if p := &g.ports[number]; p.described != nil {
			delete(common, g.rails.list[p.rail])
		}
	}
	return slices.Sorted(maps.Keys(common))
}
