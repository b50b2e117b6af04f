package config

import (
	"cmp"
	"fmt"

	"gopkg.in/yaml.v3"

	"github.com/rdmaprobed/rdmaprobed/internal/text/hostlist"
)

const (
	maxPeers = hostlist.MaxHosts
	// maxHostsInFile bounds the work of all host lists together, repeats included.
	maxHostsInFile = 16 * maxPeers

	peersRemedy = `list the nodes to probe, as in peers: ["node[1-3]"]`
)

// hosts expands a host list. It returns nil after a problem.
func (r *reader) hosts(e entry) []string {
	text, ok := r.text(e)
	if !ok {
		return nil
	}
	if e.value.Tag == "!!bool" {
		r.addf(e.value.Line, "%s has %.80q where a host belongs; name a host, in quotes if that is its name",
			e.key, text)
		return nil
	}
	return r.expand(text, e.value.Line)
}

func (r *reader) expand(list string, line int) []string {
	if r.hostsExpanded > maxHostsInFile {
		return nil
	}
	hosts, err := hostlist.Expand(list)
	if err != nil {
		r.addf(line, "%v", err)
	}
	r.hostsExpanded += len(hosts)
	if r.hostsExpanded > maxHostsInFile {
		r.addf(line, "the host lists stand for more than %d names in all; check their ranges", maxHostsInFile)
		return nil
	}
	return hosts
}

// peers reads the peers of a config whose control port and peer files are known.
func (r *reader) peers(e entry, c *Config) []Peer {
	var set peerSet
	before := len(r.problems)
	items := r.list(e)
	if len(items) == 0 && len(c.PeerFiles) == 0 && len(r.problems) == before {
		r.addf(e.line, "there are no peers; %s", peersRemedy)
	}
	for _, item := range items {
		names, addresses, group := r.peerEntry(item)
		place := fmt.Sprintf("on line %d", item.line)
		for i, address := range addresses {
			name := ""
			if names != nil {
				name = names[i]
			}
			peer, err := newPeer(name, address, group, c.Control.Port)
			if err == nil {
				err = set.add(peer, place)
			}
			if !r.check(item.line, "peer", err) {
				break // The rest of the list would only repeat the problem.
			}
		}
	}
	return set.peers
}

// peerEntry returns a name for each address, or no names if the addresses give them.
func (r *reader) peerEntry(item entry) (names, addresses []string, group string) {
	if item.value.Kind != yaml.MappingNode {
		return nil, r.hosts(item), ""
	}
	before := len(r.problems)
	m := r.mapping(item, "name", "address", "group")
	r.fill(m, bind("group", &group, nameBy(parseName)))
	name, address := m.get("name"), m.get("address")
	switch {
	case name.value != nil && address.value != nil:
		names, addresses = r.hosts(name), r.hosts(address)
		if len(names) == len(addresses) {
			return names, addresses, group
		}
		if names != nil && addresses != nil {
			r.addf(item.line, "name stands for %d peers and address for %d; give one address for each name",
				len(names), len(addresses))
		}
	case name.value != nil:
		return nil, r.hosts(name), group
	case address.value != nil:
		return nil, r.hosts(address), group
	case len(r.problems) == before:
		r.addf(item.line, "the peer has no name; add one, as in name: gpu001")
	}
	return nil, nil, ""
}

func newPeer(name, address, group string, defaultPort uint16) (Peer, error) {
	host, port, err := parseAddress(address)
	if err != nil {
		return Peer{}, err
	}
	if host == "" {
		return Peer{}, notAnAddress(address)
	}
	name, err = parseNodeName(cmp.Or(name, host))
	if err != nil {
		return Peer{}, fmt.Errorf("name %w", err)
	}
	return Peer{Name: name, Group: group, Host: host, Port: cmp.Or(port, defaultPort)}, nil
}

// peerSet holds each node once, under the name that it was first given.
type peerSet struct {
	peers  []Peer
	places []string // where each peer was given its group, as in "on line 3"
	index  nodeIndex
}

func (s *peerSet) add(peer Peer, place string) error {
	i, listed := s.index.find(peer.Name)
	if !listed {
		if len(s.peers) == maxPeers {
			return fmt.Errorf("%q is one more than the limit of %d peers; check the ranges", peer.Name, maxPeers)
		}
		i = len(s.peers)
		s.peers = append(s.peers, peer)
		s.places = append(s.places, place)
	}
	s.index.add(peer.Name, i)
	switch first := s.peers[i]; {
	case s.index.ambiguous(peer.Name):
		return fmt.Errorf("%q is listed both alone and in several domains; write each in full", shortName(peer.Name))
	case first.Group != peer.Group:
		return fmt.Errorf("%q has group %q here and %q %s; list it once",
			peer.Name, peer.Group, first.Group, s.places[i])
	case first.Port != peer.Port || !SameNode(first.Host, peer.Host):
		return fmt.Errorf("%q has address %s here and %s %s; list it once, or give each its own name",
			peer.Name, formatAddress(peer.Host, peer.Port), formatAddress(first.Host, first.Port), s.places[i])
	}
	return nil
}

// merge adds the hosts of a peer file. Such files repeat nodes and may omit their
// group or port, so what an entry omits is taken from the earlier one.
func (s *peerSet) merge(hosts []listedHost, path string, defaultPort uint16) error {
	for _, host := range hosts {
		peer := host.Peer
		place := fmt.Sprintf("at %s:%d", path, host.line)
		if i, listed := s.index.find(peer.Name); listed {
			first := &s.peers[i]
			if first.Group == "" && peer.Group != "" {
				first.Group = peer.Group
				s.places[i] = place
			}
			peer.Host = first.Host
			peer.Group = cmp.Or(peer.Group, first.Group)
			peer.Port = cmp.Or(peer.Port, first.Port)
		}
		peer.Port = cmp.Or(peer.Port, defaultPort)
		if err := s.add(peer, place); err != nil {
			return fmt.Errorf("%s:%d: peer %w", path, host.line, err)
		}
	}
	return nil
}
