package control

import (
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

// Dialer opens sessions.
type Dialer struct {
	Hello Hello
	// Source is the address that this node listens on, if that is a single one.
	Source netip.Addr
	// Operator dials from a privileged port, where this process may.
	Operator bool
	Keyring  *Keyring
}

// Dial connects to the first of addresses that answers. The error is a
// *Refusal if the peer turned us down, and wraps ECONNREFUSED if no daemon listens.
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
		if refusal := (*Refusal)(nil); i == 0 || errors.As(failure, &refusal) {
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
	spare := context.AfterFunc(ctx, session.Close)
	welcome, err := d.greet(session)
	if !spare() {
		err = fmt.Errorf("%v accepted the connection but did not answer; is its daemon stopped, or is it another program?", address)
	}
	if err != nil {
		session.Close()
		return nil, Welcome{}, err
	}
	return session, welcome, nil
}

func (d Dialer) connect(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	source := d.Source
	if source.Is4() != address.Addr().Is4() {
		source = netip.Addr{}
	}
	if !source.IsValid() && address.Addr().IsLoopback() {
		source = address.Addr() // the kernel would pick 127.0.0.1, which may not be the listed address
	}
	from := func(port int) (net.Conn, error) {
		dialer := net.Dialer{KeepAlive: -1, LocalAddr: &net.TCPAddr{IP: source.AsSlice(), Port: port, Zone: source.Zone()}}
		return dialer.DialContext(ctx, "tcp", address.String())
	}
	for port := firstUnprivilegedPort - 1; d.Operator && port >= lowestOperatorPort; port-- {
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

func (d Dialer) greet(session *Session) (Welcome, error) {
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
		return Welcome{}, answer.Reply.refusal()
	case answer.Reply == nil || answer.Reply.Welcome == nil:
		return Welcome{}, fmt.Errorf("%v did not answer as rdmaprobed does", session.Remote())
	case answer.Reply.Welcome.Version < MinVersion || answer.Reply.Welcome.Version > Version:
		return Welcome{}, Refuse(probe.Unsupported, "%v chose control version %d, and this release speaks %d to %d; upgrade the older node",
			session.Remote(), answer.Reply.Welcome.Version, MinVersion, Version)
	}
	return *answer.Reply.Welcome, nil
}

// Caller is a connection that has said hello and awaits the answer.
type Caller struct {
	*Session
	Hello Hello
	id    uint64
}

// ErrVersion marks a caller with which we share no protocol version.
var ErrVersion = errors.New("no common control version")

// Hear authenticates an accepted connection, which the caller closes to give
// up, and reads its Hello. On an error the connection is closed.
func Hear(conn net.Conn, keyring *Keyring) (*Caller, error) {
	session := newSession(conn, false)
	var message envelope
	secured, err := session.secureAccepted(keyring)
	if err == nil {
		message, err = readFrame(session.conn, maxHello)
	}
	if err == nil && (message.Request == nil || message.Request.Hello == nil) {
		err = errors.New("the first message is not a hello")
	}
	if err != nil {
		session.Close()
		return nil, err
	}
	caller := &Caller{Session: session, Hello: *message.Request.Hello, id: message.ID}
	if keyring != nil && !secured {
		caller.TurnAway(Refuse(probe.NotListed, "it requires a secret; set control.secret_file here too"))
		return nil, fmt.Errorf("%w: the caller has none", ErrSecret)
	}
	if caller.Hello.Version < MinVersion || caller.Hello.MinVersion > Version {
		refusal := Refuse(probe.Unsupported, "it speaks control versions %d to %d, and you %d to %d; upgrade the older node",
			MinVersion, Version, caller.Hello.MinVersion, caller.Hello.Version)
		caller.TurnAway(refusal)
		return nil, fmt.Errorf("%w: %w", ErrVersion, refusal)
	}
	return caller, nil
}

// Privileged reports whether the session was dialed from a privileged port or
// with the secret, either of which marks an operator.
func (s *Session) Privileged() bool {
	dialer := s.Remote()
	if s.dialed {
		dialer = s.Local()
	}
	return s.peerKey != nil || dialer.Port() < firstUnprivilegedPort
}

// Welcome accepts the caller. join runs first, and nothing that it lets others
// send can overtake the Welcome that it returns. It may refuse instead.
func (c *Caller) Welcome(join func() (Welcome, *Refusal)) bool {
	c.writing.Lock()
	welcome, refusal := join()
	welcome.Version = min(Version, c.Hello.Version)
	if refusal == nil {
		c.send(envelope{ID: c.id, Reply: &Reply{Welcome: &welcome}})
	}
	c.writing.Unlock()
	if refusal != nil {
		c.TurnAway(refusal)
	}
	return refusal == nil
}

// TurnAway refuses the caller and closes the connection.
func (c *Caller) TurnAway(refusal *Refusal) {
	c.reply(c.id, Reply{Refusal: refusal})
	c.Close()
}

// Resolve returns the addresses of a name or of a literal address.
func Resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if literal, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{literal.Unmap()}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, HandshakeTimeout)
	defer cancel()
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if failure := (*net.DNSError)(nil); errors.As(err, &failure) {
		cause := "no such host"
		if !failure.IsNotFound { // its own text has a port that differs each time
			cause = "the name server did not answer"
		}
		return nil, fmt.Errorf("cannot resolve %s: %s; add it to DNS or /etc/hosts, or give the peer an address", host, cause)
	}
	for i := range addresses {
		addresses[i] = addresses[i].Unmap()
	}
	return addresses, err
}
