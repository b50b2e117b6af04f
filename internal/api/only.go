package api

import (
	"net"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Only narrows a status to the peers among nodes, and to the links to them.
// A node is a name, short or in full, or a peer's control address. The rails
// and problems stay, since they bear on every link. If nodes names nothing but
// the status's own node, by name or by a rail's address or GID, all stays.
func Only(status Status, nodes []string) Status {
	if !slices.ContainsFunc(nodes, func(node string) bool { return !isOwn(status, node) }) {
		return status
	}
	peers := []PeerStatus{}
	kept := make(map[string]bool)
	for _, peer := range status.Peers {
		host, _, err := net.SplitHostPort(peer.Address)
		if err != nil {
			host = peer.Address
		}
		isPeer := func(node string) bool { return sameHost(node, peer.Name) || sameHost(node, host) }
		if slices.ContainsFunc(nodes, isPeer) {
			peers = append(peers, peer)
			kept[peer.Name] = true
		}
	}
	status.Peers = peers
	status.Links = where(status.Links, func(l probe.LinkStatus) bool { return kept[l.Dst] })
	return status
}

func isOwn(status Status, node string) bool {
	return sameHost(node, status.Node) || slices.ContainsFunc(status.Rails, func(rail RailStatus) bool {
		return sameHost(node, rail.Address) || sameHost(node, rail.GID)
	})
}

// sameHost compares addresses by value, and takes a short name for its FQDN.
func sameHost(a, b string) bool {
	a, b = canonical(a), canonical(b)
	return a != "" && (a == b || a == shortName(b) || shortName(a) == b)
}
