package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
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

// ErrBlocked marks a peer whose daemon answers on its own connection to us, and takes none from us.
var ErrBlocked = errors.New("reaches us, and we cannot reach its port")

// errNoAnswer marks a TCP connection that timed out, which a handshake can do too.
var errNoAnswer = errors.New("no answer")

// MayBeFirewall reports whether a dial was rejected or dropped on its way.
func MayBeFirewall(err error) bool {
	causes := []error{errNoAnswer, syscall.ECONNREFUSED, syscall.EHOSTUNREACH, syscall.ENETUNREACH, syscall.EACCES}
	return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
}

// Dialer opens sessions.
type Dialer struct {
	Hello Hello
	// Source is the address that this node listens on, if that is a single one.
	Source netip.Addr
	// Listed are the addresses that the peer list gives this node. A peer without a secret knows it by no other.
	Listed []netip.Addr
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
	attempts := d.attempts(addresses, port)
	for i, next := range attempts {
		share := HandshakeTimeout
		if deadline, ok := ctx.Deadline(); ok {
			share = min(share, time.Until(deadline)/time.Duration(len(attempts)-i))
		}
		bounded, cancel := context.WithTimeout(ctx, share)
		session, welcome, failure := d.dialOne(bounded, next.from, next.to)
		cancel()
		if failure == nil {
			return session, welcome, nil
		}
		if i == 0 || weightOf(failure) > weightOf(err) {
			err = failure
		}
	}
	return nil, Welcome{}, err
}

// weightOf is how much the error of one attempt says of the peer.
func weightOf(err error) int {
	refusal, refused := errors.AsType[*probe.Error](err)
	switch {
	case errors.Is(err, syscall.EADDRNOTAVAIL): // as behind NAT, where the listed address is not local
		return 0
	case !refused:
		return 1
	case refusal.Reason == probe.NotListed: // another source may be listed
		return 2
	default:
		return 3
	}
}

// attempt has no from if the kernel chooses that.
type attempt struct {
	from netip.Addr
	to   netip.AddrPort
}

func (d Dialer) attempts(addresses []netip.Addr, port uint16) (attempts []attempt) {
	for _, address := range addresses {
		to := netip.AddrPortFrom(address, port)
		for _, from := range d.sources(to) {
			attempts = append(attempts, attempt{from, to})
		}
	}
	return attempts
}

// sources end with the kernel's choice, since the peer may resolve this node's name otherwise than it does itself.
func (d Dialer) sources(to netip.AddrPort) []netip.Addr {
	switch {
	case d.Source.IsValid() && d.Source.Is4() == to.Addr().Is4():
		return []netip.Addr{d.Source}
	case to.Addr().IsLoopback(): // the kernel would pick 127.0.0.1, which may not be the listed address
		return []netip.Addr{to.Addr()}
	}
	listed := slices.DeleteFunc(slices.Clone(d.Listed), func(own netip.Addr) bool {
		return own.Is4() != to.Addr().Is4() || own.IsLoopback()
	})
	if len(listed) == 0 || d.Keyring != nil || slices.Contains(listed, d.network().Source(to)) {
		return []netip.Addr{{}}
	}
	return []netip.Addr{listed[0], {}}
}

func (d Dialer) network() Network { return cmp.Or[Network](d.Network, TCP{}) }

func (d Dialer) dialOne(ctx context.Context, source netip.Addr, address netip.AddrPort) (*Session, Welcome, error) {
	conn, err := d.connect(ctx, source, address)
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		err = fmt.Errorf("%w: %w", errNoAnswer, err)
	}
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

func (d Dialer) connect(ctx context.Context, source netip.Addr, address netip.AddrPort) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(d.ConnectTimeout, HandshakeTimeout))
	defer cancel()
	from := func(port uint16) (net.Conn, error) {
		return d.network().Dial(ctx, netip.AddrPortFrom(source, port), address)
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
