package mesh

import (
	"net/netip"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// These keep an answer within control's size limit.
const (
	maxEpisodes  = 8000
	maxPairLinks = 256
)

// outlierFactor is by how much a link must differ from its rail's median to be reported on its own.
var outlierFactor = map[probe.Kind]float64{probe.Latency: 2, probe.Bandwidth: 1.3, probe.CM: 4}

// answer returns this node's report, or its links to one peer. Any goroutine may call it.
func (p *prober) answer(question control.Request) control.Reply {
	reply := control.Refuse(errStopping)
	p.call(func() {
		switch now := p.clock.Now(); {
		case question.Report != nil:
			reply = control.Reply{Report: p.report(now, question.Report.Window(now))}
		case question.Pair != nil:
			reply = control.Reply{Pair: p.pair(now, question.Pair.Peer)}
		default:
			reply = control.Unhandled()
		}
	})
	if reply.Report != nil {
		limit := maxEpisodes
		if question.Report.Most > 0 {
			limit = min(limit, question.Report.Most)
		}
		reply.Report.Trim(limit)
	}
	return reply
}

// report sums this node up for triage, with its episodes of a window.
func (p *prober) report(now time.Time, window api.Window) *api.Report {
	list := p.railSet.list.Load()
	report := &api.Report{
		Time: now.Round(0), Started: now.Round(0).Add(p.started.Sub(now)), Problems: p.problems(list),
		Rails: []api.Rail{}, Peers: make([]api.Peer, len(p.peers)), Bundles: []api.Bundle{},
	}
	report.Episodes, report.Cut = p.journal.Episodes(now, window)
	indexOf := make(map[*peer]int, len(p.peers))
	for i, peer := range p.peers {
		indexOf[peer] = i
		report.Peers[i].Name = peer.Name
		if peer.session == nil {
			for _, far := range peer.rails.List {
				report.Peers[i].Addresses = append(report.Peers[i].Addresses, addressStrings(far.Addresses)...)
			}
		}
	}
	for _, r := range p.rails {
		p.reportRail(report, r, indexOf)
	}
	for _, configured := range p.applied.Rails {
		if list.find(configured.Name) == nil && !slices.Contains(report.Excused, configured.Name) {
			report.Excused = append(report.Excused, configured.Name)
		}
	}
	return report
}

func (p *prober) reportRail(report *api.Report, r *proberRail, indexOf map[*peer]int) {
	addresses := addressStrings(r.Info.Addresses)
	if r.Info.GID != "" {
		addresses = append(addresses, r.Info.GID)
	}
	report.Rails = append(report.Rails, api.Rail{
		Name: r.Name, Up: r.port != nil, Detail: r.detail, Device: r.Info.Device, Addresses: addresses, Rate: r.Rate,
	})
	for _, configured := range p.applied.Probes {
		if r.Runs(configured) {
			p.reportProbe(report, r, configured, indexOf)
		}
	}
	seen := map[*peer]bool{}
	for _, l := range r.links { // the smallest probe comes first
		if l.id.Kind == probe.Latency && !seen[l.peer] && l.metrics.State() == probe.Up {
			seen[l.peer] = true
			peer := &report.Peers[indexOf[l.peer]]
			peer.Latency = max(peer.Latency, float32(l.history.Recent()))
		}
	}
}

func addressStrings(prefixes []netip.Prefix) (addresses []string) {
	for _, prefix := range prefixes {
		if !prefix.Addr().IsUnspecified() {
			addresses = append(addresses, prefix.Addr().String())
		}
	}
	return addresses
}

// reportProbe adds the medians of a probe's links on a rail, and an episode for each outlier among them.
func (p *prober) reportProbe(report *api.Report, r *proberRail, configured config.Probe, indexOf map[*peer]int) {
	spec := r.Spec(configured)
	bundle := api.Bundle{
		Rail: r.Name, Probe: configured.Name, Kind: spec.Kind, Size: spec.Size, Paths: r.Paths(configured),
		PerSecond: float32(float64(spec.Attempts()) / configured.Interval.Seconds()), To: make([]string, len(indexOf)),
	}
	var inside, across []*link // to this node's own group, and to others
	for _, l := range r.links {
		if l.id.Probe != configured.Name {
			continue
		}
		bundle.To[indexOf[l.peer]] = l.id.DstRail
		if l.peer.Group == p.applied.self.Group {
			inside = append(inside, l)
		} else {
			across = append(across, l)
		}
	}
	if !slices.ContainsFunc(bundle.To, func(far string) bool { return far != r.Name }) {
		bundle.To = nil
	}
	bundle.Inside, bundle.InsideBest = p.reportLevels(report, spec.Kind, inside)
	bundle.Across, bundle.AcrossBest = p.reportLevels(report, spec.Kind, across)
	report.Bundles = append(report.Bundles, bundle)
}

// reportLevels returns the medians of the links' baselines and of their best
// recent levels. It adds an episode for each healthy link that is an outlier.
func (p *prober) reportLevels(report *api.Report, kind probe.Kind, links []*link) (median, medianBest float32) {
	var baselines, best []float32
	for _, l := range links {
		if baseline, _ := l.history.Standing(); baseline > 0 {
			baselines = append(baselines, float32(baseline))
			best = append(best, float32(l.history.Best()))
		}
	}
	median = betterMedian(kind, baselines)
	for _, l := range links {
		baseline, since := l.history.Standing()
		ratio := baseline / float64(median)
		if baseline > 0 && l.history.Sound() && max(ratio, 1/ratio) >= outlierFactor[kind] {
			report.Episodes = append(report.Episodes, api.Episode{
				Subject: subjectOf(l.id), State: api.Apart, Level: float32(l.history.Best()),
				Began: report.Time.Add(since.Sub(p.clock.Now())),
			})
		}
	}
	return median, betterMedian(kind, best)
}

// betterMedian is the better of the middle two, so that of two links the bad one does not set the median.
func betterMedian(kind probe.Kind, levels []float32) float32 {
	if len(levels) == 0 {
		return 0
	}
	slices.Sort(levels)
	if kind == probe.Bandwidth {
		return levels[len(levels)/2]
	}
	return levels[(len(levels)-1)/2]
}

// pair describes the links to one peer. It has none if the peer is not probed.
func (p *prober) pair(now time.Time, dst string) *api.Pair {
	pair := &api.Pair{Src: p.name, Dst: dst, Time: now.Round(0), Links: []api.PairLink{}}
	for _, r := range p.rails {
		for _, l := range r.links {
			if len(pair.Links) < maxPairLinks && config.SameNode(l.id.Dst, dst) {
				detail := api.PairLink{LinkStatus: l.metrics.Status(now), Samples: l.metrics.RecentSamples(now)}
				l.history.Detail(&detail, subjectOf(l.id), now)
				pair.Links = append(pair.Links, detail)
			}
		}
	}
	return pair
}
