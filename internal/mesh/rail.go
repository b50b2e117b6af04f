package mesh

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/rails"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	discoveryInterval = 3 * time.Second
	reopenInterval    = time.Second
	// unusedInterval is longer because most such ports have no cable.
	unusedInterval = 10 * time.Second
)

// rail is a local port, whether it is open or not.
type rail struct {
	config.Rail
	// unused marks a discovered port that has never been up. It raises no alarm.
	unused bool
	port   *rails.Port    // nil while down
	info   transport.Info // of the last port
	epoch  uint64
	detail string // why it is down

	links      []*link // most important first
	connecting int
	jobs       []probe.Job // reused by each tick

	leases     sync.WaitGroup // the port is closed only once they have all ended
	queuePairs int
	servedSize int64 // bytes held for other nodes

	turns
}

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

func (m *Mesh) startRails() error {
	if len(m.Config.Rails) == 0 {
		taken := m.discover()
		m.workers.Go(func() {
			for m.sleep(discoveryInterval) {
				if err := m.discover(); err != nil { // by now it only keeps that rail down
					m.Log.Error(err.Error())
				}
			}
		})
		return taken
	}
	own, problem := m.Config.RailsOf(m.Self.Name)
	m.setProblem(problem)
	return m.addRails(own, false)
}

func (m *Mesh) discover() error {
	found, problem := m.Host.Discover()
	m.setProblem(problem)
	m.mu.Lock()
	found = slices.DeleteFunc(found, func(candidate config.Rail) bool { return m.rail(candidate.Name) != nil })
	m.mu.Unlock()
	return m.addRails(found, true)
}

func (m *Mesh) setProblem(problem error) {
	text := ""
	if problem != nil {
		text = problem.Error()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if text != m.problem && text != "" {
		m.Log.Error(text)
	}
	m.problem = text
}

func (m *Mesh) rail(name string) *rail {
	if i := slices.IndexFunc(m.rails, func(r *rail) bool { return r.Name == name }); i >= 0 {
		return m.rails[i]
	}
	return nil
}

// addRails tries each rail once before it returns, and says if its port was taken.
func (m *Mesh) addRails(configs []config.Rail, discovered bool) (taken error) {
	for _, rc := range configs {
		r := &rail{Rail: rc, unused: discovered}
		port, err := m.openPort(r)
		m.mu.Lock()
		if errors.Is(err, syscall.EADDRINUSE) {
			taken = fmt.Errorf("rail %s: %w", r.Name, err)
			r.unused, r.detail = false, err.Error() // the caller reports it
		}
		m.rails = append(m.rails, r)
		m.setPort(r, port, err)
		m.mu.Unlock()
		m.workers.Go(func() { m.keepOpen(r, port) })
	}
	return taken
}

func (m *Mesh) openPort(r *rail) (*rails.Port, error) {
	endpoint, err := m.Host.Open(r.Rail)
	if err != nil {
		return nil, err
	}
	return rails.Start(m.life, endpoint)
}

// keepOpen lets go of a port as soon as it is lost, so that its device and its
// addresses can be removed, and opens it again when it can.
func (m *Mesh) keepOpen(r *rail, port *rails.Port) {
	for {
		if port != nil {
			<-port.Life.Done()
			m.mu.Lock()
			m.setPort(r, nil, context.Cause(port.Life))
			m.mu.Unlock()
			r.leases.Wait()
			if err := port.Close(); err != nil {
				m.Log.Warn("cannot close a rail", zap.String("rail", r.Name), zap.Error(err))
			}
		}
		pause := reopenInterval
		if r.unused {
			pause = unusedInterval
		}
		if !m.sleep(pause) {
			return
		}
		var err error
		port, err = m.openPort(r)
		m.mu.Lock()
		m.setPort(r, port, err)
		m.mu.Unlock()
	}
}

// setPort records that a rail is up on port, or down for a cause.
func (m *Mesh) setPort(r *rail, port *rails.Port, cause error) {
	if port == nil && r.port == nil && cause.Error() == r.detail {
		return
	}
	r.port = port
	if port != nil {
		r.unused, r.detail, r.info, r.epoch = false, "", port.Info, m.nextSerial()
		r.fund(time.Now(), rails.Rate(r.Rail, r.info)*m.Config.Limits.BandwidthShare)
		m.Log.Info("rail is up", zap.String("rail", r.Name), zap.String("transport", r.Transport),
			zap.String("device", r.info.Device), zap.String("interface", r.info.Interface), zap.Stringers("addresses", r.info.Addresses))
	} else {
		r.detail = cause.Error()
		m.logRailDown(r)
	}

	for _, l := range r.links {
		m.restart(l)
	}
	m.dropServed(func(s *served) bool { return s.lease.rail == r })
	for _, p := range m.peers {
		m.relink(p)
	}
	m.announceRails()
}

func (m *Mesh) logRailDown(r *rail) {
	switch {
	case m.life.Err() != nil:
	case r.unused:
		m.Log.Info("not using a port", zap.String("rail", r.Name), zap.String("cause", r.detail))
	default:
		m.Log.Error("rail is down", zap.String("rail", r.Name), zap.String("cause", r.detail))
	}
}

func (m *Mesh) describeRails() control.Rails {
	described := control.Rails{Revision: m.revision}
	for _, r := range m.rails {
		described.List = append(described.List, control.Rail{
			Name: r.Name, Transport: r.Transport, Up: r.port != nil, Unused: r.unused, Epoch: r.epoch,
			LinkLayer: r.info.LinkLayer, Addresses: r.info.Addresses, Detail: r.detail,
		})
	}
	return described
}

func (m *Mesh) announceRails() {
	if m.stopping {
		return
	}
	m.revision++
	described := m.describeRails()
	for _, session := range m.clientSessions() {
		m.workers.Go(func() { session.Notify(control.Request{Rails: &described}) })
	}
}
