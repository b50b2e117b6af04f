// Package rc is the verbs transport: reliable-connected queue pairs on
// InfiniBand, RoCE and iWARP, connected by an exchange of addresses or by rdma_cm.
package rc

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"syscall"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/verbs"
)

// Driver opens endpoints. Those on one address share an rdma_cm listener.
type Driver struct {
	listeners transport.Shared[netip.AddrPort, *listener]
}

// ErrNoDevice means that the host has no RDMA at all.
var ErrNoDevice = errors.New("this host has no RDMA device")

// Devices names the host's RDMA devices, or says why there is none.
func Devices() ([]string, error) {
	const orTCP = `; to try the daemon without RDMA, set rails: [{name: tcp, transport: tcp}]`
	names, err := verbs.Devices()
	switch {
	case errors.Is(err, syscall.ENOSYS):
		return nil, fmt.Errorf("%w: the kernel's RDMA support is not loaded; load the NIC's driver and ib_uverbs%s", ErrNoDevice, orTCP)
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrNoDevice, err)
	case len(names) == 0:
		return nil, fmt.Errorf("%w: if `rdma link` shows one, install its provider (Debian: ibverbs-providers) and check /dev/infiniband; "+
			"if not, load the NIC's driver%s", ErrNoDevice, orTCP)
	}
	return names, nil
}

// Ports counts a device's ports.
func Ports(name string) (int, error) {
	device, err := openDevice(name)
	if err != nil {
		return 0, err
	}
	return device.Limits.Ports, device.Close()
}

func openDevice(name string) (*verbs.Device, error) {
	device, err := verbs.Open(name)
	if errors.Is(err, syscall.EACCES) || errors.Is(err, syscall.EPERM) {
		return nil, fmt.Errorf("%w; give this user read and write access to /dev/infiniband/uverbs*", err)
	}
	return device, err
}

// Open opens the first port that the settings select and that is usable.
func (d *Driver) Open(settings transport.Settings) (transport.Endpoint, error) {
	names, err := Devices()
	if err != nil {
		return nil, err
	}
	var unusable error
	var offers strings.Builder
	for _, name := range names {
		if settings.Device != "" && settings.Device != name {
			continue
		}
		endpoint, err := d.openOn(name, settings)
		if err == nil {
			return endpoint, nil
		}
		if other := (otherPort{}); errors.As(err, &other) {
			offers.WriteString("; " + other.offers)
		}
		if unusable == nil && !errors.Is(err, errNotSelected) {
			unusable = err
		}
	}
	if unusable == nil {
		unusable = fmt.Errorf("no port of %v matches the rail's device, port, interface, subnet and pci; compare them with `rdma link` and `ip address`%s", names, &offers)
	}
	return nil, unusable
}

func (d *Driver) openOn(name string, settings transport.Settings) (*endpoint, error) {
	device, err := openDevice(name)
	if err != nil {
		return nil, err
	}
	e := &endpoint{device: device, settings: settings}
	e.cleanup.Add(device.Close)
	if err = e.choosePort(); err == nil {
		err = e.open(&d.listeners)
	}
	if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}
