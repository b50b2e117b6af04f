package mesh

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// greet takes a connection through its handshake, and leaves it being served.
// A stranger is counted, and logged only for debugging: it may call very often.
func (m *Mesh) greet(ctx context.Context, conn net.Conn) {
	m.mu.Lock()
	keyring := m.Keyring
	m.mu.Unlock()
	caller, err := control.Hear(conn, keyring)
	if err != nil {
		m.Log.Debug("dropped a control connection", zap.Stringer("from", conn.RemoteAddr()), zap.Error(err))
		if cause, refused := causeOf(ctx, err); refused {
			m.countRefusal(cause)
		}
		return
	}
	// Whoever has the secret is believed, so that a peer may call from any address.
	name, source := caller.Hello.Node, caller.Remote().Addr()
	listed := keyring != nil && m.access.lists(name)
	if !listed {
		name, listed = m.access.identify(ctx, name, source)
	}
	if !listed {
		m.Log.Debug("turned away a caller that is not a listed peer", zap.Stringer("from", source))
		m.countRefusal(api.RefusedUnlisted)
		caller.TurnAway(control.Refuse(probe.NotListed, "%v is not the address of one of its peers; list it in its config", source))
		return
	}
	var c *client
	welcomed := caller.Welcome(func() (control.Welcome, *control.Refusal) {
		m.mu.Lock()
		defer m.mu.Unlock()
		var refusal *control.Refusal
		c, refusal = m.join(name, caller)
		return control.Welcome{Node: m.Self.Name, Group: m.Self.Group, Instance: m.shownInstance, Rails: m.describeRails()}, refusal
	})
	if welcomed {
		m.workers.Go(func() { m.serve(c, caller.Session) })
	}
}

// causeOf classifies a failed handshake. A caller that hangs up, as a health
// check does, was not refused.
func causeOf(greeting context.Context, err error) (cause api.Refusal, refused bool) {
	switch {
	case errors.Is(err, control.ErrSecret):
		return api.RefusedSecret, true
	case errors.Is(err, control.ErrVersion):
		return api.RefusedVersion, true
	case greeting.Err() != nil:
		return api.RefusedHandshake, true
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
		return "", false
	default:
		return api.RefusedMalformed, true
	}
}

func (m *Mesh) countRefusal(cause api.Refusal) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refusals[cause]++
}
