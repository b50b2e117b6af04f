// Package rails turns the rails of a config into open ports, and pairs them
// with a peer's.
package rails

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/fabric"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/psm2"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/rc"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/tcp"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Host is this machine's ports, through every transport.
type Host struct {
	// Source is the address that control listens on, if that is a single one.
	Source netip.Addr
	// CMPort is where rails accept connections; 0 for a process that only initiates.
	CMPort uint16

	verbs rc.Driver
	tcp   tcp.Driver
	ports map[string]int // by device, so that each is opened for counting once
}

// NewHost returns the host of a node that listens as configured.
func NewHost(ctx context.Context, listen config.Control) (*Host, error) {
	host := &Host{CMPort: listen.CMPort}
	if listen.Host != "" {
		addresses, err := control.Resolve(ctx, listen.Host)
		if err != nil {
			return nil, fmt.Errorf("control.listen: %w", err)
		}
		host.Source = addresses[0]
	}
	return host, nil
}

// Discover returns a rail for every RDMA port. If there is none, or a device
// cannot be opened, the error says what to do. One goroutine may call it at a time.
func (h *Host) Discover() ([]config.Rail, error) {
	devices, problem := rc.Devices()
	slices.Sort(devices)
	var found []config.Rail
	counted := map[string]int{}
	for _, device := range devices {
		ports, known := h.ports[device]
		if !known {
			var err error
			if ports, err = rc.Ports(device); err != nil {
				problem = err
				continue
			}
		}
		counted[device] = ports
		for port := 1; port <= ports; port++ {
			name := device
			if port > 1 {
				name = fmt.Sprintf("%s_%d", device, port)
			}
			found = append(found, config.Rail{Name: name, PortConfig: probe.PortConfig{Transport: probe.TransportVerbs, Device: device, Port: port, Connect: probe.ConnectAuto}})
		}
	}
	h.ports = counted
	return found, problem
}

// Open opens a rail over the transport that it names, and no other.
func (h *Host) Open(rail config.Rail) (transport.Endpoint, error) {
	switch rail.Transport {
	case probe.TransportTCP:
		return h.tcp.Open(h.settings(rail))
	case probe.TransportFabric:
		return fabric.Open(h.settings(rail))
	case probe.TransportPSM2:
		return psm2.Open(h.settings(rail))
	default:
		return h.verbs.Open(h.settings(rail))
	}
}

func (h *Host) settings(rail config.Rail) transport.Settings {
	return transport.Settings{
		Selector: transport.Selector{
			Device: rail.Device, Port: rail.Port, Interface: rail.Interface, Subnet: rail.Subnet, PCI: rail.PCI,
		},
		Provider: rail.Provider, ControlHost: h.Source, CMPort: h.CMPort,
		GIDIndex: rail.GIDIndex, PKey: rail.PKey, MTU: rail.MTU, Connect: rail.Connect,
	}
}

// SpecOn returns a probe's settings on a rail that has ops, or whose ops are
// not yet known (0). The built-in probes become sends where they have to.
func SpecOn(p config.Probe, rail config.Rail, ops transport.Ops) probe.Spec {
	spec := p.SpecOn(rail)
	if p.BuiltIn && spec.Kind != probe.CM && ops == transport.Send {
		spec.Op, spec.RxDepth = probe.Send, probe.Defaults(spec.Kind, probe.Send).RxDepth
	}
	return spec
}
