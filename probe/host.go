package probe

import (
	"fmt"
	"net/netip"
	"os"
	"sync"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/fabric"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/psm2"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/rc"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/tcp"
)

// Host finds and opens this machine's ports. The zero Host is ready to use.
// Ports of one Host that have the same address share a listener.
type Host struct {
	// Address is for the tcp and fabric ports whose config selects no interface.
	// If it is not valid, they use every address.
	Address netip.Addr
	// ListenPort is where ports accept rdma_cm and tcp connections. With 0, they
	// can accept only verbs links that connect by exchange.
	ListenPort uint16

	verbs rc.Driver
	tcp   tcp.Driver

	mu       sync.Mutex
	surveyor rc.Surveyor
	openable map[string]bool // by device, so that Discover opens each device once
}

// Discover returns a config for every RDMA port that leads to other hosts, whether
// it is up or not. It leaves out representors, NVSwitch management ports, and
// virtual functions whose physical function serves instead. An EFA port gets the
// fabric transport.
//
// If there is no port, or a device cannot be opened, the error says what to do.
// The ports of the other devices are returned with it.
func (h *Host) Discover() ([]PortConfig, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	names, problem := rc.Devices()
	var found []PortConfig
	openable := map[string]bool{}
	for _, device := range h.surveyor.Survey(os.DirFS("/sys"), names) {
		if device.Role == rc.RoleVerbs && !h.openable[device.Name] {
			if err := rc.CheckOpen(device.Name); err != nil {
				problem = err
				continue
			}
		}
		openable[device.Name] = true
		found = append(found, portsOf(device)...)
	}
	h.openable = openable
	if len(found) == 0 && problem == nil {
		problem = fmt.Errorf("the RDMA devices %v only manage NVSwitches; load the driver of the host's NIC", names)
	}
	return found, problem
}

func portsOf(device rc.Device) (ports []PortConfig) {
	if device.Role == rc.RoleEFA {
		return []PortConfig{{Transport: TransportFabric, Provider: "efa", Device: device.Name}}
	}
	for _, port := range device.Ports {
		config := PortConfig{Transport: TransportVerbs, Device: device.Name, Port: port, Connect: ConnectAuto}
		ports = append(ports, config)
	}
	return ports
}

// Open opens the first usable port that the config selects. It never falls back
// to another transport. The caller closes the port.
func (h *Host) Open(config PortConfig) (*Port, error) {
	endpoint, err := h.openEndpoint(config)
	if err != nil {
		return nil, err
	}
	return newPort(endpoint)
}

func (h *Host) openEndpoint(c PortConfig) (transport.Endpoint, error) {
	selector := transport.Selector{Device: c.Device, Port: c.Port, Interface: c.Interface, Subnet: c.Subnet, PCI: c.PCI}
	settings := transport.Settings{
		Selector: selector, Provider: c.Provider, GIDIndex: c.GIDIndex, PKey: c.PKey, MTU: c.MTU, Connect: c.Connect,
		ControlHost: h.Address, CMPort: h.ListenPort,
	}
	switch c.Transport {
	case TransportVerbs, "":
		return h.verbs.Open(settings)
	case TransportTCP:
		return h.tcp.Open(settings)
	case TransportFabric:
		return fabric.Open(settings)
	case TransportPSM2:
		return psm2.Open(settings)
	default:
		return transport.OpenRegistered(c.Transport)
	}
}

// LockedMemory returns upper bounds on the bytes that a port holds against
// RLIMIT_MEMLOCK, for buffers and for queues, while it initiates and serves so
// many links of each spec. It opens no device. For EFA it is an estimate. TCP locks
// nothing, and what other providers and PSM2 lock is up to them.
func LockedMemory(port PortConfig, initiated, served map[Spec]int) (buffers, queues int64) {
	conns := map[transport.Spec]int{}
	for spec, count := range initiated {
		conns[spec.connection(initiator, transport.Route{}, transport.Info{})] += count
	}
	for spec, count := range served {
		conns[spec.connection(responder, transport.Route{}, transport.Info{})] += count
	}
	switch port.Transport {
	case TransportVerbs, "":
		return rc.Footprint(conns)
	case TransportFabric:
		return fabric.Footprint(port.Provider, conns)
	default:
		return 0, 0
	}
}
