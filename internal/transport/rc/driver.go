// Package rc is the verbs transport: reliable-connected queue pairs on
// InfiniBand, RoCE and iWARP, connected by an exchange of addresses or by rdma_cm.
package rc

import (
	"errors"
	"fmt"
	"net/netip"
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
		return nil, fmt.Errorf("%w: the kernel's RDMA support is not loaded; "+
			"load the NIC's driver and ib_uverbs%s", ErrNoDevice, orTCP)
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrNoDevice, err)
	case len(names) == 0:
		return nil, fmt.Errorf("%w: if `rdma link` shows one, install its provider (Debian: ibverbs-providers) "+
			"and check /dev/infiniband; if not, load the NIC's driver%s", ErrNoDevice, orTCP)
	}
	return names, nil
}

// CheckOpen says why a device cannot be opened, if it cannot.
func CheckOpen(name string) error {
	device, err := openDevice(name)
	if err != nil {
		return err
	}
	return device.Close()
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
	e, err := choose(settings, func(e *endpoint) error { return e.open(&d.listeners) })
	if err != nil {
		return nil, err
	}
	return e, nil
}

// Candidate is a port that a rail selects, and what Open would make of it.
type Candidate struct {
	Device     string
	IWARP      bool
	Port       verbs.Port
	Interfaces []transport.Interface // those that sit on the port
	// Unusable is why Open would fail on the port. The fields below are set only if it is nil.
	Unusable error
	Info     transport.Info
	PKey     uint16 // InfiniBand only
}

// Inspect returns the port that Open would choose, or else the one that it
// would complain of. It locks no memory and listens nowhere. The error is
// Open's, for settings that lead to no port at all.
func Inspect(settings transport.Settings) (Candidate, error) {
	e, err := choose(settings, (*endpoint).Close)
	if e == nil {
		return Candidate{}, err
	}
	facts := e.facts
	found := Candidate{
		Device: facts.device, IWARP: facts.iwarp, Port: facts.port, Interfaces: facts.interfaces, Unusable: err,
	}
	if err == nil {
		found.Info = e.Info()
		found.PKey = e.attached.pkey
	}
	return found, nil
}

// choose returns the first usable port that the settings select and that use
// succeeds on. With an error it returns the first selected port, closed, or nil
// if none was selected.
func choose(settings transport.Settings, use func(*endpoint) error) (*endpoint, error) {
	names, err := Devices()
	if err != nil {
		return nil, err
	}
	var first *endpoint
	var firstErr error
	var offers string
	for _, name := range names {
		if settings.Device != "" && settings.Device != name {
			continue
		}
		e := &endpoint{settings: settings, facts: portFacts{device: name}}
		err := e.findPort(name)
		if err == nil {
			err = use(e)
		}
		if err == nil {
			return e, nil
		}
		err = errors.Join(err, e.Close())
		if other, ok := errors.AsType[otherPort](err); ok {
			offers += "; " + other.offers
		}
		if first == nil && !errors.Is(err, errNotSelected) {
			first, firstErr = e, err
		}
	}
	if first == nil {
		return nil, fmt.Errorf("no port of %v matches the rail's device, port, interface, subnet and pci; "+
			"compare them with `rdma link` and `ip address`%s", names, offers)
	}
	return first, firstErr
}
