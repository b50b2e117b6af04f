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
	p.health.Fill(report, now, window)
	return report
}

func (p *prober) reportRail(report *api.Report, r *proberRail, indexOf map[*peer]int) {
	addresses := addressStrings(r.Info.Addresses)
	if r.Info.GID != "" {
		addresses = append(addresses, r.Info.GID)
	}
	report.Rails = append(report.Rails, api.Rail{
		Name: r.Name, Up: r.port != nil, Detail: r.detail, Device: r.Info.Device, Addresses: addresses, Rate: r.Rate,
		Speed: r.Info.BytesPerSecond, MTU: r.Info.MTU,
	})
	for _, configured := range p.applied.Probes {
		if r.Runs(configured) {
			report.Bundles = append(report.Bundles, r.bundle(configured, indexOf))
		}
	}
	seen := map[*peer]bool{}
	for _, l := range r.links { // the smallest probe comes first
		if l.id.Kind == probe.Latency && !seen[l.peer] && l.metrics.State() == probe.Up {
			seen[l.peer] = true
			peer := &report.Peers[indexOf[l.peer]]
			peer.Latency = max(peer.Latency, float32(p.health.Level(subjectOf(l.id))))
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
		Method:    r.method(spec),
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
	needsCPU := r.inSoftware || r.Transport != probe.TransportVerbs || spec.Op.TwoSided() || spec.Kind == probe.CM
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
