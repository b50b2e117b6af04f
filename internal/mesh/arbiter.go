package mesh

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"sync"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/text/units"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Where queue pairs run short they go to the smallest latency probe, then to
// the other latency probes, and last to the rest.
const (
	smallestLatency = iota
	otherLatency
	notLatency
	priorities
)

// railLimits are the config's limits, as they apply to one rail.
type railLimits struct {
	config.Limits
	name           string // of the node and the rail, for messages
	bytesPerSecond float64
	smallestSize   int // of the rail's latency probes
	// wanted is the queue pairs of all configured links from and to the rail, by priority.
	wanted [priorities]int
}

func newRailLimits(s *settings, r plan.Rail) railLimits {
	limits := railLimits{
		Limits: s.Limits, name: s.self.Name + "'s " + r.Name,
		bytesPerSecond: r.BytesPerSecond(), smallestSize: math.MaxInt,
	}
	for _, p := range s.Probes {
		if r.Runs(p) && p.Spec.Kind == probe.Latency {
			limits.smallestSize = min(limits.smallestSize, p.Spec.Size)
		}
	}
	for _, p := range s.Probes {
		if r.Runs(p) {
			limits.wanted[limits.priority(p.Spec)] += (len(s.targets) + s.probers) * r.Paths(p)
		}
	}
	return limits
}

func (l *railLimits) priority(spec probe.Spec) int {
	switch {
	case spec.Kind != probe.Latency:
		return notLatency
	case spec.Size > l.smallestSize:
		return otherLatency
	default:
		return smallestLatency
	}
}

// checkIdle fails if other traffic has the port. It takes a moment.
func (l railLimits) checkIdle(ctx context.Context, port Port) error {
	if share := port.Load(ctx) / l.bytesPerSecond; share > l.BusyShare {
		return probe.Errorf(probe.Busy, "%s carries %.0f%% of its rate, over limits.busy_share; root can add --force",
			l.name, 100*share)
	}
	return nil
}

// arbiter shares one rail between the prober and the responder: its queue pairs
// and memory (here), and its turns and budgets for transfers (arbiter_turns.go).
// Its methods only count, and never block.
type arbiter struct {
	mu     sync.Mutex
	limits railLimits

	total      usage
	byPeer     map[string]usage // of the links that are served
	byPriority [priorities]int  // queue pairs

	turns
}

// usage is what links hold of a rail.
type usage struct {
	queuePairs  int
	servedBytes int64
}

func (u usage) plus(other usage, times int) usage {
	return usage{u.queuePairs + times*other.queuePairs, u.servedBytes + int64(times)*other.servedBytes}
}

func newArbiter() *arbiter { return &arbiter{byPeer: map[string]usage{}} }

func (a *arbiter) configure(now time.Time, limits railLimits) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.limits = limits
	a.setRate(now, limits.bytesPerSecond*limits.BandwidthShare)
}

func (a *arbiter) currentLimits() railLimits {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.limits
}

func (a *arbiter) queuePairs() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.total.queuePairs
}

// limitError says which kind of limit a lease would exceed.
type limitError struct {
	error
	limit api.Refusal
}

func (e limitError) Unwrap() error { return e.error }

// lease takes what one end of a probe needs: the responder's for a peer, or the
// initiator's if peer is empty. The caller calls release once that end is closed.
func (a *arbiter) lease(spec probe.Spec, peer string) (release func(), err error) {
	need := usage{queuePairs: spec.QueuePairs()}
	if peer != "" {
		need.servedBytes = spec.Footprint()
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	priority := a.limits.priority(spec)
	if err := a.checkRoom(need, priority, peer); err != nil {
		return nil, err
	}
	count := func(times int) {
		a.total = a.total.plus(need, times)
		a.byPriority[priority] += times * need.queuePairs
		a.byPeer[peer] = a.byPeer[peer].plus(need, times)
		if a.byPeer[peer].queuePairs == 0 {
			delete(a.byPeer, peer)
		}
	}
	count(+1)
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		count(-1)
	}, nil
}

func (a *arbiter) checkRoom(need usage, priority int, peer string) error {
	limits := &a.limits
	noRoom := func(kind api.Refusal, key, limit string) error {
		wanted := fmt.Sprint(need.queuePairs, " more queue pairs")
		if kind == api.RefusedMemory {
			wanted = fmt.Sprint(need.servedBytes, " more bytes")
		}
		const text = "%s has no room for %s within limits.%s of %s"
		return limitError{probe.Errorf(probe.NoResources, text, limits.name, wanted, key, limit), kind}
	}
	// Links of a higher priority keep their room, whether or not their nodes have come up.
	reserved := 0
	for higher := range priority {
		reserved += max(0, limits.wanted[higher]-a.byPriority[higher])
	}
	total := a.total.plus(need, 1)
	ofPeer := a.byPeer[peer].plus(need, 1)
	switch {
	case total.queuePairs+reserved > limits.QueuePairsPerRail:
		return noRoom(api.RefusedQueuePairs, "qps_per_rail", strconv.Itoa(limits.QueuePairsPerRail))
	case peer == "":
		return nil
	case ofPeer.queuePairs > limits.QueuePairsPerPeer:
		return noRoom(api.RefusedQueuePairs, "qps_per_peer", strconv.Itoa(limits.QueuePairsPerPeer))
	case total.servedBytes > limits.MemoryPerRail:
		return noRoom(api.RefusedMemory, "memory_per_rail", units.FormatSize(limits.MemoryPerRail))
	case ofPeer.servedBytes > limits.MemoryPerPeer:
		return noRoom(api.RefusedMemory, "memory_per_peer", units.FormatSize(limits.MemoryPerPeer))
	default:
		return nil
	}
}
