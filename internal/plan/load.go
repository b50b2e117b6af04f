package plan

import (
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// load is the links that have an end on one rail.
type load struct {
	rail        Rail
	own, served []*bundle
}

// bundle is the links of one probe between two rails, one for each path.
type bundle struct {
	peer, peerRail string
	probe          string
	spec           *probe.Spec
	paths          int
	runBytes       float64 // the payload of one run of one link
	interval       time.Duration
	heldBy         string
}

func (b *bundle) id(rail string) probe.LinkID {
	return probe.LinkID{SrcRail: rail, Dst: b.peer, DstRail: b.peerRail, Probe: b.probe, Kind: b.spec.Kind}
}

// loadsOf lays out the links to targets and from probers.
func loadsOf(cfg *config.Config, self string, own []Rail, targets, probers []config.Peer) []*load {
	loads, byName := make([]*load, len(own)), map[string]*load{}
	ours := make([]config.Rail, len(own))
	for i, rail := range own {
		loads[i], ours[i] = &load{rail: rail}, rail.Rail
		byName[rail.Name] = loads[i]
	}
	railsOf := cfg.RailsByNode()
	if len(cfg.Rails) == 0 {
		railsOf = func(string) []config.Rail { return ours }
	}
	for _, peer := range targets {
		eachPairing(cfg.Probes, ours, railsOf(peer.Name), Hash(self, peer.Name), func(p config.Probe, from, to string) {
			l := byName[from]
			l.own = append(l.own, newBundle(p, l.rail, peer.Name, to))
		})
	}
	for _, peer := range probers {
		eachPairing(cfg.Probes, railsOf(peer.Name), ours, Hash(peer.Name, self), func(p config.Probe, from, to string) {
			l := byName[to]
			l.served = append(l.served, newBundle(p, l.rail, peer.Name, from))
		})
	}
	return loads
}

// eachPairing visits each probe that one node runs against another, with the
// names of the two rails.
func eachPairing(probes []config.Probe, initiator, responder []config.Rail, turn uint64, visit func(p config.Probe, from, to string)) {
	offered := make([]control.Rail, len(responder))
	for i, rail := range responder {
		offered[i] = control.Rail{Name: rail.Name, Transport: rail.Transport}
	}
	for _, rail := range initiator {
		for _, p := range probes {
			far, paired := Partner(rail, len(initiator), offered)
			if p.CrossRail {
				far, paired = CrossPartner(rail, offered, turn)
			}
			if paired && (len(p.Rails) == 0 || slices.Contains(p.Rails, rail.Name)) {
				visit(p, rail.Name, far.Name)
			}
		}
	}
}

func newBundle(p config.Probe, rail Rail, peer, peerRail string) *bundle {
	spec := rail.Spec(p)
	b := &bundle{peer: peer, peerRail: peerRail, probe: p.Name, spec: &spec, paths: 1, interval: p.Interval}
	if rail.Info.Multipath && spec.Kind != probe.CM {
		b.paths = p.Paths
	}
	switch spec.Kind {
	case probe.Latency:
		b.runBytes = float64(spec.Size) * float64(spec.Samples)
	case probe.Bandwidth:
		window := float64(spec.Size) * float64(spec.Depth*spec.QPs) // drains after max_duration
		b.runBytes = min(float64(spec.Bytes), rail.BytesPerSecond()*spec.MaxDuration.Seconds()+window)
	}
	if bothWays(spec) {
		b.runBytes *= 2
	}
	return b
}

// bothWays reports whether the responder sends as much as the initiator.
func bothWays(spec probe.Spec) bool {
	pingPong := spec.Kind == probe.Latency && (spec.Op == probe.Send || spec.Op == probe.SendImm || spec.Op == probe.WriteImm)
	return pingPong || spec.Bidirectional
}

func ofKind(kind probe.Kind, bundles []*bundle) []*bundle {
	return slices.DeleteFunc(slices.Clone(bundles), func(b *bundle) bool { return b.spec.Kind != kind })
}
