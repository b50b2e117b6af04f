package api

import (
	"net/netip"
	"slices"
)

// Probes reports whether the rail's links use one of its addresses.
// A link-local GID is what tools print for a port as a whole, so it always counts.
func (r *Rail) Probes(address string) bool {
	probed := r.Probed
	if probed == nil {
		probed = r.Addresses[:min(1, len(r.Addresses))]
	}
	address = canonical(address)
	return isLinkLocalGID(address) || slices.ContainsFunc(probed, func(p string) bool { return canonical(p) == address })
}

// RoutableAddresses returns the rail's addresses and GIDs that are not link-local GIDs, each once.
func (r *Rail) RoutableAddresses() (addresses []string) {
	for _, address := range r.Addresses {
		address = canonical(address)
		if !isLinkLocalGID(address) && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// UnprobedAddresses returns the addresses that the rail says its links do not use.
func (r *Rail) UnprobedAddresses() []string {
	if r.Probed == nil {
		return nil
	}
	return slices.DeleteFunc(r.RoutableAddresses(), r.Probes)
}

func isLinkLocalGID(text string) bool {
	address, _ := netip.ParseAddr(text)
	return address.Is6() && address.IsLinkLocalUnicast()
}
