package mesh

import (
	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/rails"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// lease is a share of a rail's limits, and a hold on its port.
type lease struct {
	rail       *rail
	port       *rails.Port
	queuePairs int
	servedSize int64
}

// lease takes from a rail that is up what one end of a probe needs.
func (m *Mesh) lease(r *rail, spec probe.Spec, role probe.Role) (lease, *control.Refusal) {
	l, limits := lease{rail: r, port: r.port, queuePairs: spec.QueuePairs()}, m.Config.Limits
	if role == probe.Responder {
		l.servedSize = spec.Footprint()
	}
	if r.queuePairs+l.queuePairs > limits.QPsPerRail {
		return l, control.Refuse(probe.NoResources, "%s's %s has no room for %d more queue pairs within limits.qps_per_rail of %d",
			m.Self.Name, r.Name, l.queuePairs, limits.QPsPerRail)
	}
	if r.servedSize+l.servedSize > limits.MemoryPerRail {
		return l, control.Refuse(probe.NoResources, "%s's %s has no room for %d more bytes within limits.memory_per_rail of %d",
			m.Self.Name, r.Name, l.servedSize, limits.MemoryPerRail)
	}
	r.queuePairs += l.queuePairs
	r.servedSize += l.servedSize
	r.leases.Add(1)
	return l, nil
}

func (l lease) end() {
	l.rail.queuePairs -= l.queuePairs
	l.rail.servedSize -= l.servedSize
	l.rail.leases.Done()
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
