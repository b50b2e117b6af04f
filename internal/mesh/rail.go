package mesh

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/rails"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	reopenInterval = time.Second
	// unusedInterval is longer because most such ports have no cable.
	unusedInterval = 10 * time.Second
)

// rail is a local port, whether it is open or not.
type rail struct {
	config.Rail
	life       context.Context // ends when it leaves the config
	end        context.CancelFunc
	discovered bool

	// unused marks a discovered port that has only ever been spare. It raises no alarm.
	unused bool
	port   *rails.Port    // nil while down
	info   transport.Info // of the last port
	epoch  uint64
	detail string // why it is down

	links      []*link // most important first
	connecting int
	jobs       []probe.Job // reused by each tick

	leases *sync.WaitGroup // of the port, which is closed only once they have all ended
	usage
	usageOf map[string]usage // by the peer that is served

	turns
	lastSetup time.Time
	doubted   map[probe.Kind]time.Time
}

func (m *Mesh) openPort(life context.Context, rc config.Rail) (*rails.Port, error) {
	endpoint, err := m.Host.Open(rc)
	if err != nil {
		return nil, err
	}
	return rails.Start(life, endpoint, func(err error) {
		m.Log.Warn("cannot read a port's traffic counters, so transfers may not yield to jobs", zap.String("rail", rc.Name), zap.Error(err))
	})
}

// keepOpen lets go of a port as soon as it is lost, so that its device and its
// addresses can be removed, and opens it again when it can.
func (m *Mesh) keepOpen(r *rail, port *rails.Port) {
	for {
		for port != nil {
			<-port.Life.Done()
			port = m.letGo(r, port)
		}
		m.mu.Lock()
		rc, pause := r.Rail, reopenInterval
		if r.unused {
			pause = unusedInterval
		}
		m.mu.Unlock()
		if !sleep(r.life, pause) {
			return
		}
		var err error
		port, err = m.openPort(r.life, rc)
		m.mu.Lock()
		m.setPort(r, port, err)
		m.mu.Unlock()
	}
}

// letGo closes a port that has ended. One that is only outdated is replaced
// first, so that the rail is never down and no link fails.
func (m *Mesh) letGo(r *rail, old *rails.Port) (replacement *rails.Port) {
	m.mu.Lock()
	rc, leases, cause := r.Rail, r.leases, context.Cause(old.Life)
	m.mu.Unlock()
	if errors.Is(cause, transport.ErrOutdated) {
		m.Log.Info("opening a rail again", zap.String("rail", r.Name), zap.Error(cause))
		replacement, cause = m.openPort(r.life, rc)
	}
	m.mu.Lock()
	m.setPort(r, replacement, cause)
	m.mu.Unlock()
	if replacement != nil {
		m.tellRails()
	}

	m.mu.Lock()
	m.dropServed(func(s *served) bool { return s.lease.port == old })
	m.mu.Unlock()
	leases.Wait()
	if err := old.Close(); err != nil {
		m.Log.Warn("cannot close a rail", zap.String("rail", r.Name), zap.Error(err))
	}
	return replacement
}

// setPort records that a rail is up on port, or down for a cause.
func (m *Mesh) setPort(r *rail, port *rails.Port, cause error) {
	if port == nil && r.port == nil && cause.Error() == r.detail {
		return
	}
	r.port = port
	if port != nil {
		r.unused, r.detail, r.info, r.epoch, r.leases = false, "", port.Info, m.nextSerial(), &sync.WaitGroup{}
		m.fundTransfers(r, time.Now())
		m.Log.Info("rail is up", zap.String("rail", r.Name), zap.String("transport", r.Transport),
			zap.String("device", r.info.Device), zap.String("interface", r.info.Interface), zap.Stringers("addresses", r.info.Addresses))
	} else {
		r.detail, r.unused = cause.Error(), r.unused && errors.Is(cause, transport.ErrSpare)
		m.logRailDown(r)
	}

	for _, l := range r.links {
		m.restart(l)
	}
	m.relinkAll()
	m.announceRails()
}

func (m *Mesh) logRailDown(r *rail) {
	switch {
	case r.life.Err() != nil:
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

// railNews is for the clients, who are to hear that the rails have changed.
func (m *Mesh) railNews() ([]*control.Session, control.Request) {
	m.revision++
	return m.clientSessions(), control.Request{Rails: new(m.describeRails())}
}

// announceRails needs the lock, and does not wait.
func (m *Mesh) announceRails() {
	if m.stopping {
		return
	}
	sessions, news := m.railNews()
	m.notify(sessions, news)
}

// tellRails takes the lock, for when peers must have heard before their links end.
func (m *Mesh) tellRails() {
	m.mu.Lock()
	sessions, news := m.railNews()
	m.mu.Unlock()
	m.tell(sessions, news)
}
