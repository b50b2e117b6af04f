package mesh

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/rdmaprobed/rdmaprobed/exporter"
	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Status returns the node's state now. It touches no device.
func (m *Mesh) Status() api.Status {
	status, links := m.status()
	for _, link := range links { // this sorts samples, and so is not left to the prober
		status.Links = append(status.Links, link.Status(status.Time))
	}
	return status
}

// NodeStatus is Status without the links.
func (m *Mesh) NodeStatus() api.Status {
	status, _ := m.status()
	return status
}

func (m *Mesh) status() (api.Status, []*exporter.Link) {
	s := m.settings.Load()
	status := api.Status{
		Node: m.name, Group: s.self.Group, Time: m.clock.Now(), Maintenance: s.InMaintenance(m.name),
		ReloadError: m.reloadError.Load().(string), Problems: m.problems(m.rails.list.Load()),
		Refusals: api.Refusals(), History: m.prober.history.store.Status(),
		Rails: []api.RailStatus{}, Peers: []api.PeerStatus{}, Links: []probe.LinkStatus{},
	}
	for cause, count := range m.responder.refusals {
		status.Refusals[cause] = count.Load()
	}
	var links []*exporter.Link
	p := m.prober
	p.call(func() {
		for _, r := range p.rails {
			rail := r.status(p.applied.Probes)
			rail.NoPartner = p.lacksPartner(r)
			status.Rails = append(status.Rails, rail)
			for _, l := range r.links {
				links = append(links, l.metrics)
			}
		}
		for _, peer := range p.peers {
			status.Peers = append(status.Peers, p.peerStatus(peer))
		}
	})
	return status, links
}

// problems include why each spare port is not used, but only if all ports are spare.
func (n *node) problems(list *railList) []string {
	problems := []string{}
	if cause := n.reloadError.Load().(string); cause != "" {
		problems = append(problems, "the last reload failed, so the config before it is running: "+cause)
	}
	if list.problem != "" {
		problems = append(problems, list.problem)
	}
	if !slices.ContainsFunc(list.rails, func(r rail) bool { return !r.spare }) {
		for _, r := range list.rails {
			problems = append(problems, r.detail)
		}
	}
	return problems
}

func (p *prober) peerStatus(peer *peer) api.PeerStatus {
	status := api.PeerStatus{
		Name: peer.Name, Group: peer.Group, Address: net.JoinHostPort(peer.Host, strconv.Itoa(int(peer.Port))),
		ControlUp: peer.session != nil, Maintenance: p.applied.InMaintenance(peer.Name),
		Detail: errorText(peer.controlErr), Blocked: errors.Is(peer.controlErr, control.ErrBlocked),
	}
	if !status.ControlUp || len(peer.links) > 0 || len(p.rails) == 0 || len(p.applied.Probes) == 0 {
		return status
	}
	switch names := usedNames(peer.rails.List); {
	case len(names) == 0:
		status.Detail = "it has no usable rail; run `rdmaprobed status` there"
	case len(peer.ports.unsettled) > 0:
		status.Detail = fmt.Sprintf("trying which of its rails %q answer", names)
	case p.rails[0].discovered:
		status.Detail = fmt.Sprintf("none of its rails %q is on a network of one here", names)
	default:
		status.Detail = fmt.Sprintf("none of its rails %q pairs with one here; "+
			"give rails the same name and transport on both nodes", names)
	}
	return status
}

// usedNames returns the names of a peer's rails that are not spare.
func usedNames(rails []control.Rail) (names []string) {
	for _, rail := range rails {
		if !rail.Spare {
			names = append(names, rail.Name)
		}
	}
	return names
}

func (r *proberRail) status(probes []config.Probe) api.RailStatus {
	info := r.Info
	status := api.RailStatus{
		Name: r.Name, Up: r.port != nil, Detail: r.detail, Transport: r.Transport, Provider: r.Provider,
		Device: info.Device, Port: info.Port, Interface: info.Interface, GID: info.GID, LinkLayer: info.LinkLayer,
		MTU: info.MTU, Connect: info.Connect, BytesPerSecond: r.BytesPerSecond(),
		QueuePairs: r.arbiter.queuePairs(), Probes: []api.ProbeStatus{},
	}
	if r.port != nil {
		status.PSM2 = r.port.Counters()
	}
	if info.GID != "" {
		status.GIDIndex = new(info.GIDIndex)
	}
	if addresses := addressStrings(info.Addresses); len(addresses) > 0 {
		status.Address = addresses[0]
	}
	inline := map[string]int{} // by probe
	for _, l := range r.links {
		inline[l.id.Probe] = max(inline[l.id.Probe], l.inline)
	}
	for _, p := range probes {
		if !r.Runs(p) {
			continue
		}
		spec := r.Spec(p)
		status.Probes = append(status.Probes, api.ProbeStatus{
			Name: p.Name, Kind: spec.Kind, Op: spec.Op, Size: spec.Size, Inline: inline[p.Name],
			DSCP: spec.DSCP, ServiceLevel: spec.ServiceLevel, RelaxedOrdering: spec.RelaxedOrdering,
			IntervalSeconds: p.Interval.Seconds(),
		})
	}
	return status
}
