package config

import (
	"cmp"

	"github.com/rdmaprobed/rdmaprobed/internal/fanout"
)

// Selection says who probes whom in the whole fleet. It is safe for concurrent
// use. Peers come back in the order of [Config.Peers].
type Selection struct {
	peers []Peer
	index nodeIndex
	plan  *fanout.Plan
}

// Selection works out the mesh once, for callers that ask about many nodes.
func (c *Config) Selection() *Selection {
	s := &Selection{peers: c.Peers}
	nodes := make([]fanout.Node, len(c.Peers))
	for i, peer := range c.Peers {
		s.index.add(peer.Name, i)
		nodes[i] = fanout.Node{Key: plainName(peer.Name), Name: foldName(peer.Name), Group: peer.Group}
	}
	s.plan = fanout.New(nodes, cmp.Or(c.Mesh.Fanout, maxPeers))
	return s
}

// Targets returns the peers that the node named self probes: as many as the
// fan-out, or itself when it is its only peer. It need not be listed.
func (s *Selection) Targets(self string) []Peer {
	i, listed := s.index.findOnly(self)
	if !listed {
		return s.peersAt(s.plan.TargetsOfUnlisted(plainName(self)))
	}
	return s.orAlone(s.plan.Targets(i))
}

// Probers returns the peers that probe the node named self; none if it is not listed.
func (s *Selection) Probers(self string) []Peer {
	i, listed := s.index.findOnly(self)
	if !listed {
		return nil
	}
	return s.orAlone(s.plan.Probers(i))
}

func (s *Selection) orAlone(others []int) []Peer {
	if len(s.peers) == 1 {
		others = []int{0}
	}
	return s.peersAt(others)
}

func (s *Selection) peersAt(indexes []int) []Peer {
	peers := make([]Peer, len(indexes))
	for i, index := range indexes {
		peers[i] = s.peers[index]
	}
	return peers
}

// Targets is [Selection.Targets] for one node. Each call goes through the whole list.
func (c *Config) Targets(self string) []Peer { return c.Selection().Targets(self) }

// Probers is [Selection.Probers] for one node. Each call goes through the whole list.
func (c *Config) Probers(self string) []Peer { return c.Selection().Probers(self) }
