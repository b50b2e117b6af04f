package mesh

import (
	"strconv"
	"sync"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/rails"
	"github.com/rdmaprobed/rdmaprobed/internal/text/units"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// usage is what links hold of a rail.
type usage struct {
	queuePairs int
	byRank     [ranks]int // the same queue pairs
	servedSize int64      // bytes held for other nodes
}

func (u *usage) add(other usage, times int) {
	u.queuePairs += times * other.queuePairs
	for rank := range u.byRank {
		u.byRank[rank] += times * other.byRank[rank]
	}
	u.servedSize += int64(times) * other.servedSize
}

// lease is a share of a rail's limits, and a hold on its port.
type lease struct {
	usage
	rail *rail
	port *rails.Port
	hold *sync.WaitGroup
	rank int
	peer string // whom it serves; empty for a link of ours
}

// lease takes from a rail that is up what one end of a probe needs: the
// responder's for a peer, or the initiator's if peer is empty.
func (m *Mesh) lease(r *rail, spec probe.Spec, peer string) (lease, *control.Refusal) {
	l := lease{usage: usage{queuePairs: spec.QueuePairs()}, rail: r, port: r.port, hold: r.leases, peer: peer}
	l.rank = m.rankOn(r, spec)
	if l.byRank[l.rank] = l.queuePairs; peer != "" {
		l.servedSize = spec.Footprint()
	}
	if refusal := m.checkLimits(l); refusal != nil {
		return l, refusal
	}
	l.count(+1)
	l.hold.Add(1)
	return l, nil
}

func (m *Mesh) checkLimits(l lease) *control.Refusal {
	limits, all, theirs := m.Config.Limits, l.rail.usage, l.rail.usageOf[l.peer]
	noRoom := func(cause api.Refusal, wanted, key, limit string) *control.Refusal {
		if l.peer != "" {
			m.refusals[cause]++
		}
		return control.Refuse(probe.NoResources, "%s's %s has no room for %s within limits.%s of %s", m.Self.Name, l.rail.Name, wanted, key, limit)
	}
	pairs, memory := strconv.Itoa(l.queuePairs)+" more queue pairs", strconv.FormatInt(l.servedSize, 10)+" more bytes"
	switch {
	case all.queuePairs+m.reserved(l.rail, l.rank)+l.queuePairs > limits.QueuePairsPerRail:
		return noRoom(api.RefusedQueuePairs, pairs, "qps_per_rail", strconv.Itoa(limits.QueuePairsPerRail))
	case l.peer == "":
		return nil
	case theirs.queuePairs+l.queuePairs > limits.QueuePairsPerPeer:
		return noRoom(api.RefusedQueuePairs, pairs, "qps_per_peer", strconv.Itoa(limits.QueuePairsPerPeer))
	case all.servedSize+l.servedSize > limits.MemoryPerRail:
		return noRoom(api.RefusedMemory, memory, "memory_per_rail", units.FormatSize(limits.MemoryPerRail))
	case theirs.servedSize+l.servedSize > limits.MemoryPerPeer:
		return noRoom(api.RefusedMemory, memory, "memory_per_peer", units.FormatSize(limits.MemoryPerPeer))
	}
	return nil
}

func (l lease) count(times int) {
	r := l.rail
	theirs := r.usageOf[l.peer]
	r.add(l.usage, times)
	theirs.add(l.usage, times)
	if r.usageOf[l.peer] = theirs; theirs.queuePairs == 0 {
		delete(r.usageOf, l.peer)
	}
}

func (l lease) end() {
	l.count(-1)
	l.hold.Done()
}

// dispose frees what a lease was for, without holding anybody up, and ends it.
func (m *Mesh) dispose(l lease, free func() error) {
	m.workers.Go(func() {
		if err := free(); err != nil {
			m.Log.Warn("cannot free a connection", zap.String("rail", l.rail.Name), zap.Error(err))
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		l.end()
	})
}

// Where queue pairs run short they go to the smallest latency probe, then to
// the other latency probes, and last to the rest.
const (
	smallRank = iota
	latencyRank
	lastRank
	ranks
)

func (m *Mesh) rankOn(r *rail, spec probe.Spec) int {
	if spec.Kind != probe.Latency {
		return lastRank
	}
	for i := range m.Config.Probes {
		if other := &m.Config.Probes[i]; other.Spec.Kind == probe.Latency && other.Spec.Size < spec.Size && runsOn(other, r) {
			return latencyRank
		}
	}
	return smallRank
}

// reserved is what the links ahead of a rank have yet to take, to all our peers
// and from all our probers, whether or not those have come up.
func (m *Mesh) reserved(r *rail, rank int) (queuePairs int) {
	var wanted [ranks]int
	for i := range m.Config.Probes {
		if configured := &m.Config.Probes[i]; runsOn(configured, r) {
			wanted[m.rankOn(r, configured.Spec)] += (len(m.peers) + m.probers) * pathsOn(r, *configured)
		}
	}
	for ahead := range rank {
		queuePairs += max(0, wanted[ahead]-r.byRank[ahead])
	}
	return queuePairs
}
