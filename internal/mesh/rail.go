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

// startRails tries each rail once. If one's listening port is taken it fails,
// and has logged nothing.
func (m *Mesh) startRails() error {
	discovering := len(m.Config.Rails) == 0
	configs, problem := m.Config.RailsOf(m.Self.Name)
	if discovering {
		configs, problem = m.Host.Discover()
	}
	tries := m.tryRails(configs, discovering)
	if i := slices.IndexFunc(tries, firstTry.portTaken); i >= 0 {
		err := fmt.Errorf("rail %s: %w", tries[i].rail.Name, tries[i].err)
		for _, try := range tries {
			if try.port != nil {
				err = errors.Join(err, try.port.Close())
			}
		}
		return err
	}
	m.setProblem(problem)
	m.addRails(tries)
	if discovering {
		m.workers.Go(m.keepDiscovering)
	}
	return nil
}

func (m *Mesh) keepDiscovering() {
	for m.sleep(discoveryInterval) {
		found, problem := m.Host.Discover()
		m.setProblem(problem)
		m.mu.Lock()
		found = slices.DeleteFunc(found, func(candidate config.Rail) bool { return m.rail(candidate.Name) != nil })
		m.mu.Unlock()
		m.addRails(m.tryRails(found, true))
	}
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

// firstTry is a new rail with its port, or why that did not open.
type firstTry struct {
	rail *rail
	port *rails.Port
	err  error
}

func (t firstTry) portTaken() bool { return errors.Is(t.err, syscall.EADDRINUSE) }

func (m *Mesh) tryRails(configs []config.Rail, discovered bool) []firstTry {
	var tries []firstTry
	for _, rc := range configs {
		try := firstTry{rail: &rail{Rail: rc}}
		try.port, try.err = m.openPort(try.rail)
		try.rail.unused = discovered && !try.portTaken()
		tries = append(tries, try)
	}
	return tries
}

func (m *Mesh) addRails(tries []firstTry) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, try := range tries {
		m.rails = append(m.rails, try.rail)
		m.setPort(try.rail, try.port, try.err)
		m.workers.Go(func() { m.keepOpen(try.rail, try.port) })
	}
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
