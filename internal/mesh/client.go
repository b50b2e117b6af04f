package mesh

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// clientsPerPeer bounds one node's guests here, and likewise its daemons.
	clientsPerPeer = 16
	// earlyClosesKept is as many requests as a session serves at once.
	earlyClosesKept = 256
)

// client is a process that probes this node: a peer's daemon, or a guest.
type client struct {
	peer     string // as listed here
	hello    control.Hello
	operator bool
	informed bool             // it has had its one answer for triage
	joined   uint64           // a serial
	revoked  bool             // its session was closed for a change in the config
	session  *control.Session // nil while control is down
	lostAt   time.Time
	links    map[uint64]*served // by slot
	// closedEarly are handles that were closed while not open. Requests are
	// served side by side, so their Open may be yet to come.
	closedEarly []control.Handle
}

// join finds or makes the caller's client. A daemon that returns keeps its
// links; one that has been replaced by a new process loses them. One that is
// still in touch has not been replaced: the caller is a second on its node.
func (m *Mesh) join(peer string, caller *control.Caller) (*client, *control.Refusal) {
	if m.stopping {
		return nil, control.Refuse(probe.PeerStopped, "it is stopping")
	}
	if !m.access.lists(peer) || !m.Keyring.Accepts(caller.Session) {
		return nil, control.Refuse(probe.NotListed, "its config changed during the handshake")
	}
	hello, alike := caller.Hello, 0
	for _, other := range m.clients {
		switch {
		case !other.isSibling(peer, hello):
		case other.session == nil:
			m.dropClient(other)
		default:
			alike++
		}
	}
	if alike >= clientsPerPeer {
		m.refusals[api.RefusedCallers]++
		return nil, control.Refuse(probe.NoResources, "%s already runs %d measurements against it; wait for one to end", peer, alike)
	}

	c := m.clients[clientKey(peer, hello)]
	if c == nil {
		c = &client{peer: peer, hello: hello, joined: m.nextSerial(), links: map[uint64]*served{}}
		m.clients[clientKey(peer, hello)] = c
	} else if c.session != nil {
		c.session.Close()
	}
	c.session, c.operator, c.revoked = caller.Session, hello.Guest && caller.Privileged(), false
	return c, nil
}

// isSibling reports whether c is another process of the same node and sort.
func (c *client) isSibling(peer string, hello control.Hello) bool {
	return c.peer == peer && c.hello.Guest == hello.Guest && c.hello.Instance != hello.Instance
}

// isVisitor reports whether a client is anything but its node's one daemon. Any
// user can start a second, so that gets no more than a guest does.
func (m *Mesh) isVisitor(c *client) bool {
	for _, other := range m.clients {
		if other.isSibling(c.peer, c.hello) && other.session != nil && other.joined < c.joined {
			return true
		}
	}
	return c.hello.Guest
}

func (m *Mesh) isReplaced(c *client) bool {
	for _, other := range m.clients {
		if other.isSibling(c.peer, c.hello) {
			return true
		}
	}
	return false
}

func clientKey(peer string, hello control.Hello) string { return peer + "\x00" + hello.Instance }

func (m *Mesh) serve(c *client, session *control.Session) {
	session.Overloaded = func() { m.countRefusal(api.RefusedRequests) }
	err := session.Serve(m.life, func(ctx context.Context, request control.Request) control.Reply {
		return m.answer(ctx, c, request)
	})
	m.Log.Debug("a client's control connection ended", zap.String("peer", c.peer), zap.Error(err))
	m.mu.Lock()
	defer m.mu.Unlock()
	if errors.Is(err, control.ErrMalformed) {
		m.refusals[api.RefusedMalformed]++
	}
	if c.session != session {
		return
	}
	if c.session, c.lostAt = nil, time.Now(); c.hello.Guest || len(c.links) == 0 || m.isReplaced(c) {
		m.dropClient(c)
	}
}

func (m *Mesh) answer(ctx context.Context, c *client, request control.Request) (reply control.Reply) {
	switch {
	case request.Open != nil:
		reply.Address, reply.Refusal = m.open(ctx, c, *request.Open)
	case request.Admit != nil:
		reply.Refusal = m.admit(ctx, c, *request.Admit)
	case request.Finish != nil:
		reply.Finished, reply.Refusal = m.finish(ctx, c, *request.Finish)
	case request.Close != nil:
		m.mu.Lock()
		defer m.mu.Unlock()
		m.closeLink(c, *request.Close)
	case request.Keep != nil:
		m.mu.Lock()
		defer m.mu.Unlock()
		m.keepOnly(c, *request.Keep)
	case request.Goodbye != nil:
		m.mu.Lock()
		defer m.mu.Unlock()
		m.dropLinks(c)
	case request.Doubt != nil:
		m.mu.Lock()
		defer m.mu.Unlock()
		if !m.isVisitor(c) {
			m.doubt(m.rail(request.Doubt.Rail), request.Doubt.Kind, time.Now())
		}
	case request.Report != nil, request.Pair != nil:
		return m.informOnce(c, request)
	default:
		return control.Unhandled()
	}
	return reply
}

func (m *Mesh) closeLink(c *client, handle control.Handle) {
	if s, refusal := c.find(handle); refusal == nil {
		m.drop(s)
		return
	}
	c.closedEarly = append(c.closedEarly[max(0, len(c.closedEarly)+1-earlyClosesKept):], handle)
}

func (m *Mesh) keepOnly(c *client, keep control.Keep) {
	slices.Sort(keep.Slots)
	for slot, s := range c.links {
		if _, kept := slices.BinarySearch(keep.Slots, slot); !kept && s.handle.Serial <= keep.Serial {
			m.drop(s)
		}
	}
}

func (m *Mesh) dropLinks(c *client) {
	for _, s := range c.links {
		m.drop(s)
	}
}

func (m *Mesh) dropClient(c *client) {
	m.dropLinks(c)
	if c.session != nil {
		c.session.Close()
	}
	c.session = nil
	delete(m.clients, clientKey(c.peer, c.hello))
}

func (m *Mesh) dropServed(matches func(*served) bool) {
	for _, c := range m.clients {
		for _, s := range c.links {
			if matches(s) {
				m.drop(s)
			}
		}
	}
}

func (m *Mesh) clientSessions() []*control.Session {
	var sessions []*control.Session
	for _, c := range m.clients {
		if c.session != nil {
			sessions = append(sessions, c.session)
		}
	}
	return sessions
}
