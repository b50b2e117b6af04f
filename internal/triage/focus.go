package triage

import (
	"cmp"
	"fmt"
	"slices"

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
	case ScopeCable, ScopeSwitch:
		return g.isCrossedBy(g.wired[place], focus)
	case ScopeGroup:
		return slices.ContainsFunc(g.membersOf(place.Group), func(n node) bool { return focus[n.Name] })
	default:
		return focus[place.Node] || focus[place.Src] || focus[place.Dst]
	}
}

// probedPairs returns the pairs of nodes, of a focus or of all, that have a link in either direction.
func (g *graph) probedPairs(focus map[string]bool) map[[2]int32]bool {
	probed := map[[2]int32]bool{}
	for i := range int32(len(g.nodes)) {
		n := &g.nodes[i]
		for at, peer := range n.peers {
			chosen := peer != i && (focus == nil || focus[n.Name] && focus[g.nodes[peer].Name])
			if chosen && slices.ContainsFunc(n.Report.Bundles, func(b api.Bundle) bool { return b.FarRail(at) != "" }) {
				probed[[2]int32{min(i, peer), max(i, peer)}] = true
			}
		}
	}
	return probed
}

// describeFocus also withholds the all-clear if some of the names that were asked about are unplaced or not probed.
func (j *judge) describeFocus(focus map[string]bool) *Focus {
	f := &Focus{Nodes: j.Focus, Placed: j.Placed, Unplaced: j.Unplaced, Probed: [][2]string{}, Unproven: []Unproven{}}
	for pair := range j.probedPairs(focus) {
		a, b := j.nodes[pair[0]].Name, j.nodes[pair[1]].Name
		f.Probed = append(f.Probed, [2]string{min(a, b), max(a, b)})
	}
	slices.SortFunc(f.Probed, func(a, b [2]string) int { return slices.Compare(a[:], b[:]) })
	for i := 0; j.Window.IsZero() && i < len(j.Focus); i++ {
		f.Unproven = append(f.Unproven, j.unproven(j.nodeIndex[j.Focus[i]])...)
	}
	j.note(j.Unplaced, "neither in the peer list nor a known name or address of one node; check --nodes")
	var unprobed []string
	for _, p := range j.Placed {
		if p.Unprobed {
			unprobed = append(unprobed, fmt.Sprintf("%s (%s)", p.Given, p.Place()))
		}
	}
	j.note(unprobed, "not probed; list it under `rails`, or ask about its node by name")
	j.inDoubt = j.inDoubt || len(j.Unplaced)+len(unprobed) > 0
	return f
}

// noteUnprobedAddresses names the addresses of probed ports that no link uses. An all-clear stands without them.
func (j *judge) noteUnprobedAddresses(ports []int32) {
	var unprobed []string
	for _, port := range ports {
		for _, address := range j.ports[port].described.UnprobedAddresses() {
			unprobed = append(unprobed, fmt.Sprintf("%s (%s %s)", address, j.nodeAt(port).Name, j.railAt(port)))
		}
	}
	j.note(unprobed, "its port is probed only at another address")
}

func (j *judge) unproven(node int32) (unproven []Unproven) {
	n := &j.nodes[node]
	switch {
	case n.Report == nil:
		return []Unproven{{Node: n.Name, Why: "it gave no report"}}
	case n.Report.Cut:
		return []Unproven{{Node: n.Name, Why: "its report is incomplete"}}
	case len(n.Report.Rails) == 0:
		return []Unproven{{Node: n.Name, Why: "it has no rail"}}
	case !j.ranAt(node, -warmUp):
		return []Unproven{{Node: n.Name, Why: "its daemon has only just started"}}
	}
	for _, port := range n.ports {
		for _, kind := range [...]probe.Kind{probe.Latency, probe.Bandwidth, probe.CM} {
			if why := j.lack(port, kind); why != "" {
				unproven = append(unproven, Unproven{Node: n.Name, Rail: j.railAt(port), Kind: string(kind), Why: why})
			}
		}
	}
	return unproven
}

// provingAttempts is how many clean attempts in a row rule out a loss of 1% on a port.
const provingAttempts = 100 * recoveryScore

// lack is what the probes of a kind have yet to show of a port, or "".
func (j *judge) lack(port int32, kind probe.Kind) string {
	links, hasLevel := 0, kind == probe.CM
	for i, b := range j.ports[port].bundles {
		if b.Kind == kind {
			j.eachLink(port, i, func(route) { links++ })
			hasLevel = hasLevel || b.Inside > 0 || b.Across > 0
		}
	}
	n := j.nodeAt(port)
	own, reason := j.failing(n, kind, func(r route) bool { return r.from == port })
	probers := 0
	for _, prober := range n.probers {
		failing, _ := j.failing(&j.nodes[prober], kind, func(r route) bool { return r.to == port })
		probers += min(failing, 1)
	}
	t := &j.tallies[port]
	clean := min(t.attempts, -t.lastStall*t.perSecond)
	switch {
	case links == 0, own >= links && reason == probe.Unsupported: // no wait would mend that
		return ""
	case own >= links && reason != "":
		return "its runs have ended as " + string(reason)
	case own >= links:
		return "no run has passed at its baseline yet"
	case !hasLevel:
		return "it has too few runs to compare with others"
	case 2*probers > len(n.probers)+1:
		return "the runs of its probers fail or are slow"
	case kind == probe.Latency && t.perSecond > 0 && clean < provingAttempts:
		return fmt.Sprintf("%.0f clean attempts in a row are too few to rule out loss; it takes %d",
			clean, provingAttempts)
	}
	return ""
}

// failing counts a node's links of a kind that are slow or unmeasured, or have just failed.
// It returns a reason of theirs.
func (j *judge) failing(n *node, kind probe.Kind, chosen func(route) bool) (links int, reason probe.Reason) {
	counted := map[api.Subject]bool{}
	for i := range n.episodes {
		e := &n.episodes[i]
		bad := e.isOpen() && (e.State == api.Slow || e.State == api.Unclear) || e.State == api.Down && e.ended > -warmUp
		if bad && e.bundle.Kind == kind && chosen(e.route) {
			counted[e.Subject] = true
			reason = cmp.Or(e.Reason, reason)
		}
	}
	return len(counted), reason
}
