package mesh

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// maxConnectsPerRail bounds the links of a rail that are connecting at once.
	maxConnectsPerRail = 32
	// The connect of a link that has failed may take seconds. Such retries get half
	// of the rail's connects, and those to one peer get two.
	maxRetriesPerRail = maxConnectsPerRail / 2
	maxRetriesPerPeer = 2
	// These are the longest pauses before a connect: of a latency link that has failed, and of any other.
	maxLatencyBackoff = 1500 * time.Millisecond
	maxBackoff        = 10 * time.Second
)

// connection is a link's queue pairs.
type connection struct {
	Job      // runs a latency link, and hands the result to the prober
	handle   control.Handle
	release  func()
	transfer sync.WaitGroup // the one in progress
	resent   int            // by its socket, up to its last stall
}

// target returns the link's probe, for one request under handle.
func (p *prober) target(l *link, handle control.Handle) target {
	return target{
		session: l.peer.session, port: l.rail.port, far: l.far, handle: handle, spec: l.spec,
		flowLabel: plan.FlowLabel(p.name, l.id.SrcRail, l.id.Dst, l.id.DstRail, l.id.Path),
	}
}

func (p *prober) newHandle(l *link) control.Handle {
	return control.Handle{Slot: l.slot, Serial: p.nextSerial()}
}

// connectLinks starts as many connects as the rail has room for: new links by
// importance, and then retries by how long they have waited.
func (p *prober) connectLinks(r *proberRail, now time.Time) {
	if r.port == nil || p.stopping() {
		return
	}
	var retries []*link
	retrying := 0
	retryingTo := map[*peer]int{}
	for _, l := range r.links {
		switch {
		case !p.mayConnect(r, now):
			return
		case l.connected():
		case l.cancel != nil && l.cause != nil:
			retrying++
			retryingTo[l.peer]++
		case l.cancel != nil, l.peer.session == nil, !l.far.Up, now.Before(l.connectAt):
		case l.cause == nil:
			p.connect(l, now)
		default:
			retries = append(retries, l)
		}
	}
	slices.SortStableFunc(retries, func(a, b *link) int { return a.connectAt.Compare(b.connectAt) })
	for _, l := range retries {
		if retrying >= maxRetriesPerRail || !p.mayConnect(r, now) {
			return
		}
		if retryingTo[l.peer] >= maxRetriesPerPeer {
			continue
		}
		p.connect(l, now)
		if l.cancel != nil {
			retrying++
			retryingTo[l.peer]++
		}
	}
}

func (p *prober) mayConnect(r *proberRail, now time.Time) bool {
	return r.connecting < maxConnectsPerRail && (!r.LinksQuerySubnet() || p.infiniBandSetups.allows(now))
}

func (p *prober) connect(l *link, now time.Time) {
	release, err := l.rail.arbiter.lease(l.spec, "")
	if err != nil {
		l.backOff(err, now)
		return
	}
	if l.rail.LinksQuerySubnet() {
		p.infiniBandSetups.charge(now, float64(l.spec.QueuePairs()))
		l.rail.lastSetup = now
	}
	conn := &connection{handle: p.newHandle(l), release: release}
	target := p.target(l, conn.handle)
	if route, err := target.route(); err == nil {
		l.source = route.From
	}
	l.rail.connecting++
	p.background(l, func(ctx context.Context) { conn.Link, err = target.connect(ctx) }, func(cancelled bool) {
		l.rail.connecting--
		switch {
		case err != nil && cancelled:
			release()
		case err != nil:
			release()
			l.backOff(err, p.clock.Now())
			p.countFailedStep(l, probe.AsError(err).Step)
		case cancelled:
			p.closeConnection(l, conn)
		default:
			p.setConnection(l, conn)
		}
		p.connectLinks(l.rail, p.clock.Now())
	})
}

func (p *prober) countFailedStep(l *link, step string) {
	if step != "" && !p.stopping() {
		p.metrics.CountFailedStep(l.rail.Name, step)
	}
}

func (p *prober) setConnection(l *link, conn *connection) {
	l.conn = conn
	l.cause = nil
	l.inline, l.pathMTU = conn.Link.Inline(), conn.Link.PathMTU()
	l.metrics.Connected(l.spec.QueuePairs(), l.pathMTU)

	// The link runs once at a time, so one result is in the inbox at most.
	var result *probe.Result
	var endedAt time.Time
	finish := func() {
		if l.conn == conn {
			p.finishRun(l, result, endedAt)
		}
	}
	conn.Done = func(r *probe.Result) {
		result = r
		endedAt = p.clock.Now()
		p.enqueue(finish, r.Reason != "") // a success waits for the next tick, which saves a wake-up
	}
}

// closeConnection frees both ends in the background.
func (p *prober) closeConnection(l *link, conn *connection) {
	target := p.target(l, conn.handle)
	rail := l.rail.Name
	p.workers.Go(func() {
		defer conn.release()
		if err := conn.Link.Close(); err != nil {
			p.log.Warn("cannot free a connection", zap.String("rail", rail), zap.Error(err))
		}
		conn.transfer.Wait()       // its Finish goes first, or the peer would charge it in full
		if target.session != nil { // or else the next Keep frees the other end
			target.session.Notify(target.closeRequest())
		}
	})
}

// backOff records why a link has no connection, and when it tries again.
func (l *link) backOff(cause error, now time.Time) {
	// A node that loses power loses control too. Its links must go on failing, and not be skipped.
	if probe.ReasonOf(cause) != probe.NoControl || !probe.ReasonOf(l.cause).Failure() {
		l.cause = cause
	}
	longest := maxBackoff
	if l.id.Kind == probe.Latency && probe.ReasonOf(l.cause).Failure() {
		longest = maxLatencyBackoff
	}
	l.connectAt = now.Add(l.backoff.next(longest))
}

// disconnect closes a link's connection, and interrupts its work. A run that is
// interrupted is due again, so that it too ends with a reason.
func (p *prober) disconnect(l *link) {
	if l.cancel != nil {
		l.cancel()
		l.cancel = nil
	}
	if l.conn != nil {
		p.closeConnection(l, l.conn)
		l.conn = nil
	}
	if l.state == running {
		l.state = waiting
	}
}

// restart disconnects a link because one of its ends has changed, and forgets its failures.
func (p *prober) restart(l *link) {
	p.disconnect(l)
	l.cause = nil
	l.connectAt, l.notBefore = time.Time{}, time.Time{}
	l.backoff.reset()
	l.passedAt = time.Time{}
	if l.id.Kind != probe.Latency && l.metrics.State() == probe.Up { // that result is from before the change
		now := p.clock.Now()
		p.observe(health.Observation{Time: now, Subject: subjectOf(l.id), Run: health.Run{Outdated: true}})
		l.extraRunAt = now.Add(jitter(firstRunWithin))
	}
}
