package mesh

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/initiator"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// served is the responder's end of a client's link, or of one of its CM probes.
type served struct {
	client *client
	handle control.Handle
	spec   probe.Spec
	lease  lease
	life   context.Context
	end    context.CancelFunc

	visitor     bool    // as its client was when it was opened or last admitted
	transferred bool    // it has had its free transfer
	chargedTo   *budget // for the admitted transfer; nil if that is free

	// inUse guards the rest, and is held for slow work, without the mesh's lock.
	inUse    sync.Mutex
	acceptor transport.Acceptor // nil until built, and once freed
	link     *probe.Link        // the acceptor, unless this is a CM probe
	seed     uint64
	reverse  func(context.Context) *probe.Result // waits for our half of a bidirectional transfer
}

func (c *client) find(handle control.Handle) (*served, *control.Refusal) {
	if s := c.links[handle.Slot]; s != nil && s.handle == handle {
		return s, nil
	}
	return nil, control.Refuse(probe.Disconnected, "it no longer holds this link")
}

func (m *Mesh) open(ctx context.Context, c *client, request control.Open) ([]byte, *control.Refusal) {
	if len(request.Needs) > 0 {
		return nil, control.Refuse(probe.Unsupported, "this release lacks %q; upgrade it", request.Needs)
	}
	spec, err := request.Spec.Normalized()
	if err != nil {
		return nil, control.Refuse(probe.Unsupported, "%s", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	s := &served{client: c, handle: request.Handle, spec: spec}
	s.inUse.Lock()
	defer s.inUse.Unlock()
	refusal := m.enlist(ctx, s, request.Rail)
	if refusal != nil {
		return nil, refusal
	}
	if refusal = m.admitSamples(ctx, s); refusal == nil {
		refusal = s.build(request)
	}
	if refusal != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.drop(s)
		return nil, refusal
	}
	return s.acceptor.Address(), nil
}

// enlist gives s its slot and its lease, if the limits allow.
func (m *Mesh) enlist(session context.Context, s *served, railName string) (refusal *control.Refusal) {
	m.mu.Lock()
	defer m.mu.Unlock()
	c, r, now := s.client, m.rail(railName), time.Now()
	old := c.links[s.handle.Slot]
	s.visitor = m.isVisitor(c)
	limited := s.spec.Kind == probe.CM && s.visitor && !c.operator
	switch {
	case m.stopping:
		return control.Refuse(probe.PeerStopped, "it is stopping")
	case session.Err() != nil, old != nil && old.handle.Serial >= s.handle.Serial, slices.Contains(c.closedEarly, s.handle):
		return control.Refuse(probe.NoControl, "a later request has overtaken this one")
	case r == nil:
		return control.Refuse(probe.Unsupported, "it has no rail %.64q", railName)
	case r.port == nil:
		return control.Refuse(probe.PeerRailDown, "%s", r.detail)
	case limited && !m.guestSetups.allows(now):
		return overBudget(&m.guestSetups, "cm_per_second")
	}
	if old != nil {
		m.drop(old)
	}
	if s.lease, refusal = m.lease(r, s.spec, c.peer); refusal != nil {
		return refusal
	}
	if limited {
		m.guestSetups.charge(now, float64(s.spec.Connections))
	}
	s.life, s.end = context.WithCancel(r.port.Life)
	c.links[s.handle.Slot] = s
	return nil
}

func overBudget(b *budget, key string) *control.Refusal {
	if b.perSecond == 0 {
		return control.Refuse(probe.Budget, "its limits.%s allows none, except to an operator (root)", key)
	}
	return control.Refuse(probe.Budget, "its limits.%s is spent; try again in %v, or as root", key, b.debt().Truncate(time.Second)+time.Second)
}

func (s *served) build(request control.Open) *control.Refusal {
	err := s.connect(request)
	if err == nil {
		return nil
	}
	refusal := initiator.Explain(err)
	if refusal.Reason == probe.LocalError {
		refusal.Reason = probe.RemoteError // as the caller sees it
	}
	return refusal
}

func (s *served) connect(request control.Open) error {
	const flowLabelMask = 1<<20 - 1
	runner := s.lease.port.Runner
	route := transport.Route{Local: request.To, Remote: request.From, Connect: request.Connect, FlowLabel: request.FlowLabel & flowLabelMask}
	if s.spec.Kind == probe.CM {
		var err error
		s.acceptor, err = runner.AcceptSetups(s.spec, route)
		return err
	}
	link, err := runner.Open(s.life, s.spec, probe.Responder, route)
	if err != nil {
		return err
	}
	s.acceptor, s.link = link, link
	return link.Connect(s.life, request.Address)
}

// drop frees a served link, unless that has been done.
func (m *Mesh) drop(s *served) {
	if s.client.links[s.handle.Slot] != s {
		return
	}
	delete(s.client.links, s.handle.Slot)
	s.lease.rail.endTurn(s)
	s.end()
	m.dispose(s.lease, func() error {
		s.inUse.Lock()
		defer s.inUse.Unlock()
		acceptor := s.acceptor
		if s.acceptor, s.link = nil, nil; acceptor == nil {
			return nil
		}
		return acceptor.Close()
	})
}
