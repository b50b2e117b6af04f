package rails

import (
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/rc"
)

// Inspect says what Open would make of a verbs rail, and holds nothing.
func (h *Host) Inspect(rail config.Rail) (rc.Candidate, error) {
	selector := transport.Selector{Device: rail.Device, Port: rail.Port, Interface: rail.Interface, Subnet: rail.Subnet, PCI: rail.PCI}
	return rc.Inspect(rc.Settings{Selector: selector, GIDIndex: rail.GIDIndex, PKey: rail.PKey, MTU: rail.MTU, Connect: rail.Connect})
}
