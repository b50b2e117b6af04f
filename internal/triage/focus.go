package triage

import (
	"maps"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/fleet"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// focus is the nodes that were asked about, or nil for all.
func (g *graph) focus() map[string]bool {
	if len(g.Focus) == 0 {
		return nil
	}
	focus := map[string]bool{}
	for _, name := range g.Focus {
		focus[name] = true
	}
	return focus
}

// bearsOn reports whether a place is, or contains, a part of one of the nodes.
func (g *graph) bearsOn(place Place, focus map[string]bool) bool {
	switch place.Scope {
	case ScopeFabric:
		return true
	case ScopeGroup:
		return slices.ContainsFunc(g.membersOf(g.groups.number(place.Group)), func(n node) bool { return focus[n.Name] })
	default:
		return focus[place.Node] || focus[place.Src] || focus[place.Dst]
	}
}

func (m *moment) describeFocus(focus map[string]bool) *Focus {
	f := &Focus{Nodes: m.Focus, Probed: [][2]string{}, Unproven: []Unproven{}}
	probed := map[[2]string]bool{}
	passing, idle := m.passingLinks()
	for _, name := range m.Focus {
		i := m.nodeNamed(name)
		for at, peer := range m.nodes[i].peers {
			other := m.nodes[peer].Name
			if focus[other] && other != name && slices.ContainsFunc(m.nodes[i].Report.Bundles, func(b fleet.Bundle) bool { return b.FarRail(at) != "" }) {
				probed[[2]string{min(name, other), max(name, other)}] = true
			}
		}
		f.Unproven = append(f.Unproven, m.unproven(i, passing, idle)...)
	}
	f.Probed = slices.AppendSeq(f.Probed, maps.Keys(probed))
	slices.SortFunc(f.Probed, func(a, b [2]string) int { return slices.Compare(a[:], b[:]) })
	return f
}

// trial is one kind of probe at one port.
type trial struct {
	port int32
	kind probe.Kind
}

// passingLinks counts the links from each port whose last run passed, and has a
// reason for which others did not.
func (g *graph) passingLinks() (passing map[trial]int, idle map[trial]probe.Reason) {
	passing, idle = map[trial]int{}, map[trial]probe.Reason{}
	for from := range int32(len(g.ports)) {
		for _, bundle := range g.ports[from].bundles {
			links := 0
			for i := range g.nodeAt(from).peers {
				if bundle.FarRail(i) != "" {
					links += bundle.Paths
				}
			}
			passing[trial{from, bundle.Kind}] += links
		}
	}
	for i := range g.episodes {
		if e := &g.episodes[i]; e.bundle != nil && e.Open() && (e.State == fleet.Down || e.State == fleet.Unclear) {
			t := trial{e.route.from, e.bundle.Kind}
			passing[t], idle[t] = passing[t]-1, e.Reason
		}
	}
	return passing, idle
}

func (g *graph) unproven(i int32, passing map[trial]int, idle map[trial]probe.Reason) (unproven []Unproven) {
	n := &g.nodes[i]
	switch {
	case n.Report == nil:
		return []Unproven{{Node: n.Name, Why: "it gave no report"}}
	case n.Report.Cut:
		return []Unproven{{Node: n.Name, Why: "its report is incomplete"}}
	case len(n.Report.Rails) == 0:
		return []Unproven{{Node: n.Name, Why: "it has no rail"}}
	}
	for _, rail := range n.Report.Rails {
		port := g.portOf(i, g.rails.number(rail.Name))
		for _, kind := range [...]probe.Kind{probe.Latency, probe.Bandwidth, probe.CM} {
			t := trial{port, kind}
			links, configured := passing[t]
			if !configured || links > 0 || idle[t] == probe.Unsupported { // which no wait would mend
				continue
			}
			why := "no run has passed yet"
			if idle[t] != "" {
				why = "its runs end as " + string(idle[t])
			}
			unproven = append(unproven, Unproven{Node: n.Name, Rail: rail.Name, Kind: string(kind), Why: why})
		}
	}
	return unproven
}
