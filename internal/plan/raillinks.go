package plan

import (
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// railLinks is the links that have an end on one local rail.
type railLinks struct {
	rail        Rail
	own, served linkSet
	// The most that the links of any one prober hold.
	peerQueuePairs, peerMemory int64
}

// linkSet counts links, so that its size does not grow with the fleet.
type linkSet struct {
	groups []*linkGroup
	usage
}

// linkGroup is links of one probe that differ only in their peer and path.
type linkGroup struct {
	Pace
	spec     probe.Spec
	links    int
	runBytes float64 // the payload of one run of one link
}

func (s *linkSet) add(link Link, rail Rail) {
	s.usage.add(link.Spec)
	for _, group := range s.groups {
		if group.Probe == link.ID.Probe && group.spec == link.Spec {
			group.links++
			return
		}
	}
	s.groups = append(s.groups, &linkGroup{
		Pace: Pace{Probe: link.ID.Probe, Configured: link.Interval, Interval: link.Interval},
		spec: link.Spec, links: 1, runBytes: runBytes(link.Spec, rail),
	})
}

func (s *linkSet) ofKind(kind probe.Kind) []*linkGroup {
	return slices.DeleteFunc(slices.Clone(s.groups), func(g *linkGroup) bool { return g.spec.Kind != kind })
}

func (s *linkSet) countBySpec() map[probe.Spec]int {
	counts := map[probe.Spec]int{}
	for _, group := range s.groups {
		counts[group.spec] += group.links
	}
	return counts
}

// linksByRail sorts the links to targets and from probers onto the local rails.
// It also returns the IDs of the links to targets.
func linksByRail(
	cfg *config.Config, self string, local []Rail, targets, probers []config.Peer,
) (rails []*railLinks, own []probe.LinkID) {
	byName := map[string]*railLinks{}
	for _, rail := range local {
		byName[rail.Name] = &railLinks{rail: rail}
		rails = append(rails, byName[rail.Name])
	}
	railsOf := peerRails(cfg, local)
	for _, peer := range targets {
		for _, link := range Links(cfg.Probes, self, local, peer, advertised(railsOf(peer.Name))) {
			r := byName[link.ID.SrcRail]
			r.own.add(link, r.rail)
			own = append(own, link.ID)
		}
	}
	for _, peer := range probers {
		used := map[*railLinks]usage{} // by this prober
		links := Links(cfg.Probes, peer.Name, railsOf(peer.Name), config.Peer{Name: self}, advertised(local))
		for _, link := range links {
			r := byName[link.ID.DstRail]
			r.served.add(link, r.rail)
			u := used[r]
			u.add(link.Spec)
			used[r] = u
			r.peerQueuePairs = max(r.peerQueuePairs, u.allQueuePairs())
			r.peerMemory = max(r.peerMemory, u.allMemory())
		}
	}
	return rails, own
}

// peerRails returns a function that gives a peer's rails: those that cfg gives it
// or, if cfg names none, the local ones. Each port is taken to be like the local
// one of its name, or else like another of its transport.
func peerRails(cfg *config.Config, local []Rail) func(peer string) []Rail {
	if len(cfg.Rails) == 0 {
		return func(string) []Rail { return local }
	}
	configured := cfg.RailsByNode()
	return func(peer string) (rails []Rail) {
		for _, rail := range configured(peer) {
			far := Rail{Rail: rail}
			if i := slices.IndexFunc(local, func(r Rail) bool { return r.Name == rail.Name }); i >= 0 {
				far.Info = local[i].Info
			} else if i := slices.IndexFunc(local, func(r Rail) bool { return r.Transport == rail.Transport }); i >= 0 {
				far.Info = local[i].Info
			}
			rails = append(rails, far)
		}
		return rails
	}
}

// advertised is as much of a node's rails as pairing needs.
func advertised(rails []Rail) []control.Rail {
	list := make([]control.Rail, len(rails))
	for i, rail := range rails {
		list[i] = control.Rail{Name: rail.Name, Transport: rail.Transport}
	}
	return list
}
