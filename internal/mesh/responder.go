package mesh

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// responder serves the nodes that probe this one.
type responder struct {
	*node
	rails    *railSet
	prober   *prober                        // answers questions about this node's own links
	refusals map[api.Refusal]*atomic.Uint64 // has every key from the start

	// mu guards the rest, with the clients and their links.
	mu          sync.Mutex
	clients     map[clientKey]*client
	joins       uint64
	survey      survey
	guestSetups budget // connections of cm probes
}

func newResponder(n *node, rails *railSet, prober *prober) *responder {
	r := &responder{
		node: n, rails: rails, prober: prober,
		refusals: map[api.Refusal]*atomic.Uint64{}, clients: map[clientKey]*client{},
	}
	for cause := range api.Refusals() {
		r.refusals[cause] = new(atomic.Uint64)
	}
	return r
}

// accept takes a connection through its handshake, and leaves it being served. A
// caller that is refused is counted, and logged only for debugging: it may call very often.
func (r *responder) accept(ctx context.Context, conn net.Conn) {
	keyring := r.settings.Load().keyring
	caller, err := control.Accept(conn, keyring)
	if err != nil {
		r.log.Debug("dropped a control connection", zap.Stringer("from", conn.RemoteAddr()), zap.Error(err))
		r.countFailedHandshake(ctx, err)
		return
	}
	// A caller that has the secret is believed, so that a peer may call from any address.
	name, source := caller.Hello.Node, caller.Remote().Addr()
	listed := keyring != nil && r.directory.hostOf(name) != ""
	if !listed {
		name, listed = r.directory.identify(ctx, name, source)
	}
	if !listed {
		r.log.Debug("refused a caller that is not a listed peer", zap.Stringer("from", source))
		r.refusals[api.RefusedUnlisted].Add(1)
		const text = "%v is not the address of one of its peers; list it in its config"
		caller.Refuse(probe.Errorf(probe.NotListed, text, source))
		return
	}
	var c *client
	welcomed := caller.Welcome(func() (control.Welcome, error) {
		c, err = r.join(name, caller)
		rails := r.rails.list.Load().describe() // after join, so that the client misses no change
		group := r.settings.Load().self.Group
		return control.Welcome{Node: r.name, Group: group, Instance: r.welcomeInstance, Rails: rails}, err
	})
	if welcomed {
		r.workers.Go(func() { r.serve(c, caller.Session) })
	}
	r.countExceededLimit(err)
}

// countFailedHandshake does not count a caller that hangs up, as a health check does.
func (r *responder) countFailedHandshake(ctx context.Context, err error) {
	switch {
	case errors.Is(err, control.ErrSecret):
		r.refusals[api.RefusedSecret].Add(1)
	case errors.Is(err, control.ErrVersion):
		r.refusals[api.RefusedVersion].Add(1)
	case ctx.Err() != nil:
		r.refusals[api.RefusedHandshake].Add(1)
	case !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET):
		r.refusals[api.RefusedMalformed].Add(1)
	}
}

func (r *responder) countExceededLimit(err error) {
	if exceeded, ok := errors.AsType[limitError](err); ok {
		r.refusals[exceeded.limit].Add(1)
	}
}

// serve answers a client until its session ends. It then keeps a daemon's links
// for a while, since they need no control to be measured.
func (r *responder) serve(c *client, session *control.Session) {
	session.Overloaded = func() { r.refusals[api.RefusedRequests].Add(1) }
	err := session.Serve(r.ctx, func(ctx context.Context, request control.Request) control.Reply {
		return r.handle(ctx, c, request)
	})
	r.log.Debug("a client's control connection ended", zap.String("peer", c.peer), zap.Error(err))
	if errors.Is(err, control.ErrMalformed) {
		r.refusals[api.RefusedMalformed].Add(1)
	}

	expiry, stopExpiry := context.WithCancel(r.ctx)
	defer stopExpiry()
	if r.sleep(expiry, r.orphan(c, session, stopExpiry)) {
		r.locked(func() {
			if expiry.Err() == nil {
				r.dropClient(c)
			}
		})
	}
}

func (r *responder) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// handle answers one request, on a goroutine of its own.
func (r *responder) handle(ctx context.Context, c *client, request control.Request) control.Reply {
	switch {
	case request.Open != nil:
		address, err := r.open(ctx, c, *request.Open)
		r.countExceededLimit(err)
		return control.Reply{Address: address, Refusal: probe.AsError(err)}
	case request.Admit != nil:
		return control.Refuse(r.admit(ctx, c, *request.Admit))
	case request.Finish != nil:
		finished, err := r.finish(ctx, c, *request.Finish)
		return control.Reply{Finished: finished, Refusal: probe.AsError(err)}
	case request.Inspect != nil:
		return r.inspect(*request.Inspect)
	case request.Trace != nil:
		return r.trace(ctx, c, *request.Trace)
	case request.Survey != nil:
		report, err := r.joinSurvey(ctx, c)
		return control.Reply{Report: report, Refusal: probe.AsError(err)}
	case request.Expect != "":
		return control.Refuse(r.expectPartner(c, request.Expect))
	case request.Measure != nil:
		readings, err := r.measureForSurvey(ctx, c, *request.Measure)
		return control.Reply{Readings: readings, Refusal: probe.AsError(err)}
	case request.Close != nil:
		r.locked(func() { r.closeLink(c, *request.Close) })
	case request.Keep != nil:
		r.locked(func() { r.keepOnly(c, *request.Keep) })
	case request.Goodbye != nil:
		r.locked(func() { r.dropLinks(c) })
	case request.Recheck != nil, request.Starved != "":
		var role role
		r.locked(func() { role = r.roleOf(c) })
		switch {
		case role != daemon:
		case request.Recheck != nil:
			r.prober.recheckAsked(*request.Recheck)
		default:
			r.prober.observeStarved(c.peer, request.Starved)
		}
	case request.Report == nil && request.Pair == nil:
		return control.Unhandled()
	case c.answered.Swap(true): // this bounds the large replies that a caller can leave unread
		return control.Refuse(probe.Errorf(probe.Busy, "one question for each connection"))
	default:
		return r.prober.answer(request)
	}
	return control.Reply{}
}

// update follows the latest settings and rails. Clients hear of a change before
// their links end, so that they do not count failures.
func (r *responder) update() {
	if r.stopping() {
		return
	}
	list := r.rails.list.Load()
	unlisted, theirSessions := r.applySettings()
	r.announce(theirSessions, goodbye)
	r.locked(func() {
		for _, c := range unlisted {
			r.dropClient(c)
		}
	})
	r.announce(r.sessions(), control.Request{Rails: new(list.describe())})
	r.locked(func() { r.dropLinksOfOldPorts(list) })
}

// applySettings closes the sessions that rest on a secret or an address that is
// no longer good; their clients dial again. It returns the clients that are no
// longer listed, and their sessions.
func (r *responder) applySettings() (unlisted []*client, sessions []*control.Session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.settings.Load()
	r.guestSetups.setRate(r.clock.Now(), s.Limits.CMPerSecond, s.Limits.CMPerSecond)
	for _, c := range r.clients {
		host := r.directory.hostOf(c.peer)
		if host == "" {
			unlisted = append(unlisted, c)
		}
		switch {
		case c.session == nil:
		case host == "":
			sessions = append(sessions, c.session)
		case !s.keyring.Accepts(c.session), s.keyring == nil && host != c.host:
			c.revoked = true
			c.session.Close()
		}
	}
	return unlisted, sessions
}
