package mesh

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/rails"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func (m *Mesh) relinkAll() {
	for _, p := range m.peers {
		m.relink(p)
	}
}

// relink makes a peer's links those that its rails and ours call for. Links
// that stay keep their queue pairs and counters.
func (m *Mesh) relink(p *peer) {
	defer m.chooseScope()
	used := slices.DeleteFunc(slices.Clone(m.rails), func(r *rail) bool { return r.unused || p.departed })
	wanted := m.wantedLinks(p, used)
	ids := make(map[probe.LinkID]bool, len(wanted))
	for _, w := range wanted {
		ids[w.id] = true
	}
	for id, l := range p.links { // first, since a successor takes over its history
		if !ids[id] {
			m.removeLink(l)
		}
	}
	for _, w := range wanted {
		m.keepLink(w.id, w.rail, p, *w.probe, *w.far)
	}
	for _, r := range used {
		if !slices.IsSortedFunc(r.links, byImportance) {
			slices.SortStableFunc(r.links, byImportance)
		}
	}

	p.unpaired = ""
	if len(p.links) == 0 && len(used) > 0 && len(m.Config.Probes) > 0 {
		p.unpaired = describeUnpaired(p.rails.List)
	}
}

type wantedLink struct {
	id    probe.LinkID
	rail  *rail
	probe *config.Probe
	far   *control.Rail
}

func (m *Mesh) wantedLinks(p *peer, used []*rail) (wanted []wantedLink) {
	for _, r := range used {
		for _, configured := range m.probesOn(r) {
			far, paired := plan.Partner(r.Rail, len(used), p.rails.List)
			if configured.CrossRail {
				far, paired = plan.CrossPartner(r.Rail, p.rails.List, plan.Hash(m.Self.Name, p.Name))
			}
			for path := 0; paired && path < pathsOn(r, configured); path++ {
				id := probe.LinkID{
					SrcRail: r.Name, Dst: p.Name, DstGroup: p.Group, DstRail: far.Name,
					Probe: configured.Name, Kind: configured.Spec.Kind, Path: path,
				}
				wanted = append(wanted, wantedLink{id, r, &configured, &far})
			}
		}
	}
	return wanted
}

func (m *Mesh) probesOn(r *rail) []config.Probe {
	return slices.DeleteFunc(slices.Clone(m.Config.Probes), func(p config.Probe) bool { return !runsOn(&p, r) })
}

func runsOn(p *config.Probe, r *rail) bool {
	return len(p.Rails) == 0 || slices.Contains(p.Rails, r.Name)
}

// pathsOn is 1 where a flow label does not choose the route.
func pathsOn(r *rail, configured config.Probe) int {
	if !r.info.Multipath || configured.Spec.Kind == probe.CM {
		return 1
	}
	return configured.Paths
}

// byImportance puts small latency probes first, where queue pairs run short.
func byImportance(a, b *link) int {
	rank := func(l *link) int {
		if l.id.Kind == probe.Latency {
			return 0
		}
		return 1
	}
	return cmp.Or(rank(a)-rank(b), a.id.Path-b.id.Path, a.spec.Size-b.spec.Size)
}

func describeUnpaired(remote []control.Rail) string {
	var names []string
	for _, rail := range remote {
		if !rail.Unused {
			names = append(names, rail.Name)
		}
	}
	if len(names) == 0 {
		return "it has no usable rail; run `rdmaprobed status` there"
	}
	return fmt.Sprintf("none of its rails %q pairs with one here; give rails the same name and transport on both nodes", names)
}

func (m *Mesh) keepLink(id probe.LinkID, r *rail, p *peer, configured config.Probe, far control.Rail) {
	l, spec := p.links[id], rails.SpecOn(configured, r.Rail, r.info.Ops)
	if l != nil && (l.rail != r || l.spec != spec) { // what it measured is not what it would
		m.removeLink(l)
		l = nil
	}
	now := time.Now()
	if l == nil {
		l = &link{id: id, isCM: id.Kind == probe.CM, spec: spec, rail: r, peer: p, far: far, slot: m.nextSerial(), record: newRecord(id, m.Recorder.Link(id), now)}
		l.record.history = m.journal.Link(subjectOf(id), id.Kind, m.started, now)
		p.links[id], r.links = l, append(r.links, l)
	}
	if l.timetable.interval != configured.Interval {
		l.timetable = newTimetable(now, configured.Interval, plan.Hash(m.Self.Name, id.SrcRail, id.Dst, id.Probe, strconv.Itoa(id.Path)))
	}
	if far.Up != l.far.Up || far.Epoch != l.far.Epoch {
		m.restart(l)
	}
	l.far = far
}

func (m *Mesh) removeLink(l *link) {
	m.disconnect(l)
	l.record.recorder.Close()
	l.record.history.Release(time.Now())
	delete(l.peer.links, l.id)
	l.rail.links = slices.DeleteFunc(l.rail.links, func(other *link) bool { return other == l })
}

func (m *Mesh) chooseScope() {
	var ids []probe.LinkID
	for _, r := range m.rails {
		for _, l := range r.links {
			ids = append(ids, l.id)
		}
	}
	if _, scope := plan.Series(m.Config.Metrics, ids); scope == config.ScopeRail {
		m.Recorder.AggregateByRail()
	}
}
