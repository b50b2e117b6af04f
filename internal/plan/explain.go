package plan

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
)

// End is what is known of one end of a link.
type End struct {
	Node  string
	Rail  control.Rail
	Rails []control.Rail // all of its node's
	// Address is the one that the link uses. It is not valid if the ends have none of one family.
	Address netip.Addr
	// Path leads to the other end. It is nil if the host has not told.
	Path *control.Path
	// Holders are this host's interfaces that have the MAC address which the other end sends to.
	Holders []string
}

func (e End) String() string { return e.Node + " " + e.Rail.Name }

// roceHeaders is the least that RoCE v2 adds to a packet's payload: IPv4, UDP, BTH and ICRC.
const roceHeaders = 20 + 8 + 12 + 4

// Explain says what in the two hosts' own networks would fail a link, or is nil.
// pathMTU is that of the link's last connection, or 0.
func Explain(near, far End, pathMTU int) *api.HostFault {
	fault := explainAddresses(near, far)
	ofOneEnd := []func(own, other End) *api.HostFault{
		explainRoute, explainNeighbour,
		func(own, other End) *api.HostFault { return explainMTU(own, other, pathMTU) },
		explainSilence,
	}
	for _, explain := range ofOneEnd {
		if fault == nil && near.Path != nil {
			fault = explain(near, far)
		}
		if fault == nil && far.Path != nil {
			fault = reversed(explain(far, near))
		}
	}
	if fault != nil && near.Address.IsValid() {
		fault.From, fault.To = near.Address.String(), far.Address.String()
	}
	return fault
}

func newFault(cause api.Cause, side api.Side, format string, args ...any) *api.HostFault {
	const longest = 300 // some of the words are a peer's
	return &api.HostFault{Cause: cause, Side: side, Detail: fmt.Sprintf("%.*s", longest, fmt.Sprintf(format, args...))}
}

// reversed turns a fault that the responder found into one of the initiator's link.
func reversed(fault *api.HostFault) *api.HostFault {
	if fault == nil {
		return nil
	}
	switch fault.Side {
	case api.Initiator:
		fault.Side = api.Responder
	case api.Responder:
		fault.Side = api.Initiator
	}
	fault.Reached = "" // it names a port of the initiator
	return fault
}

func explainAddresses(near, far End) *api.HostFault {
	switch nearSubnet, farSubnet := infiniBandSubnet(near.Rail), infiniBandSubnet(far.Rail); {
	case differ(nearSubnet, farSubnet):
		return newFault(api.NoRoute, api.EitherSide, "%v is in the InfiniBand subnet %s, and %v in %s",
			near, nearSubnet, far, farSubnet)
	case near.Rail.LinkLayer != ethernet:
		return nil
	case !near.Address.IsValid():
		return newFault(api.AddressFamily, api.EitherSide, "%v has only %s, and %v only %s",
			near, near.addresses(), far, far.addresses())
	case near.Address == far.Address:
		first, second := min(near.String(), far.String()), max(near.String(), far.String())
		return newFault(api.DuplicateAddress, api.EitherSide, "%s and %s both have %v", first, second, near.Address)
	default:
		return nil
	}
}

func (e End) addresses() string {
	listed := fmt.Sprint(e.Rail.Addresses)
	return listed[1 : len(listed)-1]
}

func explainRoute(own, other End) *api.HostFault {
	switch {
	case !own.Path.NoRoute:
		return nil
	case other.Path != nil && other.Path.NoRoute:
		return newFault(api.NoRoute, api.EitherSide,
			"%v has %s and %v has %s, and neither host has a route to the other",
			own, own.addresses(), other, other.addresses())
	default:
		return newFault(api.NoRoute, api.Initiator, "%s has no route to %v from %v on %s",
			own.Node, other.Address, own.Address, own.Path.Interface)
	}
}

func explainNeighbour(own, other End) *api.HostFault {
	mac := own.Path.Neighbour
	if mac == "" || own.Path.Gateway.IsValid() || other.Path == nil || mac == other.Path.MAC {
		return nil
	}
	if own.Path.Static {
		return newFault(api.WrongNeighbour, api.Initiator,
			"%s has a permanent neighbour entry of %s for %v, and %v has %s",
			own.Node, mac, other.Address, other, other.Path.MAC)
	}
	if len(other.Holders) == 0 {
		return newFault(api.DuplicateAddress, api.Responder, "%s is told that %v is at %s, and %v has %s",
			own.Node, other.Address, mac, other, other.Path.MAC)
	}
	reached := control.Rail{Name: other.Holders[0]}
	if i := slices.IndexFunc(other.Rails, func(r control.Rail) bool {
		return slices.Contains(other.Holders, r.Interface)
	}); i >= 0 {
		reached = other.Rails[i]
	}
	if SharedSubnets(reached.Addresses, other.Rail.Addresses) > 0 {
		return newFault(api.WrongNeighbour, api.Responder, "%s's %s answers ARP for %v, which is on its %s",
			other.Node, reached.Name, other.Address, other.Rail.Name)
	}
	return Miscabled(own, other, reached.Name)
}

// Miscabled is the fault of a link whose near port reaches another of the peer's than the far one.
func Miscabled(near, far End, reached string) *api.HostFault {
	fault := newFault(api.Miscabled, api.EitherSide, "%v reaches %s's %s in place of its %s, which has %v",
		near, far.Node, reached, far.Rail.Name, far.Address)
	fault.Reached = fmt.Sprintf("%.64s", reached)
	return fault
}

func explainMTU(own, other End, pathMTU int) *api.HostFault {
	if pathMTU == 0 || own.Path.MTU >= pathMTU+roceHeaders {
		return nil
	}
	return newFault(api.SmallMTU, api.Initiator, "%s's path to %v on %s has an MTU of %d, and the link sends %d bytes",
		own.Node, other.Address, own.Path.Interface, own.Path.MTU, pathMTU+roceHeaders)
}

// explainSilence names no cause, since a dead cable or switch does the same.
func explainSilence(own, other End) *api.HostFault {
	switch {
	case !own.Path.Unanswered:
		return nil
	case own.Path.Gateway.IsValid():
		return newFault("", api.Initiator, "%s's gateway %v does not answer ARP or neighbour discovery on %s",
			own.Node, own.Path.Gateway, own.Path.Interface)
	default:
		return newFault("", api.EitherSide, "%v does not answer %s's ARP or neighbour discovery on %s",
			other.Address, own.Node, own.Path.Interface)
	}
}
