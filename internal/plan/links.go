package plan

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Rail is a local rail with the description of its port, as opened or as assumed.
type Rail struct {
	config.Rail
	Info probe.PortInfo
	// Discovered is set if the config names no rails.
	Discovered bool
	// Idle is set if the port can make no trial: it is not open, or no probe runs on it.
	Idle bool
	// InSoftware is set if the host's CPUs move the port's packets.
	InSoftware bool
}

// BytesPerSecond is the rail's rate: as configured, or the port's, or 1 Gbit/s.
func (r Rail) BytesPerSecond() float64 { return cmp.Or(r.Rate, r.Info.BytesPerSecond, 1e9/8) }

// Describe returns what a peer needs to pair with the rail.
func (r Rail) Describe() control.Rail {
	described := control.Rail{
		Name: r.Name, Transport: r.Transport,
		LinkLayer: r.Info.LinkLayer, Addresses: r.Info.Addresses, Interface: r.Info.Interface,
	}
	if r.Info.LinkLayer == probe.InfiniBand {
		described.GID, _ = netip.ParseAddr(r.Info.GID) // a port without one leaves its subnet unknown
	}
	return described
}

// UsesRoutes reports whether the rail is of RoCE or iWARP, and so needs the host's IP routes.
func (r Rail) UsesRoutes() bool {
	return r.Transport == probe.TransportVerbs && r.Info.LinkLayer == probe.Ethernet
}

// Runs reports whether a probe is configured to run on the rail.
func (r Rail) Runs(p config.Probe) bool { return len(p.Rails) == 0 || slices.Contains(p.Rails, r.Name) }

// Spec returns a probe's settings on the rail. The built-in probes use sends on
// a port that has no other operation, and a larger transfer on a fast one.
func (r Rail) Spec(p config.Probe) probe.Spec {
	spec := p.SpecOn(r.Rail)
	if p.BuiltIn && spec.Kind != probe.CM && r.Info.SendOnly {
		spec.Op = probe.Send
		spec.RxDepth = probe.Defaults(spec.Kind, probe.Send).RxDepth
	}
	if p.BuiltIn && !p.ExactSize {
		spec = scaledTransfer(spec, r.BytesPerSecond())
	}
	if r.InSoftware && r.UsesRoutes() && r.Info.Connect != probe.ConnectCM {
		spec = outlastingPauses(spec)
	}
	return spec
}

// outlastingPauses gives a latency probe on Soft-RoCE a longer default acknowledgement timeout. Its hosts
// stand still for 100 ms at times, and a packet that was resent for that would count as lost.
func outlastingPauses(spec probe.Spec) probe.Spec {
	defaults := probe.Defaults(spec.Kind, spec.Op)
	if spec.Kind == probe.Latency && spec.AckTimeout == defaults.AckTimeout && spec.RetryCount == defaults.RetryCount {
		spec.AckTimeout, spec.RetryCount = 16, 5 // six times 268 ms is within the default timeout
	}
	return spec
}

// Paths is how many links a probe has to each peer. It is 1 where a flow label does not choose the route.
func (r Rail) Paths(p config.Probe) int {
	if !r.Info.Multipath || p.Spec.Kind == probe.CM {
		return 1
	}
	return p.Paths
}

// LinksQuerySubnet reports whether even the links that persist count against [InfiniBandSetupRate].
func (r Rail) LinksQuerySubnet() bool {
	return r.Info.LinkLayer == probe.InfiniBand && cmp.Or(r.Info.Connect, r.Connect) == probe.ConnectCM
}

// Link is one link that a node is to keep.
type Link struct {
	ID       probe.LinkID
	Spec     probe.Spec
	Interval time.Duration
}

// Links returns the links from the node named self, which has the local rails,
// to a peer that has the remote ones. Its rails pair as they would before any trial.
func Links(probes []config.Probe, self string, local []Rail, peer config.Peer, remote []control.Rail) []Link {
	ports := &Remote{Rails: remote}
	ports.Pairs = Match(local, ports, nil).Pairs
	return ports.Links(probes, self, local, peer)
}

// Links returns the links over the pairs.
func (r *Remote) Links(probes []config.Probe, self string, local []Rail, peer config.Peer) []Link {
	var links []Link
	for _, rail := range local {
		for _, p := range probes {
			far := Partner(r.Pairs, rail.Name)
			if p.CrossRail {
				far = crossPartner(rail, r.Rails, r.Pairs, Hash(self, peer.Name))
			}
			if far == "" || !rail.Runs(p) {
				continue
			}
			for path := range rail.Paths(p) {
				id := probe.LinkID{
					SrcRail: rail.Name, Dst: peer.Name, DstGroup: peer.Group, DstRail: far,
					Probe: p.Name, Kind: p.Spec.Kind, Path: path,
				}
				links = append(links, Link{ID: id, Spec: rail.Spec(p), Interval: p.Interval})
			}
		}
	}
	return links
}

// PairsOf returns the pairs that some links to one peer are over.
func PairsOf(probes []config.Probe, links []probe.LinkStatus) (pairs []Pair) {
	for _, link := range links {
		alongRail := func(p config.Probe) bool { return p.Name == link.Probe && !p.CrossRail }
		if slices.ContainsFunc(probes, alongRail) && Partner(pairs, link.SrcRail) == "" {
			pairs = append(pairs, Pair{link.SrcRail, link.DstRail})
		}
	}
	return pairs
}

// MaxTick is the longest period of the schedule. Due probes start together, so
// that a rail wakes only a few times a second.
const MaxTick = 250 * time.Millisecond

// Tick returns the period of the schedule.
func Tick(cfg *config.Config) time.Duration {
	tick := MaxTick
	for _, p := range cfg.Probes {
		tick = min(tick, p.Interval)
	}
	return tick
}

// InfiniBandSetupRate is one node's share of the 100 rdma_cm connections a second that
// the fleet may make on InfiniBand, where each one queries the subnet administrator.
func InfiniBandSetupRate(cfg *config.Config) float64 { return 100 / float64(len(cfg.Peers)) }
