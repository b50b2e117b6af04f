package mesh

import (
	"context"
	"errors"
	"slices"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// maxClosedEarly is as many requests as a session serves at once.
	maxClosedEarly = 256
	// freeGuestBytes is what a guest's latency probe may move without counting as a transfer.
	freeGuestBytes = 4 << 20
)

// servedLink is this end of a client's link, or of one run of its cm probe.
type servedLink struct {
	client  *client
	handle  control.Handle
	spec    probe.Spec
	route   probe.Route
	rail    *rail // as it was when the link was opened
	release func()
	cancel  context.CancelFunc // interrupts the making of end

	made chan struct{} // is closed once end may be read
	end  Responder     // nil if it could not be made

	// The responder's lock guards these.
	turn        *turn // of the transfer in progress
	transferred bool
}

var errNoSuchLink = probe.Errorf(probe.Disconnected, "it no longer holds this link")

// open makes this end of a link, and returns its address.
func (r *responder) open(session context.Context, c *client, request control.Open) ([]byte, error) {
	if len(request.Needs) > 0 {
		return nil, probe.Errorf(probe.Unsupported, "this release lacks %q; upgrade it", request.Needs)
	}
	spec, err := request.Spec.Normalized()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	s := &servedLink{
		client: c, handle: request.Handle, spec: spec, route: request.Route, cancel: cancel, made: make(chan struct{}),
	}
	defer close(s.made)
	role, err := r.reserve(session, s, request.Rail)
	if err != nil {
		return nil, err
	}
	if role == guest {
		err = r.chargeGuestSamples(session, s)
	}
	if err == nil {
		s.end, err = s.rail.port.Accept(ctx, request.Offer)
	}
	if err == nil {
		return s.end.Address(), nil
	}
	r.locked(func() { r.drop(s) })
	switch ended := context.Cause(s.rail.port.Context()); {
	case errors.Is(ended, transport.ErrOutdated):
		return nil, probe.Errorf(probe.Busy, "its %s is being opened again", s.rail.Name)
	case ended != nil:
		return nil, probe.Errorf(probe.PeerRailDown, "%w", ended)
	case probe.ReasonOf(err) == probe.LocalError: // to the caller, this end is the remote one
		return nil, probe.Errorf(probe.RemoteError, "%w", err)
	default:
		return nil, err
	}
}

// reserve gives s its slot and its share of the rail, if the limits allow.
func (r *responder) reserve(session context.Context, s *servedLink, railName string) (role, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := s.client
	role := r.roleOf(c)
	old := c.links[s.handle.Slot]
	s.rail = r.rails.list.Load().find(railName)
	overtaken := old != nil && old.handle.Serial >= s.handle.Serial || slices.Contains(c.closedEarly, s.handle)
	switch {
	case r.stopping():
		return role, errStopping
	case session.Err() != nil, overtaken:
		return role, probe.Errorf(probe.NoControl, "a later request has overtaken this one")
	case s.rail == nil:
		return role, probe.Errorf(probe.Unsupported, "it has no rail %.64q", railName)
	case s.rail.port == nil:
		return role, probe.Errorf(probe.PeerRailDown, "%s", s.rail.detail)
	}
	now := r.clock.Now()
	paysForSetups := role == guest && s.spec.Kind == probe.CM
	if paysForSetups {
		if err := r.guestSetups.check(now, "cm_per_second"); err != nil {
			return role, err
		}
	}
	if old != nil {
		r.drop(old)
	}
	var err error
	if s.release, err = s.rail.arbiter.lease(s.spec, c.peer); err != nil {
		return role, err
	}
	if paysForSetups {
		r.guestSetups.charge(now, float64(s.spec.Connections))
	}
	c.links[s.handle.Slot] = s
	return role, nil
}

// chargeGuestSamples holds a guest's latency probe to the rules of a transfer, if it moves as much as one.
func (r *responder) chargeGuestSamples(ctx context.Context, s *servedLink) error {
	bytes := int64(s.spec.Size) * int64(s.spec.Samples)
	if bytes <= freeGuestBytes {
		return nil
	}
	if err := s.rail.arbiter.currentLimits().checkIdle(ctx, s.rail.port); err != nil {
		return err
	}
	return s.rail.arbiter.chargeGuestSamples(r.clock.Now(), bytes)
}

// find needs the lock, and returns nil if the client has no such link.
func (c *client) find(handle control.Handle) *servedLink {
	if s := c.links[handle.Slot]; s != nil && s.handle == handle {
		return s
	}
	return nil
}

