//go:build fabric

package fabric

// #include "ofi.h"
import "C"

import (
	"bytes"
	"context"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/messages"
)

// maxPooled is generous, since shm in libfabric 1.17 can miss a message of a stream that empties the pool.
const maxPooled = 256

// datagramRail carries all its links over one reliable datagram endpoint, and tags tell them apart.
type datagramRail struct {
	*rail
	endpoint  *C.struct_fid_ep
	addresses *C.struct_fid_av
	identity  messages.Identity
	opened    time.Time
}

func openDatagram(r *rail) (transport.Endpoint, error) {
	var addresses *C.struct_fid_av
	attributes := C.struct_fi_av_attr{_type: r.offer.domain_attr.av_type}
	if err := check("fi_av_open", C.fi_av_open(r.domain, &attributes, &addresses, nil)); err != nil {
		return nil, err
	}
	r.cleanup.Add(closer(&addresses.fid))
	// Without an event queue to report to, EFA aborts on a failure that belongs to no request.
	if err := r.openEvents(C.FI_WAIT_NONE); err != nil {
		return nil, err
	}
	endpoint, err := r.newEndpoint(r.offer, addresses)
	if err != nil {
		return nil, err
	}
	r.cleanup.Add(closer(&endpoint.fid))
	name, err := nameOf(&endpoint.fid)
	if err != nil {
		return nil, err
	}
	identity := messages.Identity{Name: name, Instance: transport.NewToken()}
	d := &datagramRail{r, endpoint, addresses, identity, time.Now()}
	room := int(r.offer.rx_attr.size)
	r.LimitReceives(room * 3 / 4) // the rest is for messages that find no receive
	register := func(pool *messages.Conn) error { return r.registerLocal(pool, endpoint) }
	return d, r.Share(unsafe.Pointer(endpoint), min(room/4, maxPooled), register)
}

// Watch discards the events, since the links concerned see the same failures as completions.
func (d *datagramRail) Watch(ctx context.Context) error {
	return d.Maintain(ctx, func() error {
		var event C.struct_ofi_event
		for ctx.Err() == nil && C.ofi_next_event(d.events, &event) == 0 { //nolint:revive // it only drains
		}
		if err := d.recheck(); err != nil {
			return err
		}
		return checkMessageOrder(atomic.LoadUint32((*uint32)(&d.datapath.efa_failures)), time.Since(d.opened))
	})
}

type datagramLink struct {
	*link
	rail *datagramRail
}

func (d *datagramRail) NewConn(_ context.Context, spec transport.Spec) (transport.Conn, error) {
	l, err := d.newLink(spec, d.endpoint)
	if err != nil {
		return nil, err
	}
	l.own.Identity = d.identity
	return datagramLink{l, d}, nil
}

func (l datagramLink) Connect(ctx context.Context, encoded []byte) error {
	peer, err := l.rail.decode(encoded)
	if err != nil {
		return err
	}
	// An address is never removed: shm would hand its state to the next one.
	insert := func() (uint64, error) { return l.rail.insert(peer.Name) }
	number, err := l.rail.Peers.Acquire(ctx, l.Conn, peer.Identity, insert)
	if err == nil {
		l.SetPeer(number, peer.Target)
		l.Open(0, unsafe.Pointer(l.rail.endpoint))
	}
	return err
}

func (d *datagramRail) insert(name []byte) (uint64, error) {
	const longestText = 128
	wellFormed := len(name) == len(d.identity.Name) // the provider does not check the length
	if d.offer.addr_format == C.FI_ADDR_STR {
		wellFormed = len(name) > 1 && len(name) <= longestText && bytes.IndexByte(name, 0) == len(name)-1
	}
	if !wellFormed {
		return 0, transport.ErrUnsupported.Because("the two rails' addresses are of different kinds; " +
			"give both the same address family")
	}
	var number C.fi_addr_t
	if C.fi_av_insert(d.addresses, unsafe.Pointer(&name[0]), 1, &number, 0, nil) != 1 {
		return 0, transport.ErrUnsupported.Because("provider %s does not take the other end's address; "+
			"on shared memory, run both ends as one user", d.info.Provider)
	}
	return uint64(number), nil
}

func (d *datagramRail) AcceptSetups(transport.Spec) (transport.Acceptor, error) {
	return nil, transport.ErrUnsupported.Because("provider %s has no connections to set up", d.info.Provider)
}

func (d *datagramRail) TimeSetups(_ context.Context, spec transport.Spec, _ []byte) (transport.Timing, error) {
	_, err := d.AcceptSetups(spec)
	return nil, err
}
