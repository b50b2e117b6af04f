package control

import (
	"errors"
	"fmt"
	"net"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Caller is a connection that has said hello and awaits the answer.
type Caller struct {
	*Session
	Hello Hello
	id    uint64
}

// ErrVersion marks a caller with which we share no protocol version.
var ErrVersion = errors.New("no common control version")

// Accept authenticates a new connection and reads its Hello. Closing the
// connection interrupts it. On an error the connection is closed.
func Accept(conn net.Conn, keyring *Keyring) (*Caller, error) {
	session := newSession(conn, false)
	var message envelope
	err := session.secureAccepted(keyring)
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
	if !keyring.Accepts(session) {
		caller.Refuse(probe.Errorf(probe.NotListed, "it requires a secret; set control.secret_file here too"))
		return nil, fmt.Errorf("%w: the caller has none", ErrSecret)
	}
	if caller.Hello.Version < MinVersion || caller.Hello.MinVersion > Version {
		refusal := probe.Errorf(probe.Unsupported,
			"it speaks control versions %d to %d, and you %d to %d; upgrade the older node",
			MinVersion, Version, caller.Hello.MinVersion, caller.Hello.Version)
		caller.Refuse(refusal)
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

// Welcome calls join and sends its Welcome or its refusal, and reports which. The
// session sends nothing else meanwhile, so join may hand it to other goroutines.
func (c *Caller) Welcome(join func() (Welcome, error)) bool {
	c.writing.Lock()
	welcome, refusal := join()
	welcome.Version = min(Version, c.Hello.Version)
	if refusal == nil {
		c.send(envelope{ID: c.id, Reply: &Reply{Welcome: &welcome}})
	}
	c.writing.Unlock()
	if refusal != nil {
		c.Refuse(refusal)
	}
	return refusal == nil
}

// Refuse tells the caller why it is not served, and closes the connection.
func (c *Caller) Refuse(refusal error) {
	c.reply(c.id, Refuse(refusal))
	c.Close()
}
