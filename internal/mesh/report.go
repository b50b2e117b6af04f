package mesh

import (
	"net/netip"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/rails"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// mostEpisodes and mostPairLinks keep an answer within control's limit.
	mostEpisodes  = 8000
	mostPairLinks = 256
)

// apart is the factor from which a link is not left to its bundle to speak for.
var apart = map[probe.Kind]float64{probe.Latency: 2, probe.Bandwidth: 1.3, probe.CM: 4}

func subjectOf(id probe.LinkID) api.Subject {
	return api.Subject{Peer: id.Dst, Rail: id.SrcRail, PeerRail: id.DstRail, Probe: id.Probe, Path: id.Path}
}

// report sums this node up for triage, with its episodes of a window.
func (m *Mesh) report(window api.Window) *api.Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	report := &api.Report{
		Time: now.Round(0), Started: now.Round(0).Add(m.started.Sub(now)), Problems: m.problems(),
		Rails: []api.Rail{}, Peers: make([]api.Peer, len(m.peers)), Bundles: []api.Bundle{},
	}
	report.Episodes, report.Cut = m.journal.Episodes(now, window)
	places := make(map[*peer]int, len(m.peers))
	for i, p := range m.peers {
		report.Peers[i].Name, places[p] = p.Name, i
		if p.session == nil {
			for _, far := range p.rails.List {
				report.Peers[i].Addresses = append(report.Peers[i].Addresses, spell(far.Addresses)...)
			}
		}
	}
	for _, r := range m.rails {
		if !r.unused {
			m.reportRail(report, r, places)
		}
	}
	for _, configured := range m.Config.Rails {
		if m.rail(configured.Name) == nil && !slices.Contains(report.Excused, configured.Name) {
			report.Excused = append(report.Excused, configured.Name)
		}
	}
	return report
}

func (m *Mesh) reportRail(report *api.Report, r *rail, places map[*peer]int) {
	described := api.Rail{Name: r.Name, Up: r.port != nil, Detail: r.detail, Device: r.info.Device, Addresses: spell(r.info.Addresses), Rate: r.Rate}
	if r.info.GID != "" {
		described.Addresses = append(described.Addresses, r.info.GID)
	}
	report.Rails = append(report.Rails, described)

	for _, configured := range m.probesOn(r) {
		links := slices.DeleteFunc(slices.Clone(r.links), func(l *link) bool { return l.id.Probe != configured.Name })
		report.Bundles = append(report.Bundles, m.bundle(report, r, configured, links, places))
	}
	seen := map[*peer]bool{}
	for _, l := range r.links { // the smallest probe comes first
		if p := &report.Peers[places[l.peer]]; l.id.Kind == probe.Latency && !seen[l.peer] && l.record.view.State == probe.Up {
			p.Latency, seen[l.peer] = max(p.Latency, float32(l.record.history.Recent())), true
		}
	}
}

func spell(prefixes []netip.Prefix) (addresses []string) {
	for _, prefix := range prefixes {
		if !prefix.Addr().IsUnspecified() {
			addresses = append(addresses, prefix.Addr().String())
		}
	}
	return addresses
}

// bundle also adds to the report the links that it does not speak for.
func (m *Mesh) bundle(report *api.Report, r *rail, configured config.Probe, links []*link, places map[*peer]int) api.Bundle {
	spec := rails.SpecOn(configured, r.Rail, r.info.Ops)
	b := api.Bundle{
		Rail: r.Name, Probe: configured.Name, Kind: spec.Kind, Size: spec.Size, Paths: pathsOn(r, configured),
		PerSecond: float32(float64(spec.Attempts()) / configured.Interval.Seconds()), To: make([]string, len(places)),
	}
	levels, best := map[bool][]float32{}, map[bool][]float32{} // by whether they stay in the group
	for _, l := range links {
		b.To[places[l.peer]] = l.id.DstRail
		if usual, _ := l.record.history.Standing(); usual > 0 {
			inside := l.peer.Group == m.Self.Group
			levels[inside], best[inside] = append(levels[inside], float32(usual)), append(best[inside], float32(l.record.history.Best()))
		}
	}
	if !slices.ContainsFunc(b.To, func(far string) bool { return far != r.Name }) {
		b.To = nil
	}
	b.Inside, b.Across = betterMedian(spec.Kind, levels[true]), betterMedian(spec.Kind, levels[false])
	b.InsideBest, b.AcrossBest = betterMedian(spec.Kind, best[true]), betterMedian(spec.Kind, best[false])

	for _, l := range links {
		usual, since := l.record.history.Standing()
		level := float64(b.Across)
		if l.peer.Group == m.Self.Group {
			level = float64(b.Inside)
		}
		if usual > 0 && l.record.history.Sound() && max(usual/level, level/usual) >= apart[spec.Kind] {
			report.Episodes = append(report.Episodes, api.Episode{Subject: subjectOf(l.id), State: api.Apart, Began: report.Time.Add(-time.Since(since)), Level: float32(l.record.history.Best())})
		}
	}
	return b
}

// betterMedian is the better of the middle two, so that one bad link of two does not speak for both.
func betterMedian(kind probe.Kind, levels []float32) float32 {
	if len(levels) == 0 {
		return 0
	}
	if slices.Sort(levels); kind == probe.Bandwidth {
		return levels[len(levels)/2]
	}
	return levels[(len(levels)-1)/2]
}

// pair describes the links to one peer. It has none if the peer is not probed.
func (m *Mesh) pair(dst string) *api.Pair {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	pair := &api.Pair{Src: m.Self.Name, Dst: dst, Time: now.Round(0), Links: []api.PairLink{}}
	for _, r := range m.rails {
		for _, l := range r.links {
			if len(pair.Links) < mostPairLinks && config.SameNode(l.id.Dst, dst) {
				detail := api.PairLink{LinkStatus: l.record.view, Samples: l.record.recorder.RecentSamples(now)}
				detail.RecentLatency = float64(median(slices.Clone(detail.Samples)))
				l.record.history.Detail(&detail, subjectOf(l.id), now)
				pair.Links = append(pair.Links, detail)
			}
		}
	}
	return pair
}
