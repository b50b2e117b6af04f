//go:build fabric

package fabric

// #include "ofi.h"
import "C"

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/dynlib"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/messages"
)

// The completion queue of verbs cannot grow, and sends get what receives leave of it.
const (
	verbsCompletions = 16384
	verbsReceives    = 12288
)

// rail is the part that connectedRail and datagramRail have in common.
type rail struct {
	*messages.Endpoint
	info     transport.Info
	offer    *C.struct_fi_info
	datapath *C.struct_ofi_rail
	fabric   *C.struct_fid_fabric
	domain   *C.struct_fid_domain
	queue    *C.struct_fid_cq
	events   *C.struct_fid_eq
	cleanup  transport.Cleanup
}

// Open opens a rail.
func Open(settings transport.Settings) (endpoint transport.Endpoint, err error) {
	if err := load(); err != nil {
		return nil, err
	}
	r := &rail{}
	dynlib.Guard(func() { endpoint, err = r.open(settings) }) // shm's first endpoint sets signal handlers
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return endpoint, nil
}

func (r *rail) open(settings transport.Settings) (_ transport.Endpoint, err error) {
	if r.offer, r.info, err = (chooser{settings}).choose(); err != nil {
		return nil, err
	}
	r.cleanup.AddFunc(func() { C.ofi_freeinfo(r.offer) })
	var fabric *C.struct_fid_fabric
	if err := check("fi_fabric", C.ofi_fabric(r.offer, &fabric)); err != nil {
		return nil, err
	}
	r.cleanup.Add(closer(&fabric.fid))
	var domain *C.struct_fid_domain
	if err := check("fi_domain", C.fi_domain(fabric, r.offer, &domain, nil)); err != nil {
		return nil, fmt.Errorf("%w%s", err, domainRemedy(r.info.Provider))
	}
	r.cleanup.Add(closer(&domain.fid))
	r.fabric, r.domain = fabric, domain

	tagged := r.info.Connect == transport.ConnectExchange
	if err := r.openQueue(tagged); err != nil {
		return nil, err
	}
	if tagged {
		return openDatagram(r)
	}
	return openConnected(r)
}

// openQueue makes the completion queue, with a descriptor if the provider has one.
func (r *rail) openQueue(tagged bool) (err error) {
	attributes := C.struct_fi_cq_attr{format: C.FI_CQ_FORMAT_CONTEXT, wait_obj: C.FI_WAIT_FD}
	if tagged {
		attributes.format = C.FI_CQ_FORMAT_TAGGED
	}
	if isVerbs(r.offer) {
		attributes.size = verbsCompletions
	}
	var queue *C.struct_fid_cq
	r.info.Polled = C.fi_cq_open(r.domain, &attributes, &queue, nil) != 0
	if r.info.Polled {
		attributes.wait_obj = C.FI_WAIT_NONE
		if err := check("fi_cq_open", C.fi_cq_open(r.domain, &attributes, &queue, nil)); err != nil {
			return err
		}
	}
	r.queue = queue
	r.cleanup.Add(closer(&queue.fid))

	descriptor := messages.NoDescriptor
	if !r.info.Polled {
		if descriptor, err = descriptorOf(&queue.fid); err != nil {
			return err
		}
	}
	datapath := C.ofi_rail_new(C.bool(tagged), C.bool(isVerbs(r.offer)), C.bool(!r.info.Polled))
	if datapath == nil {
		return transport.ErrNoResources.Because("no memory for a rail")
	}
	datapath.fabric = r.fabric
	datapath.cq = queue
	datapath.on_efa = r.info.Provider == efa
	r.datapath = datapath
	r.cleanup.AddFunc(func() { C.free(unsafe.Pointer(datapath)) })
	r.Endpoint, err = messages.NewEndpoint(unsafe.Pointer(datapath), descriptor)
	if err == nil && isVerbs(r.offer) {
		r.LimitReceives(verbsReceives)
	}
	return err
}

func (r *rail) openEvents(wait C.enum_fi_wait_obj) error {
	var events *C.struct_fid_eq
	attributes := C.struct_fi_eq_attr{wait_obj: wait}
	if err := check("fi_eq_open", C.fi_eq_open(r.fabric, &attributes, &events, nil)); err != nil {
		return err
	}
	r.events = events
	r.cleanup.Add(closer(&events.fid))
	return nil
}

// errNoEndpoint marks a failure that has left a connection request unused.
var errNoEndpoint = errors.New("no endpoint was made")

// newEndpoint makes an endpoint that reports to the rail's queues. addresses is nil for a connected one.
func (r *rail) newEndpoint(info *C.struct_fi_info, addresses *C.struct_fid_av) (*C.struct_fid_ep, error) {
	var endpoint *C.struct_fid_ep
	if err := check("fi_endpoint", C.fi_endpoint(r.domain, info, &endpoint, nil)); err != nil {
		return nil, fmt.Errorf("%w: %w", errNoEndpoint, err)
	}
	err := check("fi_ep_bind", C.fi_ep_bind(endpoint, &r.events.fid, 0))
	if addresses != nil { // a datagram endpoint works even if its provider cannot bind the event queue
		err = check("fi_ep_bind", C.fi_ep_bind(endpoint, &addresses.fid, 0))
	}
	if err == nil {
		err = check("fi_ep_bind", C.fi_ep_bind(endpoint, &r.queue.fid, C.FI_TRANSMIT|C.FI_RECV))
	}
	if err == nil {
		err = check("fi_enable", C.fi_enable(endpoint))
	}
	if err != nil {
		return nil, errors.Join(err, closer(&endpoint.fid)())
	}
	return endpoint, nil
}

func (r *rail) Info() transport.Info { return r.info }

// recheck looks at the interface, since libfabric has no event for a port.
func (r *rail) recheck() error {
	if r.info.Interface == "" {
		return nil
	}
	now, err := transport.Interfaces(func(iface transport.Interface) bool {
		return iface.Up && iface.Name == r.info.Interface
	})
	if err != nil {
		return err
	}
	if len(now) == 0 {
		return fmt.Errorf("the interface %s is down or gone", r.info.Interface)
	}
	return transport.CheckAddresses(r.info.Addresses, now[0].Addresses)
}

func (r *rail) Close() error {
	if r.Endpoint == nil {
		return r.cleanup.Close()
	}
	return r.Endpoint.Close(r.cleanup.Close)
}
