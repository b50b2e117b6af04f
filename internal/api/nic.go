package api

import (
	"fmt"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
)

// NIC is the hardware under a rail. What the host does not tell is empty.
type NIC struct {
	MAC string `json:"mac,omitempty"`
	PCI string `json:"pci,omitempty"`
	// PCIe is the device's link now, and BestPCIe the best that the device supports.
	PCIe     PCIe `json:"pcie,omitzero"`
	BestPCIe PCIe `json:"best_pcie,omitzero"`
	// Cables has one for each member of a bond. Each is the last that was known, since a dead switch sends no LLDP.
	Cables []Cable `json:"cables,omitempty"`
}

// Cable leads from one of the host's interfaces to a switch.
type Cable struct {
	Interface string `json:"interface,omitempty"`
	config.SwitchPort
}

// PCIe is the width and speed of a PCIe link.
type PCIe struct {
	Lanes     int     `json:"lanes"`
	Transfers float64 `json:"transfers"` // GT/s on each lane
}

// BytesPerSecond counts no overhead, so the link carries less.
func (p PCIe) BytesPerSecond() float64 { return float64(p.Lanes) * p.Transfers * 1e9 / 8 }

func (p PCIe) String() string { return fmt.Sprintf("x%d at %g GT/s", p.Lanes, p.Transfers) }
