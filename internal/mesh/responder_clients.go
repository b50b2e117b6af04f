package mesh

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// maxClientsPerPeer bounds the guests from one node, and likewise its daemons.
	maxClientsPerPeer = 16
	// orphanTimeout is how long the links of a daemon outlive its control connection.
	orphanTimeout = 10 * time.Minute
	// revokedTimeout replaces orphanTimeout after a change of secret or address. It
	// is time enough for a client that is still allowed to dial again.
	revokedTimeout = 30 * time.Second
)

// role decides which limits bind a client.
type role int

const (
	daemon   role = iota // the one daemon of a peer
	guest                // the probe command, or a second daemon, which any user can start
	operator             // the probe command, run as root or with the secret, or a daemon in its survey
)

type clientKey struct{ peer, instance string }

// client is a process that probes this node.
type client struct {
	clientKey
	host       string // of its peer, as listed when it last dialed
	oneOff     bool   // its links end with its connection
	privileged bool
	misnamed   bool   // it calls itself another listed node, so its address is listed wrongly
	joined     uint64 // orders the clients

	session    *control.Session   // nil while control is down
	revoked    bool               // its session was closed for a change in the config
	stopExpiry context.CancelFunc // keeps it from being dropped for lack of control
	answered   atomic.Bool        // it has had its one report or pair
	traceAt    time.Time          // before which it gets no trace

	links map[uint64]*servedLink // by slot
	// closedEarly are handles that were closed before they were opened, since
	// requests are served side by side.
	closedEarly []control.Handle
}

var errStopping = probe.Errorf(probe.PeerStopped, "it is stopping")

// join finds or makes the caller's client. A daemon that dials again keeps its
// links. One that has lost control, and whose node now has another, loses them.
func (r *responder) join(peer string, caller *control.Caller) (*client, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopping() {
		return nil, errStopping
	}
	host := r.directory.hostOf(peer)
	if host == "" || !r.settings.Load().keyring.Accepts(caller.Session) {
		return nil, probe.Errorf(probe.NotListed, "its config changed during the handshake")
	}
	key := clientKey{peer, caller.Hello.Instance}
	c := r.clients[key]
	if c == nil {
		r.joins++
		c = &client{clientKey: key, oneOff: caller.Hello.Guest, joined: r.joins, links: map[uint64]*servedLink{}}
	}
	connected := 0
	for _, other := range r.siblings(c) {
		if other.session == nil {
			r.dropClient(other)
		} else {
			connected++
		}
	}
	if connected >= maxClientsPerPeer {
		const text = "%s already runs %d measurements against it; wait for one to end"
		return nil, limitError{probe.Errorf(probe.NoResources, text, peer, connected), api.RefusedCallers}
	}
	c.disconnect()
	c.session = caller.Session
	c.host = host
	c.misnamed = caller.Hello.Node != peer && r.directory.hostOf(caller.Hello.Node) != ""
	c.privileged = caller.Privileged()
	c.revoked = false
	r.clients[key] = c
	return c, nil
}

// siblings returns the other guests of a guest's node, or the other daemons of a daemon's.
func (r *responder) siblings(c *client) []*client {
	var siblings []*client
	for _, other := range r.clients {
		if other != c && other.peer == c.peer && other.oneOff == c.oneOff {
			siblings = append(siblings, other)
		}
	}
	return siblings
}

func (r *responder) roleOf(c *client) role {
	if c.oneOff && (c.privileged || r.survey.isPartner(c)) {
		return operator
	}
	cameFirst := func(other *client) bool { return other.session != nil && other.joined < c.joined }
	if c.oneOff || slices.ContainsFunc(r.siblings(c), cameFirst) {
		return guest
	}
	return daemon
}

// orphan records that a session has ended, and returns how long its client may stay without one.
func (r *responder) orphan(c *client, session *control.Session, stopExpiry context.CancelFunc) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.session != session { // it has dialed again, or has been dropped
		stopExpiry()
		return 0
	}
	c.session = nil
	c.stopExpiry = stopExpiry
	if c.oneOff || len(c.links) == 0 || len(r.siblings(c)) > 0 {
		r.dropClient(c)
	}
	if c.revoked {
		return revokedTimeout
	}
	return orphanTimeout
}

func (c *client) disconnect() {
	if c.session != nil {
		c.session.Close()
	}
	if c.stopExpiry != nil {
		c.stopExpiry()
	}
	c.session = nil
}

func (r *responder) dropClient(c *client) {
	r.dropLinks(c)
	c.disconnect()
	if r.clients[c.clientKey] == c {
		delete(r.clients, c.clientKey)
	}
}

func (r *responder) sessions() []*control.Session {
	r.mu.Lock()
	defer r.mu.Unlock()
	var sessions []*control.Session
	for _, c := range r.clients {
		if c.session != nil {
			sessions = append(sessions, c.session)
		}
	}
	return sessions
}

func (r *responder) notifyClients(request control.Request) {
	for _, session := range r.sessions() {
		r.notify(session, request)
	}
}
