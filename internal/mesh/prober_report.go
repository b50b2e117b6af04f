package mesh

import (
	"net/netip"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/store"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// maxPairLinks keeps an answer within control's size limit.
const maxPairLinks = 256

// answer returns this node's report, or its links to one peer. Any goroutine may call it.
func (p *prober) answer(question control.Request) control.Reply {
	switch {
	case question.Report != nil:
		return p.answerReport(question.Report)
	case question.Pair != nil:
		return p.answerPair(question.Pair)
	default:
		return control.Unhandled()
	}
}

func (p *prober) answerReport(question *control.ReportQuestion) control.Reply {
	window := question.Window(p.clock.Now())
	var report *api.Report
	p.call(func() { report = p.report(p.clock.Now()) })
	if report == nil {
		return control.Refuse(errStopping)
	}
	most := store.MaxEpisodes
	if question.Most > 0 {
		most = min(most, question.Most)
	}
	if !window.IsZero() {
		report = p.history.report(window, report)
	}
	report.Trim(most)
	report.Aliases = p.aliasesOf(report)
	report.Callers = p.callers.steadyCallers()
	return control.Reply{Report: report}
}

func (p *prober) answerPair(question *control.PairQuestion) control.Reply {
	now := p.clock.Now()
	if window := question.Window(now); !window.IsZero() {
		pair, err := p.history.pair(api.Pair{Src: p.name, Dst: question.Peer, Time: now.Round(0), Window: window})
		if err != nil {
			return control.Refuse(probe.Errorf(probe.Busy, "%w", err))
		}
		return control.Reply{Pair: pair}
	}
	reply := control.Refuse(errStopping)
	p.call(func() { reply = control.Reply{Pair: p.pair(p.clock.Now(), question.Peer)} })
	return reply
}

// layout describes what this node probes. It has no figures and no times, so it seldom changes.
func (p *prober) layout() *api.Report {
	list := p.railSet.list.Load()
	layout := &api.Report{
		Problems: p.problems(list), Rails: []api.Rail{}, Peers: make([]api.Peer, len(p.peers)), Bundles: []api.Bundle{},
	}
	if p.applied == nil {
		return layout
	}
	indexOf := make(map[*peer]int, len(p.peers))
	for i, peer := range p.peers {
		indexOf[peer] = i
		layout.Peers[i].Name = peer.Name
	}
	for _, r := range p.rails {
		p.reportRail(layout, r, indexOf)
	}
	layout.Excused = slices.Clone(list.excluded)
	for _, configured := range p.applied.Rails {
		if list.find(configured.Name) == nil && !slices.Contains(layout.Excused, configured.Name) {
			layout.Excused = append(layout.Excused, configured.Name)
		}
	}
	return layout
}

// report sums this node up for triage.
func (p *prober) report(now time.Time) *api.Report {
	report := p.layout()
	report.Time, report.Started = now.Round(0), now.Round(0).Add(p.started.Sub(now))
	latency := p.latencies()
	for i, peer := range p.peers {
		report.Peers[i].Latency = latency[peer]
		if peer.session == nil {
			for _, far := range peer.rails.List {
				report.Peers[i].Addresses = append(report.Peers[i].Addresses, addressStrings(far.Addresses)...)
			}
		}
	}
	p.health.Fill(report, now)
	return report
}

// latencies has, for each peer, the level of the smallest probe on the slowest rail.
func (p *prober) latencies() map[*peer]float32 {
	latency := make(map[*peer]float32, len(p.peers))
	for _, r := range p.rails {
		seen := map[*peer]bool{}
		for _, l := range r.links { // the smallest probe comes first
			if l.id.Kind == probe.Latency && !seen[l.peer] && l.metrics.State() == probe.Up {
				seen[l.peer] = true
				latency[l.peer] = max(latency[l.peer], float32(p.health.Level(subjectOf(l.id))))
			}
		}
	}
	return latency
}

func (p *prober) reportRail(report *api.Report, r *proberRail, indexOf map[*peer]int) {
	addresses := addressStrings(r.Info.Addresses)
	if r.Info.GID != "" {
		addresses = append(addresses, r.Info.GID)
	}
	report.Rails = append(report.Rails, api.Rail{
		Name: r.Name, Up: r.port != nil, Detail: r.detail, Device: r.Info.Device, Addresses: addresses, Rate: r.Rate,
		Speed: r.Info.BytesPerSecond, MTU: r.Info.MTU, ID: r.id, Interface: r.Info.Interface,
		Discovered: r.discovered, NoPartner: p.lacksPartner(r), NeverWorked: !r.worked && !p.workedBefore[r.id],
		NIC: p.describeNIC(r), Traces: r.traces.published,
	})
	r.describeAddresses(&report.Rails[len(report.Rails)-1])
	for _, configured := range p.applied.Probes {
		if r.Runs(configured) {
			report.Bundles = append(report.Bundles, r.bundle(configured, indexOf))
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

// bundle describes the links of a probe on a rail, without their figures.
func (r *proberRail) bundle(configured config.Probe, indexOf map[*peer]int) api.Bundle {
	spec := r.Spec(configured)
	bundle := api.Bundle{
		Rail: r.Name, Probe: configured.Name, Kind: spec.Kind, Size: spec.Size, Paths: r.Paths(configured),
		Settings: settingsID(spec), Method: r.method(spec), CrossRail: configured.CrossRail,
		PerSecond: float32(float64(spec.Attempts()) / configured.Interval.Seconds()), To: make([]string, len(indexOf)),
	}
	for _, l := range r.links {
		if l.id.Probe == configured.Name {
			bundle.To[indexOf[l.peer]] = l.id.DstRail
		}
	}
	if !slices.ContainsFunc(bundle.To, func(far string) bool { return far != r.Name }) {
		bundle.To = nil
	}
	return bundle
}

// tcpResend is Linux's least retransmission timeout.
const tcpResend = 200 * time.Millisecond

func (r *proberRail) method(spec probe.Spec) api.Method {
	resend := 4096 * time.Nanosecond << spec.AckTimeout
	if r.Transport == probe.TransportTCP {
		resend = tcpResend
	}
	needsCPU := r.InSoftware || r.Transport != probe.TransportVerbs || spec.Op.TwoSided() || spec.Kind == probe.CM
	return api.Method{
		Op: spec.Op, DSCP: spec.DSCP, Software: needsCPU,
		Stall: float32(spec.StallThreshold.Seconds()), Resend: float32(resend.Seconds()),
	}
}

// pair describes the links to one peer. It has none if the peer is not probed.
func (p *prober) pair(now time.Time, dst string) *api.Pair {
	pair := &api.Pair{Src: p.name, Dst: dst, Time: now.Round(0), Links: []api.PairLink{}}
	for _, r := range p.rails {
		for _, l := range r.links {
			if len(pair.Links) < maxPairLinks && config.SameNode(l.id.Dst, dst) {
				detail := api.PairLink{LinkStatus: l.metrics.Status(now), Samples: l.metrics.RecentSamples(now)}
				p.health.Detail(&detail, subjectOf(l.id), now)
				pair.Links = append(pair.Links, detail)
			}
		}
	}
	return pair
}
