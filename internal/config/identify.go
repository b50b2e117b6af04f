package config

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
)

// maxLookups keeps a fleet that starts together from asking DNS about every pair of its nodes.
const maxLookups = 256

// Identify returns the peer that this node is, under the name that the peer list
// gives it. A node that is not listed gets no group, and the listen address.
//
// local is this host's addresses. resolve looks up a name and may be nil. It is
// called only when no name or literal address matches, but then for up to
// maxLookups peers in turn, so the caller bounds its time.
func (c *Config) Identify(hostname string, local []netip.Addr, resolve func(host string) []netip.Addr) Peer {
	name := cmp.Or(c.Node, hostname)
	findPeer := c.PeerFinder()
	if i, listed := findPeer(name); listed {
		return c.Peers[i]
	}
	if c.Node == "" {
		if peer, found := c.peerAt(hostname, local, resolve); found {
			return peer
		}
		// The short name must not be mistaken for a peer in another domain.
		if _, taken := findPeer(shortName(hostname)); !taken {
			name = shortName(hostname)
		}
	}
	return Peer{Name: name, Host: c.Control.Host, Port: c.Control.Port}
}

// Reidentify returns the peer that a running node is in c. It was self in the config before,
// and identify calls [Config.Identify] on c. A node that drops out of the list keeps its name.
func (c *Config) Reidentify(before *Config, self Peer, identify func() Peer) Peer {
	if c.Node != "" || before.Node != "" {
		return identify()
	}
	findPeer := c.PeerFinder()
	i, nameListed := findPeer(self.Name)
	if nameListed && c.Peers[i].Host == self.Host && c.Peers[i].Port == self.Port {
		return c.Peers[i] // DNS, which may be down by now, is not asked again
	}
	found := identify()
	if _, listed := findPeer(found.Name); listed || nameListed {
		return found
	}
	self.Group = ""
	return self
}

// peerAt finds the peer whose address leads to this daemon. A peer on another
// port is another daemon, even on this host.
func (c *Config) peerAt(hostname string, local []netip.Addr, resolve func(string) []netip.Addr) (Peer, bool) {
	if c.Control.Host != "" {
		hostname, local = c.Control.Host, nil
		if addr, isIP := parseIP(hostname); isIP {
			local = []netip.Addr{addr}
		}
	}
	isLocal := func(addr netip.Addr) bool {
		return slices.ContainsFunc(local, func(own netip.Addr) bool {
			return own.Unmap().WithZone("") == addr.Unmap().WithZone("")
		})
	}
	for _, peer := range c.Peers {
		addr, isIP := parseIP(peer.Host)
		if peer.Port == c.Control.Port && (isIP && isLocal(addr) || foldName(peer.Host) == foldName(hostname)) {
			return peer, true
		}
	}
	if resolve == nil {
		return Peer{}, false
	}
	if c.Control.Host != "" && local == nil {
		local = resolve(c.Control.Host)
	}
	lookups := 0
	for _, peer := range likeliestFirst(c.Peers, hostname) {
		switch addr, isIP := parseIP(peer.Host); {
		case peer.Port != c.Control.Port:
		case isIP && isLocal(addr):
			return peer, true
		case !isIP && lookups < maxLookups:
			lookups++
			if slices.ContainsFunc(resolve(peer.Host), isLocal) {
				return peer, true
			}
		}
	}
	return Peer{}, false
}

// likeliestFirst orders peers by how many numbers their names share with hostname,
// then by whether they contain it: node17 is more likely gpu017-mgmt
// than gpu018-mgmt.
func likeliestFirst(peers []Peer, hostname string) []Peer {
	own := plainName(hostname)
	ownNumbers := numbersIn(own)
	likeness := make(map[string]int, len(peers))
	for _, peer := range peers {
		name := plainName(peer.Host)
		score := 0
		for i, number := range numbersIn(name) {
			if i < len(ownNumbers) && number == ownNumbers[i] {
				score += 2
			}
		}
		if strings.Contains(name, own) {
			score++
		}
		likeness[peer.Host] = score
	}
	byLikeness := func(a, b Peer) int { return likeness[b.Host] - likeness[a.Host] }
	return slices.SortedStableFunc(slices.Values(peers), byLikeness)
}

// numbersIn returns the runs of digits in a name, without leading zeros.
func numbersIn(name string) []string {
	numbers := strings.FieldsFunc(name, func(r rune) bool { return r < '0' || r > '9' })
	for i := range numbers {
		numbers[i] = strings.TrimLeft(numbers[i], "0")
	}
	return numbers
}
