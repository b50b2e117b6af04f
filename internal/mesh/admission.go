package mesh

import (
	"context"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// admit gives a client's transfer the rail, if it is free, idle and within budget.
func (m *Mesh) admit(ctx context.Context, c *client, request control.Admit) *control.Refusal {
	m.mu.Lock()
	s, refusal := m.takeTurn(c, request.Handle, time.Now())
	if refusal != nil {
		m.mu.Unlock()
		return refusal
	}
	r, busy, forced := s.lease.rail, m.busyCheck(s.lease), request.Force && c.operator
	m.mu.Unlock()

	if !forced {
		refusal = busy(ctx)
	}
	if refusal == nil {
		s.prepare(request.Seed)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if refusal != nil {
		r.endTurn(s)
	} else if now := time.Now(); r.serving == s {
		r.quietUntil = now.Add(s.quietTime())
		s.chargedTo = s.budget()
		s.charge(now, s.mostBytes()) // until the client says what it moved
	}
	return refusal
}

func (m *Mesh) takeTurn(c *client, handle control.Handle, now time.Time) (*served, *control.Refusal) {
	s, refusal := c.find(handle)
	if refusal != nil {
		return nil, refusal
	}
	r := s.lease.rail
	fromSelf := c.hello.Instance == m.instance // then the turn that we hold is this one
	s.visitor = m.isVisitor(c)
	payer := s.budget()
	switch {
	case s.spec.Kind != probe.Bandwidth:
		return nil, control.Refuse(probe.Unsupported, "only a bandwidth link has transfers")
	case r.sending && !fromSelf, r.isServing(now):
		return nil, control.Refuse(probe.Busy, "another transfer has %s", r.Name)
	case r.ours.perSecond == 0 && !c.operator:
		return nil, overBudget(&r.ours, "bandwidth_share")
	case payer == nil:
	case s.visitor:
		refusal = r.affordVisitor(now, s.mostBytes(), "--bytes")
	case !payer.allows(now):
		refusal = overBudget(payer, "bandwidth_share")
	}
	if refusal != nil {
		return nil, refusal
	}
	r.serving, r.servedUntil = s, now.Add(s.spec.MaxDuration+2*s.spec.Timeout+time.Second)
	return s, nil
}

// affordVisitor names the flags that would lower the bytes, if they are too many.
func (t *turns) affordVisitor(now time.Time, bytes int64, flags string) *control.Refusal {
	switch {
	case !t.guests.allows(now):
		return overBudget(&t.guests, "bandwidth_share")
	case float64(bytes) > t.guests.most:
		return control.Refuse(probe.Budget, "its limits.bandwidth_share allows %.0f bytes at once; lower %s, or run as root", t.guests.most, flags)
	}
	return nil
}

// admitSamples holds a visitor's latency probe to the rules of a transfer, if it
// moves as much as one.
func (m *Mesh) admitSamples(ctx context.Context, s *served) *control.Refusal {
	const negligible = 4 << 20
	bytes := int64(s.spec.Size) * int64(s.spec.Samples)
	m.mu.Lock()
	r, paced := s.lease.rail, s.visitor && !s.client.operator && bytes > negligible
	busy := m.busyCheck(s.lease)
	m.mu.Unlock()
	if !paced {
		return nil
	}
	if refusal := busy(ctx); refusal != nil {
		return refusal
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	refusal := r.affordVisitor(time.Now(), bytes, "--size or --samples")
	if refusal == nil {
		r.guests.charge(time.Now(), float64(bytes))
	}
	return refusal
}

// budget is what the link's next transfer is charged to, or nil.
func (s *served) budget() *budget {
	switch r := s.lease.rail; {
	case s.client.operator:
		return nil
	case s.visitor:
		return &r.guests
	case s.transferred:
		return &r.peers
	default:
		return nil
	}
}

// quietTime is short for a visitor, whose transfer must not cost the schedule a
// run. Past it, its traffic is measured as a job's would be.
func (s *served) quietTime() time.Duration {
	if s.visitor {
		return min(quietTime(s.spec), longestGuestQuiet)
	}
	return quietTime(s.spec)
}

func (s *served) mostBytes() int64 {
	if s.spec.Bidirectional {
		return 2 * s.spec.Bytes
	}
	return s.spec.Bytes
}

func (s *served) charge(now time.Time, bytes int64) {
	if s.chargedTo != nil {
		s.chargedTo.charge(now, float64(bytes))
	}
}

func (t *turns) endTurn(s *served) {
	if t.serving == s {
		t.serving, t.quietUntil = nil, time.Time{}
	}
}

func (s *served) prepare(seed uint64) {
	s.inUse.Lock()
	defer s.inUse.Unlock()
	if s.link == nil {
		return
	}
	if s.reverse != nil { // of a transfer that was never finished
		s.awaitReverse(s.life, true)
	}
	s.seed = seed
	s.link.FillPayload(seed)
	s.link.Attend(true)
	if s.spec.Bidirectional {
		s.reverse = s.link.Begin()
	}
}

func (s *served) awaitReverse(ctx context.Context, abandon bool) *probe.Result {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if abandon {
		cancel()
	}
	wait := s.reverse
	s.reverse = nil
	return wait(ctx)
}

// finish reports this end's view of a transfer, and frees the rail.
func (m *Mesh) finish(ctx context.Context, c *client, request control.Finish) (*control.Finished, *control.Refusal) {
	m.mu.Lock()
	s, refusal := c.find(request.Handle)
	m.mu.Unlock()
	if refusal != nil {
		return nil, refusal
	}
	finished := s.inspect(ctx, request.Failed)

	m.mu.Lock()
	defer m.mu.Unlock()
	moved := min(max(request.Bytes, 0), s.spec.Bytes) + finished.Bytes
	s.charge(time.Now(), moved-s.mostBytes())
	s.chargedTo, s.transferred = nil, s.transferred || moved > 0
	s.lease.rail.endTurn(s)
	return finished, nil
}

func (s *served) inspect(ctx context.Context, failed bool) *control.Finished {
	s.inUse.Lock()
	defer s.inUse.Unlock()
	if s.link == nil {
		return &control.Finished{Reason: probe.Disconnected, Detail: "it no longer holds this link"}
	}
	defer s.link.Attend(false)
	finished := &control.Finished{}
	if s.reverse != nil {
		result := s.awaitReverse(ctx, failed)
		finished = &control.Finished{Reason: result.Reason, Detail: result.Detail, Bytes: result.Bytes, BytesPerSecond: result.BytesPerSecond}
	}
	if finished.Reason == "" && !failed && !s.link.PayloadIntact(s.seed) {
		finished.Reason, finished.Detail = probe.Corrupt, "the bytes that arrived are not those that were sent"
	}
	return finished
}
