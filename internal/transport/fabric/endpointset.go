//go:build fabric

package fabric

// #include "ofi.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"unsafe"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// endpointSet has a connected endpoint for each lane of one end of a link, or of one run of a cm probe.
type endpointSet struct {
	rail    *connectedRail
	spec    transport.Spec
	granted transport.Granted
	own     *address
	// opened is called for each endpoint that can take messages.
	opened func(lane int, endpoint unsafe.Pointer)

	mu        sync.Mutex // the rail's Watch adds a responder's endpoints
	endpoints []*C.struct_fid_ep
	closed    bool
}

func (c *connectedRail) newEndpointSet(spec transport.Spec, own *address) (l *endpointSet, err error) {
	ours := func(p netip.Prefix) bool { return p.Addr() == spec.Local || p.Addr().IsUnspecified() }
	if !spec.Local.IsValid() || !spec.Remote.IsValid() || !slices.ContainsFunc(c.info.Addresses, ours) {
		return nil, transport.ErrNoCommonAddress
	}
	if !spec.Initiator {
		own.Token = transport.NewToken()
		own.Port, err = c.listen(spec.Local)
	}
	return &endpointSet{
		rail: c, spec: spec, own: own,
		opened:    func(int, unsafe.Pointer) {},
		endpoints: make([]*C.struct_fid_ep, spec.Lanes),
	}, err
}

// expect lets the initiator connect each lane once.
func (l *endpointSet) expect() { l.rail.tickets.Issue(l.own.Token, l.spec.Lanes, l) }

func (l *endpointSet) create(lane int, info *C.struct_fi_info) (err error) {
	info.tx_attr.size = C.size_t(max(l.granted.Sends, 1))
	info.rx_attr.size = C.size_t(max(l.granted.Receives, 1))
	l.endpoints[lane], err = l.rail.newEndpoint(info, nil)
	return err
}

func (l *endpointSet) accept(lane int, request *C.struct_fi_info) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return errNoEndpoint
	}
	if err := l.create(lane, request); err != nil {
		return err
	}
	l.opened(lane, unsafe.Pointer(l.endpoints[lane]))
	return check("fi_accept", C.fi_accept(l.endpoints[lane], nil, 0))
}

type outcome struct {
	lane int
	err  error
}

// dial connects every lane, and then takes the further stages.
func (l *endpointSet) dial(ctx context.Context, peer address, further ...transport.Stage) (transport.Timing, error) {
	c := l.rail
	outcomes := make(chan outcome, l.spec.Lanes)
	info := C.ofi_dupinfo(c.offer)
	defer C.ofi_freeinfo(info)
	setSource(info, l.spec.Local)
	setDestination(info, netip.AddrPortFrom(l.spec.Remote, peer.Port))

	request := func(lane int) error {
		endpoint := l.endpoints[lane]
		ticket := peer.Token.Ticket(lane)
		c.mu.Lock()
		c.dialing[&endpoint.fid] = func(err error) { outcomes <- outcome{lane, err} }
		c.mu.Unlock()
		result := C.fi_connect(endpoint, info.dest_addr, unsafe.Pointer(&ticket[0]), C.size_t(len(ticket)))
		return check("fi_connect", result)
	}
	await := func(ctx context.Context) (int, error) {
		select {
		case <-ctx.Done():
			return 0, fmt.Errorf("no answer: %w", ctx.Err())
		case ended := <-outcomes:
			if ended.err == nil {
				l.opened(ended.lane, unsafe.Pointer(l.endpoints[ended.lane]))
			}
			return ended.lane, ended.err
		}
	}
	return transport.RunStages(ctx, l.spec.Lanes, append([]transport.Stage{
		{Name: "create_qp", Start: func(lane int) error { return l.create(lane, info) }},
		{Name: "connect", Start: request, Await: await},
	}, further...))
}

func (l *endpointSet) destroy(lane int) error {
	endpoint := l.endpoints[lane]
	if endpoint == nil {
		return nil
	}
	l.endpoints[lane] = nil
	l.rail.mu.Lock()
	defer l.rail.mu.Unlock()
	delete(l.rail.dialing, &endpoint.fid)
	return closer(&endpoint.fid)()
}

func (l *endpointSet) Address() []byte { return transport.EncodeAddress(l.own) }

func (l *endpointSet) Close() (err error) {
	l.rail.tickets.Revoke(l.own.Token)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	for lane := range l.endpoints {
		err = errors.Join(err, l.destroy(lane))
	}
	return err
}

type connectedLink struct {
	*link
	set *endpointSet
}

func (c *connectedRail) NewConn(_ context.Context, spec transport.Spec) (transport.Conn, error) {
	l, err := c.newLink(spec, nil)
	if err != nil {
		return nil, err
	}
	own, err := c.newEndpointSet(spec, &l.own)
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	own.granted = l.Granted()
	own.opened = l.Open
	return connectedLink{l, own}, nil
}

func (l connectedLink) Connect(ctx context.Context, encoded []byte) error {
	peer, err := l.set.rail.decode(encoded)
	if err != nil {
		return err
	}
	l.SetPeer(0, peer.Target)
	if !l.set.spec.Initiator {
		l.set.expect()
		return nil
	}
	_, err = l.set.dial(ctx, peer)
	return err
}

func (l connectedLink) Close() error { return errors.Join(l.set.Close(), l.link.Close()) }

func (c *connectedRail) AcceptSetups(spec transport.Spec) (transport.Acceptor, error) {
	l, err := c.newEndpointSet(spec, &address{Provider: c.info.Provider})
	if err != nil {
		return nil, err
	}
	l.expect()
	return l, nil
}

func (c *connectedRail) TimeSetups(ctx context.Context, spec transport.Spec, encoded []byte) (transport.Timing, error) {
	peer, err := c.decode(encoded)
	if err != nil {
		return nil, err
	}
	l, err := c.newEndpointSet(spec, &address{Provider: c.info.Provider})
	if err != nil {
		return nil, err
	}
	timing, err := l.dial(ctx, peer, transport.Stage{Name: "destroy", Teardown: true, Start: l.destroy})
	return timing, errors.Join(err, l.Close())
}
