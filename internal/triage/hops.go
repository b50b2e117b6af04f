package triage

import (
	"net/netip"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
)

// tracedWay is one direction of a route, as numbers of a hopSet.
type tracedWay struct {
	route
	from int32 // the port that sends
	hops []int32
}

// hopSet finds which hops are of one switch. The switches that ports are plugged into are hops without an address.
type hopSet struct {
	hops      []api.Hop
	byAddress map[netip.Addr]int32
	named     map[config.SwitchPort]int32
	parent    []int32
}

func (h *hopSet) add(hop api.Hop) int32 {
	h.hops, h.parent = append(h.hops, hop), append(h.parent, int32(len(h.hops)))
	return int32(len(h.hops) - 1)
}

func (h *hopSet) switchNamed(far config.SwitchPort) int32 {
	far.Port = ""
	if _, known := h.named[far]; !known {
		h.named[far] = h.add(api.Hop{SwitchPort: far})
	}
	return h.named[far]
}

func (h *hopSet) hopAt(hop *api.Hop) int32 {
	number, known := h.byAddress[hop.Address]
	if !known {
		number = h.add(*hop)
		h.byAddress[hop.Address] = number
	}
	return number
}

func (h *hopSet) root(hop int32) int32 {
	for h.parent[hop] != hop {
		h.parent[hop] = h.parent[h.parent[hop]]
		hop = h.parent[hop]
	}
	return hop
}

func (h *hopSet) join(a, b int32) { h.parent[h.root(a)] = h.root(b) }

// partner is the hop at the other end of a hop's /31 or /30, which differ in the given low bits.
func (h *hopSet) partner(hop int32, bits byte) (int32, bool) {
	address := h.hops[hop].Address.As16()
	address[15] ^= bits
	other, seen := h.byAddress[netip.AddrFrom16(address).Unmap()]
	return other, seen && bits != 0
}

// joinPartners takes the links between switches to be subnets of two addresses, so that the partner of each
// hop belongs to the switch before. It returns their differing bits, or 0 if that contradicts the traces.
func (h *hopSet) joinPartners(traced []tracedWay) (bits byte) {
	const of31, of30 = 1, 3
	isEndOf30 := func(hop api.Hop) bool { return hop.Address.As16()[15]&3 == 1 || hop.Address.As16()[15]&3 == 2 }
	bits = of30
	for _, t := range traced {
		if slices.ContainsFunc(t.hops[1:], func(hop int32) bool { return !isEndOf30(h.hops[hop]) }) {
			bits = of31
			break
		}
	}
	partners := make([]int32, len(h.hops))
	for hop := range partners {
		partners[hop] = -1
		if other, seen := h.partner(int32(hop), bits); seen {
			partners[hop] = other
		}
	}
	before := slices.Clone(h.parent)
	for _, t := range traced {
		for i := 1; i < len(t.hops); i++ {
			if other := partners[t.hops[i]]; other >= 0 {
				h.join(other, t.hops[i-1])
			}
		}
	}
	if slices.ContainsFunc(traced, h.passesASwitchTwice) {
		h.parent = before
		return 0
	}
	return bits
}

func (h *hopSet) passesASwitchTwice(t tracedWay) bool {
	for i, hop := range t.hops {
		if slices.ContainsFunc(t.hops[:i], func(earlier int32) bool { return h.root(earlier) == h.root(hop) }) {
			return true
		}
	}
	return false
}

// joinByName joins the hops that a topology file gives to one switch, and that switch as LLDP names it.
func (h *hopSet) joinByName() {
	first, isShared := map[string]int32{}, map[string]bool{}
	for far, hop := range h.named {
		_, isShared[far.Switch] = first[far.Switch]
		first[far.Switch] = hop
	}
	for i, hop := range h.hops {
		if !hop.Address.IsValid() || hop.Switch == "" || isShared[hop.Switch] {
			continue
		}
		if _, known := first[hop.Switch]; !known {
			first[hop.Switch] = int32(i)
		}
		h.join(int32(i), first[hop.Switch])
	}
}

// joinGateways takes a port's first hop to be the switch that it is plugged into. Where the ports of several
// switches share that hop, as with an anycast gateway, each of those switches stands in for it.
func (h *hopSet) joinGateways(traced []tracedWay, plugged []int32) {
	const several = -2
	owners := map[int32]int32{}
	for _, t := range traced {
		if owner, known := owners[t.hops[0]]; plugged[t.from] == noSwitch {
			continue
		} else if !known {
			owners[t.hops[0]] = plugged[t.from]
		} else if owner != plugged[t.from] {
			owners[t.hops[0]] = several
		}
	}
	for _, t := range traced {
		switch owner, known := owners[t.hops[0]]; {
		case !known:
		case owner != several:
			h.join(t.hops[0], owner)
		case plugged[t.from] != noSwitch:
			t.hops[0] = plugged[t.from]
		}
	}
}

// endsOf returns the cable by which packets reach a hop, in that direction. Without bits, a hop's address is of no port.
func (h *hopSet) endsOf(before, hop, at int32, bits byte) [2]cableEnd {
	ends := [2]cableEnd{{at: before}, {at: at}}
	if bits == 0 {
		return ends
	}
	ends[1].address, ends[1].port = h.hops[hop].Address, h.hops[hop].Port
	if other, seen := h.partner(hop, bits); seen {
		ends[0].address, ends[0].port = h.hops[other].Address, h.hops[other].Port
	}
	return ends
}
