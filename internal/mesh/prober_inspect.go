package mesh

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// While a pair's links fail, its hosts are inspected after pauses that double between these two.
const firstInspectionPause, lastInspectionPause = 500 * time.Millisecond, 8 * time.Second

// tablesSettle is how long after a link passes the hosts' tables may still be from before.
const tablesSettle = time.Second

// inspection is what the hosts' own networks show of one pair of ports.
type inspection struct {
	running bool
	next    time.Time
	pause   time.Duration

	fault *api.HostFault
	// unconfirmed is set if the last reading lacked the fault. A mended link fails for a moment longer, so it takes two.
	unconfirmed bool
	// harmless is what the hosts showed while the pair worked, as they do with proxy ARP.
	harmless api.Cause
	compared bool // harmless has been read

	searched []string // the peer's other rails that the local one has been tried with
	reached  string   // the one of them that answered
}

func (l *link) inspection() *inspection {
	pair := pairOf(l.id)
	if l.peer.inspections[pair] == nil {
		l.peer.inspections[pair] = &inspection{}
	}
	return l.peer.inspections[pair]
}

// notePass takes a latency run that passed.
func (p *prober) notePass(l *link, now time.Time) {
	pair, in := pairOf(l.id), l.inspection()
	switch {
	case l.passedAt.IsZero():
		l.passedAt, l.rail.worked = now, true
		p.noteAnswer(l)
		if !l.peer.anyDown(func(id probe.LinkID) bool { return pairOf(id) == pair }) {
			l.peer.inspections[pair] = &inspection{harmless: in.harmless, compared: in.compared}
		}
	case !in.compared && now.Sub(l.passedAt) > tablesSettle && p.canInspect(l):
		in.compared = true
		passedAt := l.passedAt
		p.inspect(l, nil, func(fault *api.HostFault, _ string) {
			if fault != nil && l.passedAt.Equal(passedAt) && fault.Cause != api.SmallMTU {
				in.harmless = fault.Cause
			}
		})
	}
}

func (peer *peer) anyDown(chosen func(probe.LinkID) bool) bool {
	for id, l := range peer.links {
		if id.Kind == probe.Latency && chosen(id) && l.metrics.State() == probe.Down {
			return true
		}
	}
	return false
}

func (p *prober) canInspect(l *link) bool {
	return l.rail.port != nil && l.far.Up && l.rail.Transport == probe.TransportVerbs && l.peer.Name != p.name
}

// noteFailure takes a latency run that failed, and returns what the hosts have shown of it so far.
func (p *prober) noteFailure(l *link, reason probe.Reason, now time.Time) *api.HostFault {
	l.passedAt = time.Time{}
	if !p.canInspect(l) || reason == probe.PeerDown || reason == probe.NoReply {
		return nil
	}
	in := l.inspection()
	if in.running || now.Before(in.next) {
		return in.fault
	}
	in.running = true
	search := p.nextSearch(l, in)
	p.inspect(l, search, func(fault *api.HostFault, searched string) {
		in.running = false
		in.pause = min(max(2*in.pause, firstInspectionPause), lastInspectionPause)
		in.next = p.clock.Now().Add(in.pause)
		if searched != "" {
			in.searched = append(in.searched, searched)
		}
		if in.update(fault) && fault.Cause != "" {
			p.log.Warn("a link fails for a fault of the host's network", zap.String("rail", l.id.SrcRail),
				zap.String("peer", l.id.Dst), zap.String("cause", string(fault.Cause)),
				zap.String("detail", fault.Detail))
		}
	})
	return in.fault
}

// update takes a reading, and reports whether it shows a new fault.
func (in *inspection) update(fault *api.HostFault) (isNew bool) {
	if fault != nil && fault.Cause != "" && fault.Cause == in.harmless {
		fault = nil
	}
	hasCause := func(f *api.HostFault) bool { return f != nil && f.Cause != "" }
	if hasCause(in.fault) && !hasCause(fault) && !in.unconfirmed {
		in.unconfirmed = true
		return false
	}
	in.unconfirmed = false
	if fault != nil && in.fault != nil && *fault == *in.fault {
		return false
	}
	in.fault = fault
	if fault != nil && fault.Cause == api.Miscabled {
		in.reached = fault.Reached
	}
	return fault != nil
}

// search asks whether a local port reaches another of the peer's ports, and not its own partner.
type search struct{ other, own trial }

// nextSearch picks a port of the peer that fails too, in another subnet. Hosts that answer
// ARP only for the interface that is asked show exchanged cables in no other way.
func (p *prober) nextSearch(l *link, in *inspection) *search {
	near := l.rail.Info.Addresses
	if l.peer.session == nil || plan.SharedSubnets(near, l.far.Addresses) == 0 {
		return nil
	}
	for _, other := range l.peer.rails.List {
		isNext := other.Name == in.reached || in.reached == "" && !slices.Contains(in.searched, other.Name)
		fails := func(id probe.LinkID) bool { return id.DstRail == other.Name }
		if isNext && other.Up && plan.SharedSubnets(near, other.Addresses) == 0 && l.peer.anyDown(fails) {
			crossed := plan.Pair{Near: l.id.SrcRail, Far: other.Name}
			return &search{p.newTrial(l.peer, crossed), p.newTrial(l.peer, pairOf(l.id))}
		}
	}
	return nil
}

func (s *search) finds(ctx context.Context) bool {
	path, known := s.other.path()
	// The own partner is tried last, since an outage of both may just have ended.
	return known && !path.Gateway.IsValid() && s.other.isAnswered(ctx) && !s.own.isAnswered(ctx)
}

// inspect reads both hosts' networks on a goroutine of its own, and then calls done on the prober's.
// searched names the rail of the search, if that was needed.
func (p *prober) inspect(l *link, s *search, done func(fault *api.HostFault, searched string)) {
	own := p.railSet.list.Load().describe().List
	near := plan.End{Node: p.name, Rails: own}
	near.Rail, _ = plan.FindRail(own, l.id.SrcRail)
	far := plan.End{Node: l.id.Dst, Rail: l.far, Rails: l.peer.rails.List}
	session, pathMTU := l.peer.session, l.pathMTU
	p.workers.Go(func() {
		readPaths(p.ctx, p.host, session, &near, &far)
		fault, searched := plan.Explain(near, far, pathMTU), ""
		if s != nil && fault != nil && fault.Cause == "" {
			searched = s.other.far.Name
			if s.finds(p.ctx) {
				fault = plan.Miscabled(near, far, searched)
			}
		}
		p.enqueue(func() { done(fault, searched) }, false)
	})
}

// readPaths gives two ends their addresses, and what their hosts know of the path between those.
// What cannot be read stays unknown, as the far end's does without a session or from an older daemon.
func readPaths(ctx context.Context, paths Host, session *control.Session, near, far *plan.End) {
	near.Address, far.Address = transport.PairAddresses(near.Rail.Addresses, far.Rail.Addresses)
	if near.Rail.LinkLayer != probe.Ethernet || !near.Address.IsValid() {
		return
	}
	request := control.Inspect{Rail: far.Rail.Name, From: near.Address, To: far.Address}
	if path, err := paths.Path(near.Address, far.Address); err == nil {
		near.Path, request.Neighbour = &path, path.Neighbour
	}
	if session == nil {
		return
	}
	if reply, err := session.Call(ctx, control.Request{Inspect: &request}); err == nil && reply.Inspected != nil {
		far.Path, far.Holders = &reply.Inspected.Path, reply.Inspected.Holders
		near.Holders = paths.InterfacesWith(far.Path.Neighbour)
	}
}
