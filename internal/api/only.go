package api

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Only narrows a snapshot to the peers among nodes, and to the links to them.
// A node is a name, short or in full, or a peer's control address. The rails
// and problems stay, since they bear on every link. If nodes names nothing but
// the snapshot's own node, by name or by a rail's address or GID, all stays.
func Only(snapshot Status, nodes []string) Status {
	if !slices.ContainsFunc(nodes, func(node string) bool { return !isOwn(snapshot, node) }) {
		return snapshot
	}
	peers, links := []PeerStatus{}, []probe.LinkStatus{}
	kept := make(map[string]bool)
	for _, peer := range snapshot.Peers {
		host, _, err := net.SplitHostPort(peer.Address)
		if err != nil {
			host = peer.Address
		}
		if slices.ContainsFunc(nodes, func(node string) bool { return sameHost(node, peer.Name) || sameHost(node, host) }) {
			peers = append(peers, peer)
			kept[peer.Name] = true
		}
	}
	for _, link := range snapshot.Links {
		if kept[link.Dst] {
			links = append(links, link)
		}
	}
	snapshot.Peers, snapshot.Links = peers, links
	return snapshot
}

func isOwn(snapshot Status, node string) bool {
	return sameHost(node, snapshot.Node) || slices.ContainsFunc(snapshot.Rails, func(rail RailStatus) bool {
		return sameHost(node, rail.Address) || sameHost(node, rail.GID)
	})
}

// sameHost compares addresses by value, and takes a short name for its FQDN.
func sameHost(a, b string) bool {
	addrA, errA := netip.ParseAddr(a)
	addrB, errB := netip.ParseAddr(b)
	if errA == nil || errB == nil {
		return addrA.Unmap() == addrB.Unmap()
	}
	shortA, _, _ := strings.Cut(a, ".")
	shortB, _, _ := strings.Cut(b, ".")
	return a != "" && (strings.EqualFold(a, b) || strings.EqualFold(a, shortB) || strings.EqualFold(shortA, b))
}
