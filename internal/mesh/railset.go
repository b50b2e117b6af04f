package mesh

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"syscall"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/rails"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const discoveryInterval = 3 * time.Second

// wantedRails are the config's, or the host's if it names none.
func (m *Mesh) wantedRails() (wanted []config.Rail, discovered bool, problem error) {
	m.mu.Lock()
	cfg := m.Config
	m.mu.Unlock()
	if len(cfg.Rails) == 0 {
		wanted, problem = m.Host.Discover()
		return wanted, true, problem
	}
	wanted, problem = cfg.RailsOf(m.Self.Name)
	return wanted, false, problem
}

// startRails tries each rail once. If one's listening port is taken it fails,
// and has logged nothing.
func (m *Mesh) startRails() error {
	wanted, discovered, problem := m.wantedRails()
	tries := m.tryRails(wanted, discovered)
	if i := slices.IndexFunc(tries, firstTry.portTaken); i >= 0 {
		err := fmt.Errorf("rail %s: %w", tries[i].rail.Name, tries[i].err)
		for _, try := range tries {
			if try.port != nil {
				err = errors.Join(err, try.port.Close())
			}
		}
		return err
	}
	m.addRails(tries, problem)
	m.workers.Go(func() {
		for sleep(m.life, discoveryInterval) {
			m.reconcileRails()
		}
	})
	return nil
}

// reconcileRails makes the rails those that are wanted now.
func (m *Mesh) reconcileRails() {
	m.reconciling.Lock()
	defer m.reconciling.Unlock()
	wanted, discovered, problem := m.wantedRails()

	m.mu.Lock()
	var leaving []*rail
	m.rails = slices.DeleteFunc(m.rails, func(r *rail) bool {
		i := slices.IndexFunc(wanted, func(rc config.Rail) bool { return rc.Name == r.Name })
		switch {
		case i >= 0 && samePort(r.Rail, wanted[i]):
			r.Nodes, r.Rate, r.DSCP, r.ServiceLevel = wanted[i].Nodes, wanted[i].Rate, wanted[i].DSCP, wanted[i].ServiceLevel
			r.discovered, r.unused = discovered, r.unused && discovered
			wanted = slices.Delete(wanted, i, i+1)
			return false
		case i < 0 && discovered && r.discovered: // a device that vanishes is down, and not gone
			return false
		}
		leaving = append(leaving, r)
		return true
	})
	m.mu.Unlock()

	if len(leaving) > 0 {
		m.retire(leaving)
	}
	m.addRails(m.tryRails(wanted, discovered), problem)
}

// samePort reports whether two rails differ in nothing that opening one depends on.
func samePort(a, b config.Rail) bool {
	a.Nodes, a.Rate, a.DSCP, a.ServiceLevel = b.Nodes, b.Rate, b.DSCP, b.ServiceLevel
	a.Port, b.Port = max(a.Port, 1), max(b.Port, 1)
	return reflect.DeepEqual(a, b)
}

// retire closes rails that have left m.rails. Peers hear of it first, or their
// links to them would fail.
func (m *Mesh) retire(leaving []*rail) {
	m.mu.Lock()
	m.relinkAll()
	for _, r := range leaving {
		m.Recorder.RemoveRail(r.Name)
	}
	m.mu.Unlock()

	m.tellRails()
	for _, r := range leaving {
		r.end()
	}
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
		r := &rail{Rail: rc, discovered: discovered, usageOf: map[string]usage{}, doubted: map[probe.Kind]time.Time{}}
		r.life, r.end = context.WithCancel(m.life)
		try := firstTry{rail: r}
		try.port, try.err = m.openPort(r.life, rc)
		r.unused = discovered
		tries = append(tries, try)
	}
	return tries
}

// addRails also records the problem, or none, that was met in finding them.
func (m *Mesh) addRails(tries []firstTry, problem error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.problem
	if m.problem = ""; problem != nil {
		m.problem = problem.Error()
	}
	if m.problem != before && problem != nil {
		m.Log.Error(m.problem)
	}
	for _, try := range tries {
		m.rails = append(m.rails, try.rail)
	}
	// Only now, since the number of rails decides how they pair.
	for _, try := range tries {
		m.setPort(try.rail, try.port, try.err)
		m.workers.Go(func() { m.keepOpen(try.rail, try.port) })
	}
}

func (m *Mesh) rail(name string) *rail {
	if i := slices.IndexFunc(m.rails, func(r *rail) bool { return r.Name == name }); i >= 0 {
		return m.rails[i]
	}
	return nil
}
