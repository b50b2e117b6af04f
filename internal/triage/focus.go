package triage

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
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
	trials := m.trials()
	for _, name := range m.Focus {
		i := m.nodeNamed(name)
		for at, peer := range m.nodes[i].peers {
			other := m.nodes[peer].Name
			if focus[other] && other != name && slices.ContainsFunc(m.nodes[i].Report.Bundles, func(b api.Bundle) bool { return b.FarRail(at) != "" }) {
				probed[[2]string{min(name, other), max(name, other)}] = true
			}
		}
		f.Unproven = append(f.Unproven, m.unproven(i, trials)...)
	}
	f.Probed = slices.AppendSeq(f.Probed, maps.Keys(probed))
	slices.SortFunc(f.Probed, func(a, b [2]string) int { return slices.Compare(a[:], b[:]) })
	return f
}

type portKind struct {
	port int32
	kind probe.Kind
}

// trial is how one kind of probe fares at one port.
type trial struct {
	links int
	// hasLevel is set once there is a figure to hold against comparable links.
	hasLevel bool
	// out and in are its links, and its probers', that do not pass or have just failed.
	out, in map[link]bool
	reason  probe.Reason
}

func (g *graph) trials() map[portKind]*trial {
	trials := map[portKind]*trial{}
	for _, name := range g.Focus {
		n := &g.nodes[g.nodeNamed(name)]
		for _, port := range n.ports {
			for _, bundle := range g.ports[port].bundles {
				t := cmp.Or(trials[portKind{port, bundle.Kind}], &trial{out: map[link]bool{}, in: map[link]bool{}})
				for i := range n.peers {
					if bundle.FarRail(i) != "" {
						t.links += bundle.Paths
					}
				}
				t.hasLevel = t.hasLevel || bundle.Inside > 0 || bundle.Across > 0 || bundle.Kind == probe.CM
				trials[portKind{port, bundle.Kind}] = t
			}
		}
	}
	for i := range g.episodes {
		e := &g.episodes[i]
		bad := e.State == api.Slow && e.Open() || e.State == api.Down && e.Overlaps(g.Time.Add(-steady), g.Time)
		if e.bundle == nil || !bad && (e.State != api.Unclear || !e.Open()) {
			continue
		}
		if t := trials[portKind{e.route.from, e.bundle.Kind}]; t != nil {
			t.out[link{e.route, e.bundle}], t.reason = true, e.Reason
		}
		if t := trials[portKind{e.route.to, e.bundle.Kind}]; t != nil && bad {
			t.in[link{e.route, e.bundle}] = true
		}
	}
	return trials
}

// steady is how long a link must have gone without failing to count as passing.
const steady = 15 * time.Second

func (g *graph) unproven(i int32, trials map[portKind]*trial) (unproven []Unproven) {
	n := &g.nodes[i]
	switch {
	case n.Report == nil:
		return []Unproven{{Node: n.Name, Why: "it gave no report"}}
	case n.Report.Cut:
		return []Unproven{{Node: n.Name, Why: "its report is incomplete"}}
	case len(n.Report.Rails) == 0:
		return []Unproven{{Node: n.Name, Why: "it has no rail"}}
	case g.Time.Sub(n.Report.Started) < warmUp:
		return []Unproven{{Node: n.Name, Why: "its daemon has only just started"}}
	}
	for _, rail := range n.Report.Rails {
		port := g.portOf(i, g.rails.number(rail.Name))
		for _, kind := range [...]probe.Kind{probe.Latency, probe.Bandwidth, probe.CM} {
			if why := trials[portKind{port, kind}].lack(len(n.probers)); why != "" {
				unproven = append(unproven, Unproven{Node: n.Name, Rail: rail.Name, Kind: string(kind), Why: why})
			}
		}
	}
	return unproven
}

// lack is what a trial has yet to show, or "".
func (t *trial) lack(probers int) string {
	switch {
	case t == nil, len(t.out) >= t.links && t.reason == probe.Unsupported: // which no wait would mend
		return ""
	case len(t.out) >= t.links && t.reason != "":
		return "its runs have ended as " + string(t.reason)
	case len(t.out) >= t.links:
		return "no run has passed at its usual pace yet"
	case !t.hasLevel:
		return "it has too few runs to compare with others"
	case 2*len(t.in) > probers+1:
		return "the runs of its probers fail or are slow"
	}
	return ""
}
