package mesh

import (
	"net/netip"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// maxOtherGIDs keeps reports small on a port with a GID for each container.
const maxOtherGIDs = 16

// describeAddresses gives a rail's report all that tools call its port, and which addresses its links use.
func (r *proberRail) describeAddresses(rail *api.Rail) {
	rail.LID = r.Info.LID
	own := func(gid netip.Addr) bool {
		return slices.ContainsFunc(r.Info.Addresses, func(p netip.Prefix) bool { return p.Addr() == gid.Unmap() })
	}
	for _, gid := range r.Info.GIDs {
		text := gid.String()
		isNew := !own(gid) && text != r.Info.GID && !slices.Contains(rail.OtherGIDs, text)
		if isNew && len(rail.OtherGIDs) < maxOtherGIDs {
			rail.OtherGIDs = append(rail.OtherGIDs, text)
		}
	}
	addresses := rail.RoutableAddresses()
	if len(addresses) < 2 {
		return
	}
	rail.Probed = slices.DeleteFunc(addresses, func(text string) bool {
		address, _ := netip.ParseAddr(text)
		// InfiniBand reaches a port by its LID, and a GID that is no IP address stands for the whole port.
		wholePort := r.Info.LinkLayer == probe.InfiniBand || !own(address)
		return !wholePort && !slices.ContainsFunc(r.links, func(l *link) bool { return l.source == address })
	})
}

// aliasesOf returns those of the host's names that its report does not have yet.
func (p *prober) aliasesOf(report *api.Report) []string {
	return slices.DeleteFunc(slices.Clone(p.host.Names()), func(name string) bool {
		onRail := func(r api.Rail) bool { return slices.Contains(r.Addresses, name) }
		return name == p.name || slices.ContainsFunc(report.Rails, onRail)
	})
}

// AddressesOf returns the addresses that a peer's control host last resolved to. For this node it returns
// those at which its peers reach it, since a host's own name often resolves to a loopback address.
func (m *Mesh) AddressesOf(peer config.Peer) (addresses []netip.Addr) {
	if !config.SameNode(peer.Name, m.name) {
		return m.directory.known(peer.Host)
	}
	for _, session := range m.responder.sessions() {
		addresses = append(addresses, session.Local().Addr())
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses)
}
