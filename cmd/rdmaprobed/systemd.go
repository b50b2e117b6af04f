package main

import (
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/status"
)

// supervised is what systemd is told about.
type supervised interface {
	Ticking(limit time.Duration) bool
	Snapshot() status.Snapshot
}

// serviceManager is systemd. Without one, its methods tell nobody.
type serviceManager struct {
	log      *zap.Logger
	node     supervised
	watchdog time.Duration
	due      <-chan time.Time // when to call report
}

// superviseWith tells systemd that the daemon is ready.
func superviseWith(log *zap.Logger, node supervised) *serviceManager {
	s := &serviceManager{log: log, node: node}
	s.notify(daemon.SdNotifyReady)
	var err error
	if s.watchdog, err = daemon.SdWatchdogEnabled(false); err != nil {
		log.Warn("cannot read systemd's watchdog settings", zap.Error(err))
	} else if s.watchdog > 0 {
		s.due = time.Tick(s.watchdog / 3)
	}
	return s
}

func (s *serviceManager) report() {
	if s.node.Ticking(max(s.watchdog, time.Second)) {
		s.notify(daemon.SdNotifyWatchdog)
	}
}

func (s *serviceManager) reloading(reload func()) {
	s.notify(daemon.SdNotifyReloading + "\n" + daemon.SdNotifyMonotonicUsec())
	reload()
	s.notify(daemon.SdNotifyReady)
}

func (s *serviceManager) stopping() { s.notify(daemon.SdNotifyStopping) }

func (s *serviceManager) notify(state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		s.log.Warn("cannot notify systemd", zap.String("state", state), zap.Error(err))
	}
}
