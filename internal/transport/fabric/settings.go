// Package fabric is a transport over libfabric, which it loads when a rail asks
// for it. It uses the provider's connected endpoints, one for each lane of a link,
// or else one reliable datagram endpoint for the whole rail.
//
// It needs the build tag fabric.
package fabric

import (
	"net/netip"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// Settings say which of libfabric's offers a rail takes.
type Settings struct {
	transport.Selector // Device is a domain or its adapter; Interface and Subnet are for IP
	Provider           string
	// ControlHost is where the control listener is bound; invalid for everywhere.
	ControlHost netip.Addr
}
