//go:build fabric

package fabric

// #include "ofi.h"
import "C"

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sync/errgroup"

	"github.com/rdmaprobed/rdmaprobed/internal/sys/pollfd"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// maxListeners is for a rail that takes whichever address control uses.
const maxListeners = 16

// connectedRail gives each lane an endpoint of its own, and serves their events.
type connectedRail struct {
	*rail
	gate    *pollfd.Gate
	tickets transport.Tickets[*endpointSet]

	// mu is held from reading an event to finding its endpoint, and to close one,
	// so that no event is taken for that of a later endpoint at the same address.
	mu      sync.Mutex
	dialing map[*C.struct_fid]func(error) // each is called with the outcome of its connect
	// ports has the listeners, which last as long as the rail: the tcp provider
	// would go on using one for the connections that it had accepted.
	ports map[netip.Addr]uint16
}

func openConnected(r *rail) (transport.Endpoint, error) {
	if err := r.openEvents(C.FI_WAIT_FD); err != nil {
		return nil, err
	}
	descriptor, err := descriptorOf(&r.events.fid)
	if err != nil {
		return nil, err
	}
	gate, err := pollfd.NewGate(descriptor, "event queue")
	if err != nil {
		return nil, err
	}
	r.cleanup.Add(gate.Close)
	return &connectedRail{
		rail: r, gate: gate,
		dialing: map[*C.struct_fid]func(error){},
		ports:   map[netip.Addr]uint16{},
	}, nil
}

func (c *connectedRail) Watch(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.Maintain(ctx, c.recheck) })
	group.Go(func() error { return c.serve(ctx) })
	return group.Wait()
}

func (c *connectedRail) serve(ctx context.Context) error {
	defer context.AfterFunc(ctx, c.gate.Interrupt)()
	queue := &c.events.fid
	for ctx.Err() == nil {
		var event C.struct_ofi_event
		result := c.next(&event)
		switch {
		case event.request != nil:
			c.answer(&event)
		case result != -C.FI_EAGAIN && result != 0:
			return check("fi_eq_read", result)
		case result != 0 && C.fi_trywait(c.fabric, &queue, 1) == 0:
			if err := c.gate.Wait(time.Time{}); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// next reads an event, and deals with it unless it is a request.
func (c *connectedRail) next(event *C.struct_ofi_event) C.int {
	c.mu.Lock()
	defer c.mu.Unlock()
	result := C.ofi_next_event(c.events, event)
	if report := c.dialing[event.fid]; report != nil {
		delete(c.dialing, event.fid)
		if event.error == 0 && event._type != C.FI_CONNECTED {
			event.error = C.FI_ECONNRESET
		}
		report(check("fi_connect", -event.error))
	}
	return result
}

// answer accepts a request that presents a ticket. The initiator sees any failure as a refusal.
func (c *connectedRail) answer(event *C.struct_ofi_event) {
	defer C.ofi_freeinfo(event.request)
	l, lane, expected := c.tickets.Redeem(C.GoBytes(unsafe.Pointer(&event.data[0]), C.int(event.length)))
	// Once an endpoint has taken the request, older versions have freed it.
	if !expected || errors.Is(l.accept(lane, event.request), errNoEndpoint) {
		C.fi_reject((*C.struct_fid_pep)(unsafe.Pointer(event.fid)), event.request.handle, nil, 0)
	}
}

// listen returns the port at which requests to a local address arrive.
func (c *connectedRail) listen(local netip.Addr) (uint16, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if port, listening := c.ports[local]; listening {
		return port, nil
	}
	if len(c.ports) == maxListeners {
		return 0, transport.ErrNoResources.Because("the rail listens on %d addresses already; "+
			"give it an interface or a subnet", maxListeners)
	}
	var made transport.Cleanup
	port, err := c.newListener(local, &made)
	if err != nil {
		return 0, errors.Join(err, made.Close())
	}
	c.ports[local] = port
	c.cleanup.Add(made.Close)
	return port, nil
}

func (c *connectedRail) newListener(local netip.Addr, made *transport.Cleanup) (uint16, error) {
	info := C.ofi_dupinfo(c.offer)
	made.AddFunc(func() { C.ofi_freeinfo(info) })
	setSource(info, local)
	var listener *C.struct_fid_pep
	if err := check("fi_passive_ep", C.fi_passive_ep(c.fabric, info, &listener, nil)); err != nil {
		return 0, err
	}
	made.Add(closer(&listener.fid))
	if err := check("fi_pep_bind", C.fi_pep_bind(listener, &c.events.fid, 0)); err != nil {
		return 0, err
	}
	if err := check("fi_listen", C.fi_listen(listener)); err != nil {
		return 0, err
	}
	name, err := nameOf(&listener.fid)
	if err != nil {
		return 0, err
	}
	return addressOf(info.addr_format, unsafe.Pointer(&name[0])).Port(), nil
}
