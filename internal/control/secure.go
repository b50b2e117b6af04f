package control

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// tlsHandshakeRecord is the first byte of TLS. That of a frame is always 0.
const tlsHandshakeRecord = 0x16

// ErrSecret marks a caller whose secret, or lack of one, does not match ours.
var ErrSecret = errors.New("the secrets do not match")

// replayed is a connection whose first bytes have been read and are read again.
type replayed struct {
	net.Conn
	from io.Reader
}

func (r replayed) Read(into []byte) (int, error) { return r.from.Read(into) }

// secure runs a TLS handshake. The session is closed to give up.
func (s *Session) secure(conn *tls.Conn) error {
	if err := conn.Handshake(); err != nil {
		return err
	}
	s.conn, s.peerKey = conn, peerKey(conn.ConnectionState())
	return nil
}

// secureDialed proves our secret to the peer, and checks its.
func (s *Session) secureDialed(keyring *Keyring) error {
	if keyring == nil {
		return nil
	}
	return s.explainTLS(s.secure(tls.Client(s.socket, keyring.tlsConfig())))
}

// explainTLS says what to mend if err is caused by a difference in secrets.
func (s *Session) explainTLS(err error) error {
	var plaintext tls.RecordHeaderError
	switch {
	case errors.As(err, &plaintext):
		return probe.Errorf(probe.NotListed,
			"%v does not speak TLS; set control.secret_file there too, or remove it here", s.Remote())
	case errors.Is(err, errUnknownKey):
		return probe.Errorf(probe.NotListed,
			"the first secret of %v is not in our secret_file; give both nodes the same file", s.Remote())
	case isTLSAlert(err):
		return probe.Errorf(probe.NotListed,
			"our first secret is not in the secret_file of %v; give both nodes the same file", s.Remote())
	default:
		return err
	}
}

// isTLSAlert reports whether the other end refused the TLS handshake.
func isTLSAlert(err error) bool {
	alert, ok := errors.AsType[*net.OpError](err)
	return ok && alert.Op == "remote error"
}

// secureAccepted runs the TLS handshake if the caller begins one. A caller that
// does not is left for its hello to be answered.
func (s *Session) secureAccepted(keyring *Keyring) error {
	var first [1]byte
	if _, err := io.ReadFull(s.socket, first[:]); err != nil {
		return err
	}
	s.conn = replayed{s.socket, io.MultiReader(bytes.NewReader(first[:]), s.socket)}
	switch {
	case first[0] != tlsHandshakeRecord:
		return nil
	case keyring == nil:
		// Any frame tells a TLS client that this end has no secret. Closing with
		// its bytes unread would reset the connection under the frame.
		s.write(envelope{})
		_, _ = io.CopyN(io.Discard, s.conn, maxHello)
		return fmt.Errorf("%w: the caller speaks TLS, and there is no secret_file here", ErrSecret)
	}
	err := s.secure(tls.Server(s.conn, keyring.tlsConfig()))
	if errors.Is(err, errUnknownKey) || isTLSAlert(err) {
		_, _ = io.CopyN(io.Discard, s.socket, maxHello) // or Close would reset it before our alert arrives
		return fmt.Errorf("%w: %w", ErrSecret, err)
	}
	return err
}
