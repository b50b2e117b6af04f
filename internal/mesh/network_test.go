package mesh

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"
)

// network is a control.Network in memory, whose waits are in virtual time.
type network struct {
	mu                  sync.Mutex
	listeners           map[netip.AddrPort]*listener
	names               map[string]netip.Addr
	rejecting, dropping sync.Map            // by address; its firewall does that to new connections
	translate           sync.Map            // the address that a dialer's appears as
	cut                 map[netip.Addr]bool // by the dialer's address; its packets vanish
}

func newNetwork() *network {
	return &network{listeners: map[netip.AddrPort]*listener{}, names: map[string]netip.Addr{}, cut: map[netip.Addr]bool{}}
}

func (n *network) setCut(dialer netip.Addr, cut bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cut[dialer] = cut
}

func (n *network) isCut(dialer netip.Addr) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.cut[dialer]
}

func (n *network) setName(name string, address netip.Addr) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.names[name] = address
}

func (n *network) Resolve(_ context.Context, host string) ([]netip.Addr, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	address, err := netip.ParseAddr(host)
	if err != nil {
		address = n.names[host]
	}
	if !address.IsValid() {
		return nil, errors.New("the name server did not answer")
	}
	return []netip.Addr{address}, nil
}

func (n *network) Source(netip.AddrPort) netip.Addr { return netip.Addr{} }

func (n *network) Listen(local netip.AddrPort) (net.Listener, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listeners[local] != nil {
		return nil, syscall.EADDRINUSE
	}
	n.listeners[local] = &listener{network: n, address: local, conns: make(chan net.Conn), closed: make(chan struct{})}
	return n.listeners[local], nil
}

func (n *network) Dial(ctx context.Context, from, to netip.AddrPort) (net.Conn, error) {
	if _, rejects := n.rejecting.Load(to.Addr()); rejects {
		return nil, syscall.ECONNREFUSED
	}
	if _, drops := n.dropping.Load(to.Addr()); drops || n.isCut(from.Addr()) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	n.mu.Lock()
	l := n.listeners[to]
	n.mu.Unlock()
	if l == nil {
		return nil, syscall.ECONNREFUSED
	}
	if from.Port() == 0 {
		from = netip.AddrPortFrom(from.Addr(), 40000)
	}
	isCut := func() bool { return n.isCut(from.Addr()) }
	seen := from
	if other, translated := n.translate.Load(from.Addr()); translated {
		seen = netip.AddrPortFrom(other.(netip.Addr), from.Port())
	}
	out, back := newPipe(), newPipe()
	select {
	case l.conns <- &pipeConn{local: to, remote: seen, in: out, out: back, isCut: isCut}:
		return &pipeConn{local: from, remote: to, in: back, out: out, isCut: isCut}, nil
	case <-l.closed:
		return nil, syscall.ECONNREFUSED
	}
}

type listener struct {
	network *network
	address netip.AddrPort
	conns   chan net.Conn
	closed  chan struct{}
}

func (l *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.address) }

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	delete(l.network.listeners, l.address)
	close(l.closed)
	return nil
}

// pipe is one direction of a connection. Unlike net.Pipe it has a buffer, as a socket does.
type pipe struct {
	mu      sync.Mutex
	bytes   bytes.Buffer
	err     error // follows the bytes
	changed chan struct{}
}

func newPipe() *pipe { return &pipe{changed: make(chan struct{}, 1)} }

func (p *pipe) put(data []byte, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err == nil {
		p.bytes.Write(data)
		p.err = err
	}
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

func (p *pipe) take(into []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bytes.Len() == 0 {
		return 0, p.err
	}
	return p.bytes.Read(into)
}

type pipeConn struct {
	local, remote netip.AddrPort
	in, out       *pipe
	isCut         func() bool
	deadline      time.Time // only the reader sets it
}

func (c *pipeConn) Read(into []byte) (int, error) {
	var expired <-chan time.Time
	if !c.deadline.IsZero() {
		expired = time.After(time.Until(c.deadline))
	}
	for {
		if count, err := c.in.take(into); count > 0 || err != nil {
			return count, err
		}
		select {
		case <-c.in.changed:
		case <-expired:
			return 0, os.ErrDeadlineExceeded
		}
	}
}

func (c *pipeConn) Write(data []byte) (int, error) {
	if !c.isCut() {
		c.out.put(data, nil)
	}
	return len(data), nil
}

func (c *pipeConn) Close() error {
	c.in.put(nil, net.ErrClosed)
	if !c.isCut() {
		c.out.put(nil, io.EOF)
	}
	return nil
}

func (c *pipeConn) LocalAddr() net.Addr               { return net.TCPAddrFromAddrPort(c.local) }
func (c *pipeConn) RemoteAddr() net.Addr              { return net.TCPAddrFromAddrPort(c.remote) }
func (c *pipeConn) SetDeadline(t time.Time) error     { return c.SetReadDeadline(t) }
func (c *pipeConn) SetReadDeadline(t time.Time) error { c.deadline = t; return nil }
func (c *pipeConn) SetWriteDeadline(time.Time) error  { return nil }
