package plan

import (
	"cmp"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
)

// Selection says who probes whom in the whole fleet. It is safe for concurrent
// use. Peers come back in the order of the config's list.
type Selection struct {
	peers  []config.Peer
	find   func(name string) (index int, listed bool)
	fanout *fanout
}

// Select works out the mesh. It goes through the whole peer list, so a caller
// that asks about many nodes keeps the result.
func Select(cfg *config.Config) *Selection {
	width := cmp.Or(cfg.Mesh.Fanout, len(cfg.Peers))
	return &Selection{peers: cfg.Peers, find: cfg.PeerFinder(), fanout: newFanout(cfg.Peers, width)}
}

// Targets returns the peers that the node named self probes: as many as the
// fan-out, or itself when it is its only peer. It need not be listed.
func (s *Selection) Targets(self string) []config.Peer {
	i, listed := s.find(self)
	if !listed {
		return s.peersAt(s.fanout.targetsOfUnlisted(self))
	}
	return s.peersAt(s.fanout.targets(i))
}

// Probers returns the peers that probe the node named self; none if it is not listed.
func (s *Selection) Probers(self string) []config.Peer {
	i, listed := s.find(self)
	if !listed {
		return nil
	}
	return s.peersAt(s.fanout.probers(i))
}

func (s *Selection) peersAt(indexes []int) []config.Peer {
	if len(s.peers) == 1 { // a node that is alone probes itself
		indexes = []int{0}
	}
	peers := make([]config.Peer, len(indexes))
	for i, index := range indexes {
		peers[i] = s.peers[index]
	}
	return peers
}
