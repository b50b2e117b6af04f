package plan

import (
	"cmp"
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
}

// BytesPerSecond is the rail's rate: as configured, or the port's, or 1 Gbit/s.
func (r Rail) BytesPerSecond() float64 { return cmp.Or(r.Rate, r.Info.BytesPerSecond, 1e9/8) }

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
// to a peer that has the remote ones.
func Links(probes []config.Probe, self string, local []Rail, peer config.Peer, remote []control.Rail) []Link {
	var links []Link
	for _, rail := range local {
		for _, p := range probes {
			far, paired := Partner(rail.Rail, len(local), remote)
			if p.CrossRail {
				far, paired = CrossPartner(rail.Rail, remote, Hash(self, peer.Name))
			}
			if !paired || !rail.Runs(p) {
				continue
			}
			for path := range rail.Paths(p) {
				id := probe.LinkID{
					SrcRail: rail.Name, Dst: peer.Name, DstGroup: peer.Group, DstRail: far.Name,
					Probe: p.Name, Kind: p.Spec.Kind, Path: path,
				}
				links = append(links, Link{ID: id, Spec: rail.Spec(p), Interval: p.Interval})
			}
		}
	}
	return links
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
