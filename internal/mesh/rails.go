package mesh

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

const (
	discoveryInterval = 3 * time.Second
	reopenInterval    = time.Second
	// spareInterval is longer than reopenInterval because most spare ports have no cable.
	spareInterval = 10 * time.Second
)

// railSet opens the rails of the config, or else those that it discovers, and keeps them open.
type railSet struct {
	*node
	host Host
	// changed returns once nothing uses a port that has left the list.
	changed func()

	reconciling chan struct{} // holds a token while rails are added and removed
	editing     sync.Mutex
	list        atomic.Pointer[railList]
}

func newRailSet(n *node, host Host, changed func()) *railSet {
	s := &railSet{node: n, host: host, changed: changed, reconciling: make(chan struct{}, 1)}
	s.list.Store(&railList{})
	return s
}

// edit publishes a changed copy of the list. The caller then calls changed.
func (s *railSet) edit(change func(*railList)) {
	s.editing.Lock()
	defer s.editing.Unlock()
	list := *s.list.Load()
	list.revision++
	list.rails = slices.Clone(list.rails)
	change(&list)
	for _, r := range list.rails {
		if r.epoch != 0 { // a budget starts full, so it waits until the port's rate is known
			r.arbiter.configure(s.clock.Now(), newRailLimits(s.settings.Load(), r.Rail))
		}
	}
	s.list.Store(&list)
}

// openFirst tries each rail once, and logs nothing. It fails if a listening port is taken.
func (s *railSet) openFirst() (wantedRails, error) {
	wanted := findRails(s.host, s.settings.Load().Config, s.name, s.list.Load())
	wanted.open(s.host, s.list.Load())
	for _, attempt := range wanted.added {
		if errors.Is(attempt.err, syscall.EADDRINUSE) {
			return wanted, errors.Join(fmt.Errorf("rail %s: %w", attempt.Name, attempt.err), wanted.close())
		}
	}
	return wanted, nil
}

// start publishes the rails of openFirst, and goes on looking for new ones.
func (s *railSet) start(opened wantedRails) {
	s.add(opened)
	s.workers.Go(func() {
		for s.sleep(s.running, discoveryInterval) {
			s.reconcile(false)
		}
	})
}

// reconcile makes the rails those that are wanted now. After a reload it
// publishes them even if they are the same, so that the new settings take effect.
func (s *railSet) reconcile(reloaded bool) {
	s.reconciling <- struct{}{}
	defer func() { <-s.reconciling }()
	wanted := findRails(s.host, s.settings.Load().Config, s.name, s.list.Load())
	s.removeUnwanted(wanted)
	if len(wanted.renamed) > 0 && !reloaded { // the next round opens them, once their listeners are closed
		return
	}
	list := s.list.Load()
	wanted.open(s.host, list)
	same := errorText(wanted.problem) == list.problem && slices.Equal(wanted.excluded, list.excluded)
	if reloaded || len(wanted.added) > 0 || !same {
		s.add(wanted)
	}
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// removeUnwanted tells the peers before it closes a port, or their links would fail.
func (s *railSet) removeUnwanted(wanted wantedRails) {
	unwanted := func(r rail) bool {
		_, stays := wanted.configOf(r)
		return !stays || slices.Contains(wanted.renamed, r.Name)
	}
	before := s.list.Load().rails
	if !slices.ContainsFunc(before, unwanted) {
		return
	}
	s.edit(func(list *railList) { list.rails = slices.DeleteFunc(list.rails, unwanted) })
	s.changed()
	for _, r := range before {
		if unwanted(r) {
			r.remove()
		}
	}
}

// add publishes the new rails all at once, since their number decides how they
// pair. The others get their latest config.
func (s *railSet) add(wanted wantedRails) {
	problem := errorText(wanted.problem)
	if problem != "" && problem != s.list.Load().problem {
		s.log.Error(problem)
	}
	var added []rail
	var keepers []func()
	s.edit(func(list *railList) {
		list.problem = problem
		list.excluded = wanted.excluded
		for i := range list.rails {
			r := &list.rails[i]
			r.Rail.Rail, _ = wanted.configOf(*r)
			r.discovered = wanted.discovered
			r.spare = r.spare && wanted.discovered
		}
		for _, attempt := range wanted.added {
			ctx, remove := context.WithCancel(s.ctx)
			r := rail{
				Rail: plan.Rail{Rail: attempt.Rail}, discovered: wanted.discovered, spare: wanted.discovered,
				interfaces: attempt.interfaces, arbiter: newArbiter(), remove: remove,
			}
			r.setPort(attempt.port, attempt.err, list.revision)
			added = append(added, r)
			keepers = append(keepers, func() { s.keepOpen(ctx, r) })
		}
		list.rails = append(list.rails, added...)
	})
	for _, r := range added {
		s.logState(r)
	}
	s.changed()
	for _, keeper := range keepers {
		s.workers.Go(keeper)
	}
}

// keepOpen owns a rail's port. It closes the port as soon as that ends, so that
// its device and its addresses can be removed, and opens it again when it can.
func (s *railSet) keepOpen(ctx context.Context, r rail) {
	for ctx.Err() == nil {
		if r.port == nil {
			r = s.reopen(ctx, r)
			continue
		}
		old := r.port
		select {
		case <-ctx.Done():
			continue
		case <-old.Context().Done():
		}
		// A port that is only outdated is replaced first, so that the rail is never down and no link fails.
		var replacement Port
		cause := context.Cause(old.Context())
		if errors.Is(cause, transport.ErrOutdated) {
			s.log.Info("opening a rail again", zap.String("rail", r.Name), zap.Error(cause))
			replacement, cause = s.host.Open(r.Rail.Rail)
		}
		r = s.publishPort(r, replacement, cause)
		s.closePort(r.Name, old)
	}
	if r.port != nil {
		s.closePort(r.Name, r.port)
	}
}

// reopen waits, and then tries once to open a rail that is down.
func (s *railSet) reopen(ctx context.Context, r rail) rail {
	if current := s.list.Load().find(r.Name); current != nil {
		r.spare = current.spare // a reload may have named the port
	}
	pause := reopenInterval
	if r.spare {
		pause = spareInterval
	}
	if !s.sleep(ctx, pause) {
		return r
	}
	port, err := s.host.Open(r.Rail.Rail)
	if err != nil && err.Error() == r.detail {
		return r
	}
	return s.publishPort(r, port, err)
}

// publishPort makes it known that a rail is up on port, or down for a cause, and returns its new state.
func (s *railSet) publishPort(r rail, port Port, cause error) rail {
	listed := false
	s.edit(func(list *railList) {
		if current := list.find(r.Name); current != nil && current.arbiter == r.arbiter {
			current.setPort(port, cause, list.revision)
			r, listed = *current, true
		}
	})
	if !listed { // it is being removed, and its keeper closes the port
		r.port = port
		return r
	}
	s.logState(r)
	s.changed()
	return r
}

func (s *railSet) closePort(name string, port Port) {
	if err := port.Close(); err != nil {
		s.log.Warn("cannot close a rail", zap.String("rail", name), zap.Error(err))
	}
}

func (s *railSet) logState(r rail) {
	name := zap.String("rail", r.Name)
	switch {
	case r.port != nil:
		s.log.Info("rail is up", name, zap.String("transport", r.Transport), zap.String("device", r.Info.Device),
			zap.String("interface", r.Info.Interface), zap.Stringers("addresses", r.Info.Addresses))
	case r.spare:
		s.log.Info("not using a port", name, zap.String("cause", r.detail))
	default:
		s.log.Error("rail is down", name, zap.String("cause", r.detail))
	}
}
