package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// HandshakeTimeout bounds everything from the TCP handshake to the Welcome.
const HandshakeTimeout = 5 * time.Second

const (
	firstUnprivilegedPort = 1024
	lowestOperatorPort    = 665 // as rresvport(3) does, stay clear of well-known services
)

// ErrSilent marks a peer whose host is up, and whose daemon said nothing.
var ErrSilent = errors.New("accepted the connection but did not answer")

// Dialer opens sessions.
type Dialer struct {
	Hello Hello
	// Source is the address that this node listens on, if that is a single one.
	Source netip.Addr
	// Operator dials from a privileged port, where this process may.
	Operator bool
	Keyring  *Keyring
	Network  Network // nil is TCP
	// ConnectTimeout, if set, bounds the TCP handshake with each address.
	ConnectTimeout time.Duration
}

// Dial connects to the first of addresses that answers. The error is a
// *probe.Error if the peer refused us, and wraps ECONNREFUSED if no daemon listens.
func (d Dialer) Dial(ctx context.Context, addresses []netip.Addr, port uint16) (*Session, Welcome, error) {
	err := errors.New("the peer's name has no address")
	for i, address := range addresses {
		share := HandshakeTimeout
		if deadline, ok := ctx.Deadline(); ok {
			share = min(share, time.Until(deadline)/time.Duration(len(addresses)-i))
		}
		attempt, cancel := context.WithTimeout(ctx, share)
		session, welcome, failure := d.dialOne(attempt, netip.AddrPortFrom(address, port))
		cancel()
		if failure == nil {
			return session, welcome, nil
		}
		if _, refused := errors.AsType[*probe.Error](failure); refused || i == 0 {
			err = failure
		}
	}
	return nil, Welcome{}, err
}

func (d Dialer) dialOne(ctx context.Context, address netip.AddrPort) (*Session, Welcome, error) {
	conn, err := d.connect(ctx, address)
	if err != nil {
		return nil, Welcome{}, err
	}
	session := newSession(conn, true)
	stopTimer := context.AfterFunc(ctx, session.Close)
	welcome, err := d.sayHello(session)
	if !stopTimer() {
		err = fmt.Errorf("%v %w; is its daemon stopped, or is it another program?", address, ErrSilent)
	}
	if err != nil {
		session.Close()
		return nil, Welcome{}, err
	}
	return session, welcome, nil
}

func (d Dialer) connect(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(d.ConnectTimeout, HandshakeTimeout))
	defer cancel()
	source := d.Source
	if source.Is4() != address.Addr().Is4() {
		source = netip.Addr{}
	}
	if !source.IsValid() && address.Addr().IsLoopback() {
		source = address.Addr() // the kernel would pick 127.0.0.1, which may not be the listed address
	}
	network := cmp.Or[Network](d.Network, TCP{})
	from := func(port uint16) (net.Conn, error) {
		return network.Dial(ctx, netip.AddrPortFrom(source, port), address)
	}
	for port := uint16(firstUnprivilegedPort - 1); d.Operator && port >= lowestOperatorPort; port-- {
		conn, err := from(port)
		if errors.Is(err, syscall.EACCES) {
			break
		}
		if !errors.Is(err, syscall.EADDRINUSE) && !errors.Is(err, syscall.EADDRNOTAVAIL) {
			return conn, err
		}
	}
	return from(0)
}

func (d Dialer) sayHello(session *Session) (Welcome, error) {
	if err := session.secureDialed(d.Keyring); err != nil {
		return Welcome{}, err
	}
	hello := d.Hello
	hello.Version, hello.MinVersion = Version, MinVersion
	session.write(envelope{ID: session.nextID(nil), Request: &Request{Hello: &hello}})
	answer, err := readFrame(session.conn, maxFrame)
	switch {
	case err != nil:
		return Welcome{}, fmt.Errorf("greet %v: %w", session.Remote(), session.explainTLS(err))
	case answer.Reply != nil && answer.Reply.Refusal != nil:
		return Welcome{}, answer.Reply.err()
	case answer.Reply == nil || answer.Reply.Welcome == nil:
		return Welcome{}, fmt.Errorf("%v did not answer as rdmaprobed does", session.Remote())
	case answer.Reply.Welcome.Version < MinVersion || answer.Reply.Welcome.Version > Version:
		return Welcome{}, probe.Errorf(probe.Unsupported,
			"%v chose control version %d, and this release speaks %d to %d; upgrade the older node",
			session.Remote(), answer.Reply.Welcome.Version, MinVersion, Version)
	}
	return *answer.Reply.Welcome, nil
}
