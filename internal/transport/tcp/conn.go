package tcp

// #include "datapath.h"
import "C"

import (
	"context"
	"errors"
	"net"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// address is what the responder tells the initiator over control.
type address struct {
	Port  uint16          `json:"port,omitempty"`
	Token transport.Token `json:"token,omitzero"`
}

// conn is one end of a link, with a socket for each lane.
type conn struct {
	endpoint *endpoint
	spec     transport.Spec
	own      address

	mu     sync.Mutex // the listener's goroutines add a responder's sockets
	handle *C.struct_tcp_conn
}

func (e *endpoint) NewConn(_ context.Context, spec transport.Spec) (transport.Conn, error) {
	if missing := spec.Missing(e.info.Ops); missing != 0 {
		return nil, transport.ErrUnsupported.Because("the tcp transport has no %v; use op send", missing)
	}
	c, err := e.newConn(spec)
	if err != nil {
		return nil, err
	}
	c.handle = C.tcp_conn_new(e.handle, C.uint32_t(spec.Lanes), C.uint32_t(max(spec.Sends, 1)),
		C.uint32_t(spec.Size), C.bool(spec.Inspected))
	if c.handle == nil {
		return nil, transport.ErrNoResources.Because("no memory for messages of %d bytes", spec.Size)
	}
	return c, nil
}

// newConn makes a connection that carries no data until it is given a handle.
func (e *endpoint) newConn(spec transport.Spec) (*conn, error) {
	if !spec.Local.IsValid() || !spec.Remote.IsValid() {
		return nil, transport.ErrNoCommonAddress
	}
	c := &conn{endpoint: e, spec: spec}
	if !spec.Initiator {
		c.own = address{Port: e.settings.CMPort, Token: transport.NewToken()}
	}
	return c, nil
}

// expect lets the initiator connect each lane once.
func (c *conn) expect() { c.endpoint.driver.tickets.Issue(c.own.Token, c.spec.Lanes, c) }

func (c *conn) Connect(ctx context.Context, encoded []byte) error {
	if !c.spec.Initiator {
		c.expect()
		return nil
	}
	d, err := newDialer(c.spec, encoded)
	if err != nil {
		return err
	}
	defer d.close()
	if _, err := d.dial(ctx); err != nil {
		return err
	}
	for lane, socket := range d.sockets {
		if err := c.adopt(lane, socket); err != nil {
			return err
		}
	}
	return nil
}

// adopt gives a lane a duplicate of socket, unless the connection carries no data.
func (c *conn) adopt(lane int, socket *net.TCPConn) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.handle == nil {
		return nil
	}
	closed := raw.Control(func(fd uintptr) {
		result, errno := C.tcp_conn_adopt(c.handle, C.uint32_t(lane), C.int(fd))
		if result != 0 {
			err = transport.ErrNoResources.Because("watch socket: %w", errno)
		}
	})
	return errors.Join(closed, err)
}

func (c *conn) Address() []byte        { return transport.EncodeAddress(c.own) }
func (c *conn) Handle() unsafe.Pointer { return unsafe.Pointer(c.handle) }

func (c *conn) Granted() transport.Granted {
	return transport.Granted{Sends: c.spec.Sends, Receives: c.spec.Receives}
}

// Retransmissions implements [transport.Resending]. A lost reply counts too, since it
// carried the acknowledgement.
func (c *conn) Retransmissions() (count int, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.handle == nil {
		return 0, false
	}
	for lane := range c.spec.Lanes {
		socket := int(C.tcp_conn_socket(c.handle, C.uint32_t(lane)))
		info, err := unix.GetsockoptTCPInfo(socket, unix.IPPROTO_TCP, unix.TCP_INFO)
		if err != nil {
			return 0, false
		}
		count += int(info.Total_retrans)
	}
	return count, true
}

func (c *conn) Close() error {
	c.endpoint.driver.tickets.Revoke(c.own.Token)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.handle != nil {
		C.tcp_conn_free(c.handle)
		c.handle = nil
	}
	return nil
}
