// Package host is what this machine knows of itself: its ports, and the traffic on them.
package host

import (
	"context"
	"fmt"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// New returns the ports of a node that listens as configured. Its Address is
// the one that control listens on, if that is a single one.
func New(ctx context.Context, listen config.Control) (*probe.Host, error) {
	host := &probe.Host{ListenPort: listen.CMPort}
	if listen.Host != "" {
		addresses, err := control.Resolve(ctx, listen.Host)
		if err != nil {
			return nil, fmt.Errorf("control.listen: %w", err)
		}
		host.Address = addresses[0]
	}
	return host, nil
}

// Discover returns a rail for every RDMA port, named after its device. If there
// is none, or a device cannot be opened, the error says what to do.
func Discover(host *probe.Host) ([]config.Rail, error) {
	ports, problem := host.Discover()
	var rails []config.Rail
	for _, port := range ports {
		name := port.Device
		if port.Port > 1 {
			name = fmt.Sprintf("%s_%d", port.Device, port.Port)
		}
		rails = append(rails, config.Rail{Name: name, PortConfig: port})
	}
	return rails, problem
}
