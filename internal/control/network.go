package control

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
)

// Network carries control. Tests give one that works in virtual time.
type Network interface {
	// Listen listens on every address if that of local is not valid.
	Listen(local netip.AddrPort) (net.Listener, error)
	// Dial lets the kernel choose the address or the port that from leaves zero.
	Dial(ctx context.Context, from, to netip.AddrPort) (net.Conn, error)
	// Source is the address that the kernel would choose for a dial. It is not valid if there is none.
	Source(to netip.AddrPort) netip.Addr
	Resolve(ctx context.Context, host string) ([]netip.Addr, error)
}

// TCP is the host's own network. It has no TCP keep-alives, since sessions ping.
type TCP struct{}

// Listen implements [Network].
func (TCP) Listen(local netip.AddrPort) (net.Listener, error) {
	config := net.ListenConfig{KeepAlive: -1}
	return config.Listen(context.Background(), "tcp", net.TCPAddrFromAddrPort(local).String())
}

// Dial implements [Network].
func (TCP) Dial(ctx context.Context, from, to netip.AddrPort) (net.Conn, error) {
	dialer := net.Dialer{KeepAlive: -1, LocalAddr: net.TCPAddrFromAddrPort(from)}
	if from.Port() != 0 {
		dialer.Control = sharePort
	}
	return dialer.DialContext(ctx, "tcp", to.String())
}

// sharePort lets one privileged port call many peers, since a survey may have more nodes than there are such ports.
func sharePort(_, _ string, conn syscall.RawConn) (err error) {
	controlErr := conn.Control(func(fd uintptr) {
		err = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	})
	return errors.Join(controlErr, err)
}

// Source implements [Network]. Connecting a UDP socket sends nothing.
func (TCP) Source(to netip.AddrPort) netip.Addr {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to))
	if err != nil {
		return netip.Addr{}
	}
	defer conn.Close()
	return addrPort(conn.LocalAddr()).Addr()
}

// Resolve implements [Network].
func (TCP) Resolve(ctx context.Context, host string) ([]netip.Addr, error) { return Resolve(ctx, host) }

// Resolve returns the addresses of a name or of a literal address.
func Resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if literal, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{literal.Unmap()}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, HandshakeTimeout)
	defer cancel()
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if failure, ok := errors.AsType[*net.DNSError](err); ok {
		cause := "no such host"
		if !failure.IsNotFound { // the error's own text has a port number that differs each time
			cause = "the name server did not answer"
		}
		return nil, fmt.Errorf("cannot resolve %s: %s; add it to DNS or /etc/hosts, or give the peer an address",
			host, cause)
	}
	for i := range addresses {
		addresses[i] = addresses[i].Unmap()
	}
	return addresses, err
}
