package plan

import (
	"cmp"
	"math/bits"
	"net/netip"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const ethernet, infiniBand = probe.Ethernet, probe.InfiniBand

// network is what the addresses of two ports say of whether they can reach each other.
type network int

const (
	otherSubnet    network = iota // of InfiniBand
	unknownNetwork                // a router may join them
	linkLocal                     // both have 169.254 addresses, which any network may have
	sameSubnet
	byName // the config names the local rail
)

// candidate is two ports that could pair.
type candidate struct {
	Pair
	near    *Rail
	far     *control.Rail
	network network
	// subnets counts those that they share, as over several VLANs.
	subnets int
	// kinship is above 0 if their names say that they belong together.
	kinship int
	// distance counts the bits in which their addresses differ. A rail's number is usually among them.
	distance int
}

func (c candidate) canBeTried() bool {
	return c.network != byName && c.network != otherSubnet && !c.near.Idle && c.far.Up
}

// candidatesOf returns the best first.
func candidatesOf(local []Rail, remote []control.Rail) (candidates []candidate) {
	remote = slices.DeleteFunc(slices.Clone(remote), func(r control.Rail) bool { return r.Spare })
	oneEach := len(local) == 1 && len(remote) == 1
	namesAgree := len(local) == len(remote) && !slices.ContainsFunc(local, func(near Rail) bool {
		_, listed := FindRail(remote, near.Name)
		return !listed
	})
	for i := range local {
		for j := range remote {
			near, far := &local[i], &remote[j]
			c := candidate{Pair: Pair{near.Name, far.Name}, near: near, far: far, network: byName}
			switch {
			case near.Transport != far.Transport:
			case !near.Discovered && (near.Name == far.Name || oneEach):
				candidates = append(candidates, c)
			case near.Discovered && !differ(near.Info.LinkLayer, far.LinkLayer):
				c.compare(namesAgree, oneEach)
				candidates = append(candidates, c)
			}
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(int(b.network-a.network), b.subnets-a.subnets, b.kinship-a.kinship, a.distance-b.distance,
			// Both nodes choose the same pairs, whichever of them is the near one.
			cmp.Compare(min(a.Near, a.Far), min(b.Near, b.Far)), cmp.Compare(max(a.Near, a.Far), max(b.Near, b.Far)),
			cmp.Compare(a.Near, b.Near))
	})
	return candidates
}

// differ is false if either is unknown.
func differ(a, b string) bool { return a != "" && b != "" && a != b }

func (c *candidate) compare(namesAgree, oneEach bool) {
	near, far := c.near.Describe(), *c.far
	c.network, c.distance = unknownNetwork, distance(near.Addresses, far.Addresses)
	c.subnets = SharedSubnets(near.Addresses, far.Addresses)
	switch nearSubnet, farSubnet := infiniBandSubnet(near), infiniBandSubnet(far); {
	case differ(nearSubnet, farSubnet):
		c.network = otherSubnet
	case farSubnet == nearSubnet && nearSubnet != "" && nearSubnet != defaultSubnet:
		c.network = sameSubnet
	case near.LinkLayer == infiniBand: // IPoIB is often on only some ports of a fabric
	case c.subnets > 0:
		c.network = sameSubnet
	case slices.ContainsFunc(near.Addresses, isLinkLocal) && slices.ContainsFunc(far.Addresses, isLinkLocal):
		c.network = linkLocal
	}
	if namesAgree && near.LinkLayer == infiniBand {
		c.subnets = 0
	}

	// An extra NIC shifts the devices' names, and leaves those of the interfaces.
	ofName, ofInterface := 1, 2
	if namesAgree {
		ofName, ofInterface = 2, 1
	}
	if c.Near == c.Far || oneEach {
		c.kinship += ofName
	}
	if near.Interface != "" && near.Interface == far.Interface {
		c.kinship += ofInterface
	}
}

// defaultSubnet is the prefix of every InfiniBand fabric that has not been given one.
const defaultSubnet = "fe80::/64"

// infiniBandSubnet is "" if the port's is unknown.
func infiniBandSubnet(rail control.Rail) string {
	if !rail.GID.IsValid() {
		return ""
	}
	return netip.PrefixFrom(rail.GID, 64).Masked().String()
}

func isLinkLocal(p netip.Prefix) bool { return p.Addr().IsLinkLocalUnicast() }

// SharedSubnets counts the addresses of one port that share a subnet with one of another's, by the masks of both.
// A link-local address says nothing of its network.
func SharedSubnets(near, far []netip.Prefix) (shared int) {
	for _, a := range near {
		inSubnet := func(b netip.Prefix) bool { return a.Contains(b.Addr()) && b.Contains(a.Addr()) }
		if !isLinkLocal(a) && slices.ContainsFunc(far, inSubnet) {
			shared++
		}
	}
	return shared
}

func (r *Remote) portsInSubnet(addresses []netip.Prefix) (ports int) {
	for _, rail := range r.Rails {
		if SharedSubnets(addresses, rail.Addresses) > 0 {
			ports++
		}
	}
	return ports
}

func distance(near, far []netip.Prefix) (differing int) {
	if len(near) == 0 || len(far) == 0 {
		return 128
	}
	a, b := near[0].Addr().As16(), far[0].Addr().As16()
	for i := range a {
		differing += bits.OnesCount8(a[i] ^ b[i])
	}
	return differing
}