// bandwidthLink waits until the link has been made.
func (r *responder) bandwidthLink(c *client, handle control.Handle) (*servedLink, error) {
	var s *servedLink
	r.locked(func() { s = c.find(handle) })
	if s == nil {
		return nil, errNoSuchLink
	}
	<-s.made
	switch {
	case s.end == nil:
		return nil, errNoSuchLink
	case s.spec.Kind != probe.Bandwidth:
		return nil, probe.Errorf(probe.Unsupported, "only a bandwidth link has transfers")
	default:
		return s, nil
	}
}

// admit gives a client's transfer the rail, if that is free, idle and within budget.
func (r *responder) admit(ctx context.Context, c *client, request control.Admit) error {
	s, err := r.bandwidthLink(c, request.Handle)
	if err != nil {
		return err
	}
	role, err := r.takeTurn(s)
	if err != nil {
		return err
	}
	arbiter := s.rail.arbiter
	if role != operator || !request.Force {
		err = arbiter.currentLimits().checkIdle(ctx, s.rail.port)
	}
	if err == nil {
		err = s.end.BeginTransfer(ctx, request.Seed)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.endTurn(s, 0)
	} else if s.turn != nil { // the link may have been closed meanwhile
		arbiter.holdLatency(r.clock.Now(), s.spec, role)
	}
	return err
}

func (r *responder) takeTurn(s *servedLink) (role, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	role := r.roleOf(s.client)
	if s.client.find(s.handle) != s {
		return role, errNoSuchLink
	}
	request := transferRequest{
		spec: s.spec, role: role, first: !s.transferred, fromSelf: s.client.instance == r.helloInstance,
	}
	turn, err := s.rail.arbiter.beginServed(r.clock.Now(), request)
	if err == nil {
		s.turn = turn
	}
	return role, err
}

// finish reports this end's view of a transfer, and frees the rail.
func (r *responder) finish(ctx context.Context, c *client, request control.Finish) (*control.Finished, error) {
	s, err := r.bandwidthLink(c, request.Handle)
	if err != nil {
		return nil, err
	}
	result := s.end.EndTransfer(ctx, request.Bytes, request.Failed)
	moved := min(max(request.Bytes, 0), s.spec.Bytes, maxCharge) + result.Bytes
	r.locked(func() { r.endTurn(s, moved) })
	return &control.Finished{
		Reason: result.Reason, Detail: result.Detail, Bytes: result.Bytes, BytesPerSecond: result.BytesPerSecond,
	}, nil
}

// The methods below need the lock.

func (r *responder) endTurn(s *servedLink, moved int64) {
	if s.turn != nil {
		s.rail.arbiter.endServed(r.clock.Now(), s.turn, moved)
	}
	s.turn = nil
	s.transferred = s.transferred || moved > 0
}

// drop frees a link in the background, unless that has been done.
func (r *responder) drop(s *servedLink) {
	if s.client.find(s.handle) != s {
		return
	}
	delete(s.client.links, s.handle.Slot)
	if s.turn != nil { // the client did not say what it moved, and so pays in full
		r.endTurn(s, s.turn.charged)
	}
	s.cancel()
	r.workers.Go(func() {
		defer s.release()
		<-s.made
		if s.end == nil {
			return
		}
		if err := s.end.Close(); err != nil {
			r.log.Warn("cannot free a connection", zap.String("rail", s.rail.Name), zap.Error(err))
		}
	})
}

func (r *responder) closeLink(c *client, handle control.Handle) {
	if s := c.find(handle); s != nil {
		r.drop(s)
		return
	}
	if len(c.closedEarly) == maxClosedEarly {
		c.closedEarly = slices.Delete(c.closedEarly, 0, 1)
	}
	c.closedEarly = append(c.closedEarly, handle)
}

func (r *responder) keepOnly(c *client, keep control.Keep) {
	slices.Sort(keep.Slots)
	for slot, s := range c.links {
		if _, kept := slices.BinarySearch(keep.Slots, slot); !kept && s.handle.Serial <= keep.Serial {
			r.drop(s)
		}
	}
}

func (r *responder) dropLinks(c *client) {
	for _, s := range c.links {
		r.drop(s)
	}
}

// dropLinksOfOldPorts frees the links of the ports that had ended by the time of a list.
func (r *responder) dropLinksOfOldPorts(list *railList) {
	for _, c := range r.clients {
		for _, s := range c.links {
			current := list.find(s.rail.Name)
			if s.rail.epoch <= list.revision && (current == nil || current.port != s.rail.port) {
				r.drop(s)
			}
		}
	}
}
