package mesh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/host"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// A route is traced again after retraceInterval, and after suspectRetrace if it has stalled or failed since.
	retraceInterval, suspectRetrace = 10 * time.Minute, 30 * time.Second
	// firstTraceBackoff doubles with each trace of a route that gives nothing to keep.
	firstTraceBackoff = 2 * time.Second
	// comparisonsKept is about how many of a rail's last repeated traces say whether its routes are steady.
	comparisonsKept = 32
)

// way is the routers of a route: from this node, and back to it.
type way struct{ out, back []netip.Addr }

func (w way) equals(other way) bool {
	return slices.Equal(w.out, other.out) && slices.Equal(w.back, other.back)
}

// contradicts reports whether the start of a way, which may be all that a fault lets through, differs from another's.
func (w way) contradicts(other way) bool {
	differs := func(a, b []netip.Addr) bool {
		shared := min(len(a), len(b))
		return !slices.Equal(a[:shared], b[:shared])
	}
	return differs(w.out, other.out) || differs(w.back, other.back)
}

// routeID is what the links of all probes between two ports, on one path, share.
type routeID struct {
	plan.Pair
	path int
}

// tracedRoute keeps a way once two traces in a row have agreed on it, and until a trace contradicts it.
type tracedRoute struct {
	kept, seenOnce *way
	tracedAt       time.Time
	fruitless      int // traces in a row
}

// railTraces is what a rail's traces have come to.
type railTraces struct {
	agreed, differed int   // second traces
	failure          error // of the last trace
	// published lags behind, since the history stores each version.
	published api.Traces
	changed   bool
}

// isUnsteady is true where switches spray packets, so that no trace is a probe's way.
func (t *railTraces) isUnsteady() bool { return t.differed > 1 && 3*t.differed > t.agreed }

// tracer is the prober's schedule of traces, of which one runs at a time.
type tracer struct {
	running                      bool
	startedAt, lookAt, publishAt time.Time
}

func (l *link) route() *tracedRoute {
	id := routeID{pairOf(l.id), l.id.Path}
	if l.peer.routes[id] == nil {
		l.peer.routes[id] = &tracedRoute{}
	}
	return l.peer.routes[id]
}

// isTraceable is for a link of RoCE v2 over IPv4 whose source port is ours to choose, and whose ends lie in two subnets.
func isTraceable(info probe.PortInfo, far control.Rail) bool {
	from, _ := transport.PairAddresses(info.Addresses, far.Addresses)
	return info.Multipath && info.Connect == probe.ConnectExchange && from.Is4() &&
		plan.SharedSubnets(info.Addresses, far.Addresses) == 0
}

// traceDue is when a link's route is to be traced, and whether that is for a suspicion.
func (l *link) traceDue() (due time.Time, suspect bool) {
	switch t := l.route(); {
	case t.kept == nil && t.fruitless == 0 && t.seenOnce != nil:
		return time.Time{}.Add(-1), false // before all that have had no trace
	case t.kept == nil:
		return t.tracedAt.Add(min(firstTraceBackoff<<min(t.fruitless, 10), retraceInterval)), false
	case l.suspectedAt.After(t.tracedAt):
		return t.tracedAt.Add(suspectRetrace), true
	default:
		return t.tracedAt.Add(retraceInterval), false
	}
}

// watchTraces starts the trace that is most overdue, as often as the switches' share allows.
func (p *prober) watchTraces(now time.Time) {
	if p.applied == nil || p.tracer.running || now.Before(p.tracer.lookAt) {
		return
	}
	p.publishTraces(now)
	nodes := len(p.applied.Peers)
	rested := now.Sub(p.tracer.startedAt) >= plan.TracePause(nodes, plan.TraceReplies)
	p.tracer.lookAt = now.Add(max(plan.TracePause(nodes, plan.SuspectTraceReplies), time.Second))
	var chosen *link
	var earliest time.Time
	for _, r := range p.rails {
		for _, l := range r.links {
			usable := l.traceable && r.port != nil && l.far.Up && l.peer.session != nil
			if !usable || p.applied.Topology.Trace == config.Off {
				continue
			}
			due, suspect := l.traceDue()
			ready := suspect || rested && l.conn != nil
			if ready && !due.After(now) && (chosen == nil || due.Before(earliest)) {
				chosen, earliest = l, due
			}
		}
	}
	if chosen != nil {
		p.startTrace(chosen, now)
	}
}

