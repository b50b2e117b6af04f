package mesh

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

// cable puts a fake port on a network, whose ports reach no others.
type cable struct {
	iface, network string
	address        netip.Prefix
}

// plug replaces a host's ports. Each is "NAME INTERFACE NETWORK ADDRESS".
func (h *fakeHost) plug(ports ...string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.installed, h.cables = nil, map[string]cable{}
	for _, port := range ports {
		words := strings.Fields(port)
		h.installed = append(h.installed, words[0])
		h.cables[words[0]] = cable{words[1], words[2], netip.MustParsePrefix(words[3])}
	}
}

func (p *fakePort) reaches(other *fakePort) bool {
	works := func(from, to *fakePort) bool {
		_, dead := from.host.deadPorts.Load(from.name)
		if dead || from.cable.network == "" {
			return !dead
		}
		address := to.cable.address.Addr()
		return from.host.resolve(from.cable.network, address) == to.host.macOf(to.cable) && address != from.cable.address.Addr() &&
			(from.host.hasRoute(from.cable, address) || from.host.strictARP)
	}
	return p.cable.network == other.cable.network && works(p, other) && works(other, p)
}

func (h *fakeHost) hasRoute(from cable, to netip.Addr) bool {
	return !h.unrouted.Load() && (h.routed.Load() || from.address.Contains(to))
}

func (h *fakeHost) plugged() []cable {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.cables))
}

func (h *fakeHost) macOf(c cable) string { return h.address.String() + "-" + c.iface }

func (h *fakeHost) Path(from, to netip.Addr) (control.Path, error) {
	for _, c := range h.plugged() {
		if c.address.Addr() == from {
			mac := h.resolve(c.network, to)
			return control.Path{
				Interface: c.iface, MAC: h.macOf(c), MTU: 1500, NoRoute: !h.hasRoute(c, to), Neighbour: mac, Unanswered: mac == "",
			}, nil
		}
	}
	return control.Path{}, fmt.Errorf("no interface has %v", from)
}

// resolve is ARP. As in Linux, a host answers on any interface for all its addresses, unless it is strict.
func (h *fakeHost) resolve(network string, address netip.Addr) string {
	for _, other := range h.neighbours {
		cables := other.plugged()
		has := func(c cable) bool { return c.address.Addr() == address }
		i := slices.IndexFunc(cables, func(c cable) bool { return c.network == network && has(c) })
		if i < 0 && !other.strictARP && slices.ContainsFunc(cables, has) {
			i = slices.IndexFunc(cables, func(c cable) bool { return c.network == network })
		}
		if i >= 0 && other != h {
			return other.macOf(cables[i])
		}
	}
	return ""
}

func (h *fakeHost) InterfacesWith(mac string) (names []string) {
	for _, c := range h.plugged() {
		if h.macOf(c) == mac {
			names = append(names, c.iface)
		}
	}
	return names
}

// diagnose judges the reports of running nodes.
func diagnose(nodes []*testNode) triage.Diagnosis {
	snapshot := &api.Snapshot{Format: api.Format, Time: nodes[0].prober.clock.Now(), From: nodes[0].name}
	for _, n := range nodes {
		report := n.prober.answerReport(&control.ReportQuestion{}).Report
		snapshot.Nodes = append(snapshot.Nodes, api.Node{Name: n.name, Report: report})
	}
	return triage.Diagnose(snapshot)
}

// awaitFindings waits until the summaries are those wanted.
func awaitFindings(nodes []*testNode, want ...string) (d triage.Diagnosis) {
	nodes[0].t.Helper()
	var got []string
	defer func() { nodes[0].t.Logf("the last findings: %q", got) }()
	nodes[0].await(fmt.Sprintf("the findings %q", want), func() bool {
		d, got = diagnose(nodes), nil
		for _, f := range d.Findings {
			got = append(got, f.Summary)
		}
		return strings.Join(got, "\n") == strings.Join(want, "\n")
	})
	return d
}
