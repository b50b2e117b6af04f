package transport

import "net/netip"

// Settings say which port to open and how to use it. A transport ignores the
// fields that do not apply to it.
type Settings struct {
	Selector
	Provider string // of libfabric

	// ControlHost is the address that the control listener is bound to. It is
	// invalid if control listens on every address.
	ControlHost netip.Addr
	// CMPort is where verbs and tcp rails accept connections. With 0 they accept none.
	CMPort uint16

	// These are for verbs alone.
	GIDIndex *int   // nil: chosen by address
	PKey     uint16 // 0: the first partition that the port is a full member of
	MTU      int    // bytes; 0: the port's active MTU
	Connect  string // ConnectExchange or ConnectCM; with any other value the device decides
}

// The ways to connect a link.
const (
	ConnectExchange = "exchange" // the two addresses that travel over control are enough
	ConnectCM       = "cm"       // the initiator also sends a request to a listener
)

// Selector picks a local port. Every field that is set must match.
type Selector struct {
	Device    string
	Port      int // from 1
	Interface string
	Subnet    netip.Prefix
	PCI       string
}

// Allows reports whether a rail may use one of its interface's addresses. A
// link-local address does not cross a router, so Subnet must ask for it.
func (s Selector) Allows(address netip.Addr) bool {
	if s.Subnet.IsValid() {
		return s.Subnet.Contains(address)
	}
	return !address.IsLinkLocalUnicast()
}