func (p *prober) startTrace(l *link, now time.Time) {
	var handle control.Handle
	if l.conn != nil {
		handle = l.conn.handle
	}
	target, route := p.target(l, handle), l.route()
	p.tracer.running, p.tracer.startedAt, route.tracedAt = true, now, now
	p.workers.Go(func() {
		found, err := target.trace(p.running, p.host)
		p.enqueue(func() {
			p.tracer.running = false
			if route.take(found, err, &l.rail.traces) {
				p.tracer.publishAt = time.Time{}
			}
		}, false)
	})
}

// trace asks the responder for the way back, which it traces only for a link that it holds.
func (t target) trace(ctx context.Context, near Host) (found way, err error) {
	route, err := t.route()
	if err != nil {
		return way{}, err
	}
	if found.out, err = near.Trace(ctx, route, t.spec.DSCP); err != nil {
		return found, err
	}
	reply, err := t.session.Call(ctx, control.Request{Trace: &t.handle})
	switch {
	case err != nil:
		return found, fmt.Errorf("the peer did not trace the way back: %w", err)
	case reply.Traced == nil || len(reply.Traced.Hops) > host.MaxHops:
		return found, errors.New("the peer did not trace the way back")
	case reply.Traced.Problem != "":
		err = fmt.Errorf("on the way back, %.200s", reply.Traced.Problem)
	}
	found.back = reply.Traced.Hops
	return found, err
}

// take reports whether a trace has shown the kept way to be wrong.
func (t *tracedRoute) take(found way, err error, rail *railTraces) (dropped bool) {
	rail.failure, rail.changed = err, true
	if dropped = t.kept != nil && (found.contradicts(*t.kept) || err == nil && !found.equals(*t.kept)); dropped {
		t.kept = nil
	}
	switch {
	case t.kept != nil:
	case err != nil:
		t.fruitless++
	case t.seenOnce == nil:
		t.seenOnce, t.fruitless = &found, 0
	case found.equals(*t.seenOnce):
		t.kept, t.seenOnce, t.fruitless = &found, nil, 0
		rail.agreed++
	default:
		t.seenOnce = &found
		t.fruitless++
		rail.differed++
	}
	if rail.agreed+rail.differed > comparisonsKept {
		rail.agreed, rail.differed = rail.agreed/2, rail.differed/2
	}
	return dropped
}

// publishTraces does so often in a daemon's first minutes, and then ever more seldom.
func (p *prober) publishTraces(now time.Time) {
	if now.Before(p.tracer.publishAt) {
		return
	}
	p.tracer.publishAt = now.Add(min(now.Sub(p.started)/16, retraceInterval))
	for _, r := range p.rails {
		switch {
		case p.applied.Topology.Trace == config.Off:
			r.traces.published, r.traces.changed = api.Traces{}, true
		case r.traces.changed:
			r.traces.published, r.traces.changed = r.describeTraces(&p.applied.Topology), false
		}
	}
}

func (r *proberRail) describeTraces(names *config.Topology) (traces api.Traces) {
	if r.traces.isUnsteady() {
		return api.Traces{Problem: "traces of one path differ, as when switches spray packets"}
	}
	numbers := map[netip.Addr]int32{}
	number := func(hops []netip.Addr) (indexes []int32) {
		for _, address := range hops {
			if _, known := numbers[address]; !known {
				numbers[address] = int32(len(traces.Hops))
				traces.Hops = append(traces.Hops, api.Hop{Address: address, SwitchPort: names.HopAt(address)})
			}
			indexes = append(indexes, numbers[address])
		}
		return indexes
	}
	listed := map[*tracedRoute]bool{}
	for _, l := range r.links {
		if !l.traceable || listed[l.route()] {
			continue
		}
		t := l.route()
		listed[t] = true
		if t.kept == nil {
			traces.Problem = cmp.Or(errorText(r.traces.failure), "not every path has been traced yet")
			continue
		}
		trace := api.Trace{Peer: l.id.Dst, Path: l.id.Path, Out: number(t.kept.out), Back: number(t.kept.back)}
		if l.id.DstRail != r.Name {
			trace.PeerRail = l.id.DstRail
		}
		traces.Routes = append(traces.Routes, trace)
	}
	return traces
}
