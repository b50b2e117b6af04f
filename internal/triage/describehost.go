package triage

import (
	"fmt"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

func (m *moment) describeLate(e *episode) Finding {
	name := m.nodes[e.node].Name
	f := Finding{
		Place: Place{Scope: ScopeHost, Node: name}, Symptom: CPU, Began: e.Began, Ended: e.Ended, Next: onNode(name, "top", "-b", "-n", "1"),
		Evidence: []string{
			"its daemon's timers fire up to " + seconds(float64(e.Level)) + " late",
			"slow links to and from it are put down to that, and not to the fabric",
		},
	}
	f.summarize("")
	return f
}

// hostFinding lasts for as long as a node's probers missed it.
func (m *moment) hostFinding(scope Scope, node int32, missed []*episode) Finding {
	f := Finding{Place: Place{Scope: scope, Node: m.nodes[node].Name}, Symptom: Down, Began: m.at}
	for i, e := range missed {
		if i == 0 {
			f.Began, f.Ended = e.Began, e.Ended
		}
		f.Began, f.Ended = earlier(f.Began, e.Began), laterEnd(f.Ended, e.Ended)
	}
	f.Next = onNode(f.Node, "journalctl", "-u", "rdmaprobed", "-n", "50")
	f.summarize("")
	return f
}

// describeDaemon is given how it went, with a place for the peers that saw it go.
func (m *moment) describeDaemon(node int32, missed []*episode, went string) Finding {
	f := m.hostFinding(ScopeDaemon, node, missed)
	if len(missed) > 0 {
		f.Evidence = append(f.Evidence, "it "+fmt.Sprintf(went, plural(len(missed), "peer")))
	}
	if m.silence(node) == probe.PeerDown || slices.ContainsFunc(missed, func(e *episode) bool { return e.Reason == probe.PeerDown }) {
		f.Evidence = append(f.Evidence, "its host is up, and refuses connections to the control port")
	}
	f.Evidence = append(f.Evidence, "its links say nothing about the fabric meanwhile")
	return f
}

// describeDark is for a node that is out of reach on control, and whose links do not all fail.
func (m *moment) describeDark(node int32, missed []*episode) Finding {
	unheard := plural(len(missed), "peer") + " cannot reach it on the management network"
	if m.soundRoutes(cause{level: nodeLevel, a: node, side: inbound}, Down) > 0 || m.host(node).outlived {
		f := m.hostFinding(ScopeDaemon, node, missed)
		f.Evidence = []string{unheard, "its NIC went on answering their probes, so the host had power", "the evidence cannot tell a frozen daemon from a fault of the management network"}
		return f
	}
	f := m.hostFinding(ScopeNode, node, missed)
	f.Next = command("ping", "-c", "3", f.Node)
	f.Evidence = []string{unheard, "they have no working link to it, so the evidence cannot tell a dead node from a wrong address or a firewall"}
	return f
}

// soundRoutes counts those through a port or node that neither show a symptom nor are unknown.
func (m *moment) soundRoutes(c cause, symptom Symptom) float64 {
	exposure, seen := m.exposureTo(symptom), m.observed(symptom)
	node, sound := c.a, 0.0
	if c.level == portLevel {
		node = m.ports[c.a].node
	}
	count := func(r route, chances float64) {
		if m.covers(c, r) && seen.clues[r] == nil && !seen.unknown[r] {
			sound += chances
		}
	}
	for _, prober := range m.nodes[node].probers {
		for _, from := range m.nodes[prober].ports {
			exposure.routesFrom(from, node, count)
		}
	}
	for _, from := range m.nodes[node].ports {
		exposure.routesFrom(from, anyPeer, count)
	}
	return sound
}
