package mesh

import (
	"maps"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/rails"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Snapshot returns the node's state now. It touches no device.
func (m *Mesh) Snapshot() api.Status {
	snapshot, recent := m.copyState()
	for i, samples := range recent { // sorted without the lock
		snapshot.Links[i].RecentLatency = float64(median(samples))
	}
	return snapshot
}

func (m *Mesh) copyState() (snapshot api.Status, recent [][]float32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	snapshot = api.Status{
		Node: m.Self.Name, Group: m.Self.Group, Maintenance: m.inMaintenance(m.Self.Name), Time: now, ReloadError: m.reloadError, Refusals: maps.Clone(m.refusals),
		Problems: m.problems(), Rails: []api.RailStatus{}, Peers: []api.PeerStatus{}, Links: []probe.LinkStatus{},
	}
	for _, r := range m.rails {
		if r.unused {
			continue
		}
		snapshot.Rails = append(snapshot.Rails, m.viewRail(r))
		for _, l := range r.links {
			snapshot.Links = append(snapshot.Links, l.record.view)
			recent = append(recent, l.record.recorder.RecentSamples(now))
		}
	}
	for _, p := range m.peers {
		view := api.PeerStatus{
			Name: p.Name, Group: p.Group, Address: net.JoinHostPort(p.Host, strconv.Itoa(int(p.Port))),
			ControlUp: p.session != nil, Maintenance: m.inMaintenance(p.Name), Detail: p.unpaired,
		}
		if p.absence != nil {
			view.Detail = p.absence.Detail
		}
		snapshot.Peers = append(snapshot.Peers, view)
	}
	return snapshot, recent
}

func (m *Mesh) inMaintenance(node string) bool {
	_, listed := slices.BinarySearch(m.Config.Maintenance, node)
	return listed
}

// problems include why each spare port is unused, but only if all of them are.
func (m *Mesh) problems() []string {
	problems := []string{}
	if m.reloadError != "" {
		problems = append(problems, "the last reload failed, so the config before it is running: "+m.reloadError)
	}
	if m.problem != "" {
		problems = append(problems, m.problem)
	}
	if !slices.ContainsFunc(m.rails, func(r *rail) bool { return !r.unused }) {
		for _, r := range m.rails {
			problems = append(problems, r.detail)
		}
	}
	return problems
}

func (m *Mesh) viewRail(r *rail) api.RailStatus {
	info := r.info
	view := api.RailStatus{
		Name: r.Name, Up: r.port != nil, Detail: r.detail, Transport: r.Transport, Provider: r.Provider,
		Device: info.Device, Port: info.Port, Interface: info.Interface, GID: info.GID, LinkLayer: info.LinkLayer,
		MTU: info.MTU, Connect: info.Connect, BytesPerSecond: rails.Rate(r.Rail, info), QueuePairs: r.queuePairs, Probes: []api.ProbeStatus{},
	}
	if r.port != nil {
		view.PSM2 = r.port.Counters()
	}
	if info.GID != "" {
		view.GIDIndex = &info.GIDIndex
	}
	if len(info.Addresses) > 0 && !info.Addresses[0].Addr().IsUnspecified() {
		view.Address = info.Addresses[0].Addr().String()
	}
	for _, configured := range m.probesOn(r) {
		spec, inline := rails.SpecOn(configured, r.Rail, info.Ops), 0
		for _, l := range r.links {
			if l.id.Probe == configured.Name {
				inline = max(inline, l.record.inline)
			}
		}
		view.Probes = append(view.Probes, api.ProbeStatus{
			Name: configured.Name, Kind: spec.Kind, Op: spec.Op, Size: spec.Size, Inline: inline, DSCP: spec.DSCP,
			ServiceLevel: spec.ServiceLevel, RelaxedOrdering: spec.RelaxedOrdering, IntervalSeconds: configured.Interval.Seconds(),
		})
	}
	return view
}
