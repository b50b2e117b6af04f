package config

import (
	"net/netip"
	"slices"
)

// Identify returns the peer that this node is, under the name that the peer list
// gives it. A node that is not listed has no group, and its listen address.
//
// local is this host's addresses. resolve looks up a name and may be nil. It is
// called only when no name or literal address matches, but then for every named
// peer in turn, so the caller bounds its time.
func (c *Config) Identify(hostname string, local []netip.Addr, resolve func(host string) []netip.Addr) Peer {
	name := c.Node
	if name == "" {
		name = hostname
	}
	if i, listed := c.peerNamed(name); listed {
		return c.Peers[i]
	}
	if c.Node == "" {
		if peer, found := c.peerAt(hostname, local, resolve); found {
			return peer
		}
		// The short name must not pass for a peer in another domain.
		if _, taken := c.peerNamed(shortName(hostname)); !taken {
			name = shortName(hostname)
		}
	}
	return Peer{Name: name, Host: c.Control.Host, Port: c.Control.Port}
}

// peerNamed finds the index of the one peer that name can mean.
func (c *Config) peerNamed(name string) (index int, found bool) {
	matches := 0
	for i, peer := range c.Peers {
		if SameNode(peer.Name, name) {
			index = i
			matches++
		}
	}
	return index, matches == 1
}

// peerAt finds the peer whose address leads to this daemon. One on another port
// is another daemon, even on this host.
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
	for _, peer := range c.Peers {
		if peer.Port != c.Control.Port {
			continue
		}
		if addr, isIP := parseIP(peer.Host); isIP && isLocal(addr) || !isIP && slices.ContainsFunc(resolve(peer.Host), isLocal) {
			return peer, true
		}
	}
	return Peer{}, false
}
