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

// lanes are the connected endpoints of one end of a link, or of one run of a cm probe.
type lanes struct {
	rail    *connectedRail
	spec    transport.Spec
	granted transport.Granted
	own     *address
	// opened is told of each endpoint that can take messages.
	opened func(lane int, endpoint unsafe.Pointer)

	mu        sync.Mutex // the rail's events bring a responder's endpoints
	endpoints []*C.struct_fid_ep
	closed    bool
}

func (c *connectedRail) newLanes(spec transport.Spec, own *address) (l *lanes, err error) {
	ours := func(p netip.Prefix) bool { return p.Addr() == spec.Local || p.Addr().IsUnspecified() }
	if !spec.Local.IsValid() || !spec.Remote.IsValid() || !slices.ContainsFunc(c.info.Addresses, ours) {
		return nil, transport.ErrNoCommonAddress
	}
	if !spec.Initiator {
		own.Token = transport.NewToken()
		own.Port, err = c.listen(spec.Local)
	}
	return &lanes{rail: c, spec: spec, own: own, opened: func(int, unsafe.Pointer) {}, endpoints: make([]*C.struct_fid_ep, spec.Lanes)}, err
}

func (l *lanes) expect() { l.rail.tickets.Issue(l.own.Token, l.spec.Lanes, l) }

func (l *lanes) create(lane int, info *C.struct_fi_info) (err error) {
	info.tx_attr.size, info.rx_attr.size = C.size_t(max(l.granted.Sends, 1)), C.size_t(max(l.granted.Receives, 1))
	l.endpoints[lane], err = l.rail.newEndpoint(info, nil)
	return err
}

func (l *lanes) accept(lane int, request *C.struct_fi_info) error {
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
func (l *lanes) dial(ctx context.Context, peer address, further ...transport.Stage) (transport.Timing, error) {
	c, outcomes := l.rail, make(chan outcome, l.spec.Lanes)
	info := C.ofi_dupinfo(c.offer)
	defer C.ofi_freeinfo(info)
	setSource(info, l.spec.Local)
	setDestination(info, netip.AddrPortFrom(l.spec.Remote, peer.Port))

	request := func(lane int) error {
		endpoint, ticket := l.endpoints[lane], peer.Token.Ticket(lane)
		c.mu.Lock()
		c.dialing[&endpoint.fid] = func(err error) { outcomes <- outcome{lane, err} }
		c.mu.Unlock()
		return check("fi_connect", C.fi_connect(endpoint, info.dest_addr, unsafe.Pointer(&ticket[0]), C.size_t(len(ticket))))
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

func (l *lanes) destroy(lane int) error {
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

func (l *lanes) Address() []byte { return transport.EncodeAddress(l.own) }

func (l *lanes) Close() (err error) {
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
	lanes *lanes
}

func (c *connectedRail) NewConn(_ context.Context, spec transport.Spec) (transport.Conn, error) {
	l, err := c.newLink(spec, nil)
	if err != nil {
		return nil, err
	}
	own, err := c.newLanes(spec, &l.own)
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	own.granted, own.opened = l.Granted(), l.Open
	return connectedLink{l, own}, nil
}

func (l connectedLink) Connect(ctx context.Context, encoded []byte) error {
	peer, err := l.lanes.rail.decode(encoded)
	if err != nil {
		return err
	}
	l.Aim(0, peer.Far)
	if !l.lanes.spec.Initiator {
		l.lanes.expect()
		return nil
	}
	_, err = l.lanes.dial(ctx, peer)
	return err
}

func (l connectedLink) Close() error { return errors.Join(l.lanes.Close(), l.link.Close()) }

func (c *connectedRail) AcceptSetups(spec transport.Spec) (transport.Acceptor, error) {
	l, err := c.newLanes(spec, &address{Provider: c.info.Provider})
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
	l, err := c.newLanes(spec, &address{Provider: c.info.Provider})
	if err != nil {
		return nil, err
	}
	timing, err := l.dial(ctx, peer, transport.Stage{Name: "destroy", Teardown: true, Start: l.destroy})
	return timing, errors.Join(err, l.Close())
}
