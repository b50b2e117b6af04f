package config

import (
	"cmp"
	"fmt"
)

// place is where a peer is listed.
type place struct {
	file string // empty: the file being read
	line int    // 0: not known
}

func (p place) String() string {
	switch {
	case p.file == "":
		return fmt.Sprintf("on line %d", p.line)
	case p.line == 0:
		return "in " + p.file
	}
	return fmt.Sprintf("at %s:%d", p.file, p.line)
}

// peerSet holds each node once, under the name that it was first given.
type peerSet struct {
	peers  []Peer
	places []place // where each was given its group
	index  nodeIndex
}

func (s *peerSet) add(peer Peer, at place) error {
	i, listed := s.index.find(peer.Name)
	if !listed {
		if len(s.peers) == maxPeers {
			return fmt.Errorf("%q is one more than the limit of %d peers; check the ranges", peer.Name, maxPeers)
		}
		i = len(s.peers)
		s.peers, s.places = append(s.peers, peer), append(s.places, at)
	}
	s.index.add(peer.Name, i)
	switch first := s.peers[i]; {
	case s.index.ambiguous(peer.Name):
		return fmt.Errorf("%q is listed both alone and in several domains; write each in full", shortName(peer.Name))
	case first.Group != peer.Group:
		return fmt.Errorf("%q has group %q here and %q %s; list it once", peer.Name, peer.Group, first.Group, s.places[i])
	case first.Port != peer.Port || !SameNode(first.Host, peer.Host):
		return fmt.Errorf("%q has address %s here and %s %s; list it once, or give each its own name",
			peer.Name, formatAddress(peer.Host, peer.Port), formatAddress(first.Host, first.Port), s.places[i])
	}
	return nil
}

// merge adds the hosts of a peer file. Such files repeat nodes and know less of
// them than the config file does, so an entry agrees with whatever it leaves out.
func (s *peerSet) merge(hosts []listedHost, path string, defaultPort uint16) error {
	for _, host := range hosts {
		peer, at := host.Peer, place{path, host.line}
		if i, listed := s.index.find(peer.Name); listed {
			first := &s.peers[i]
			if first.Group == "" && peer.Group != "" {
				first.Group, s.places[i] = peer.Group, at
			}
			peer.Group, peer.Host, peer.Port = cmp.Or(peer.Group, first.Group), first.Host, cmp.Or(peer.Port, first.Port)
		}
		peer.Port = cmp.Or(peer.Port, defaultPort)
		if err := s.add(peer, at); err != nil {
			return fmt.Errorf("%s:%d: peer %w", path, host.line, err)
		}
	}
	return nil
}
