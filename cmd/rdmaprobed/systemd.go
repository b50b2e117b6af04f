package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// Each report takes a snapshot, so the pause between them doubles from the
	// first, while links come up after a start or a reload, to the longest.
	firstReportPause   = 500 * time.Millisecond
	longestReportPause = 10 * time.Second

	// maxStatusRunes keeps a notification within the 4,096 bytes that systemd reads.
	maxStatusRunes = 500
)

// supervised is what systemd is told about.
type supervised interface {
	Ticking(limit time.Duration) bool
	Snapshot() api.Status
}

// serviceManager is systemd. Without one, its methods tell nobody.
type serviceManager struct {
	log      *zap.Logger
	node     supervised
	watchdog time.Duration    // 0 if there is none
	due      <-chan time.Time // when to call report; nil without systemd
	timer    *time.Timer
	pause    time.Duration
}

// superviseWith tells systemd that the daemon is ready.
func superviseWith(log *zap.Logger, node supervised) *serviceManager {
	s := &serviceManager{log: log, node: node, timer: time.NewTimer(firstReportPause)}
	if os.Getenv("NOTIFY_SOCKET") != "" {
		s.due = s.timer.C
	}
	var err error
	if s.watchdog, err = daemon.SdWatchdogEnabled(false); err != nil {
		log.Warn("cannot read systemd's watchdog settings", zap.Error(err))
	}
	s.ready(node.Snapshot())
	return s
}

func (s *serviceManager) ready(snapshot api.Status) {
	s.notify(daemon.SdNotifyReady, statusOf(snapshot))
	s.reportIn(firstReportPause)
}

// report feeds the watchdog if probing goes on, however its probes end.
func (s *serviceManager) report() {
	states := []string{statusOf(s.node.Snapshot())}
	if s.watchdog > 0 && s.node.Ticking(max(s.watchdog, time.Second)) {
		states = append(states, daemon.SdNotifyWatchdog)
	}
	s.notify(states...)
	s.reportIn(2 * s.pause)
}

func (s *serviceManager) reportIn(pause time.Duration) {
	s.pause = min(pause, longestReportPause)
	if s.watchdog > 0 {
		s.pause = min(s.pause, s.watchdog/3)
	}
	s.timer.Reset(s.pause)
}

func (s *serviceManager) reloading(reload func()) {
	s.notify(daemon.SdNotifyReloading, daemon.SdNotifyMonotonicUsec())
	reload()
	snapshot := s.node.Snapshot()
	s.ready(snapshot)
	if err := answerReload(snapshot.ReloadError); err != nil {
		s.log.Warn("cannot tell systemctl how the reload ended", zap.Error(err))
	}
}

// answerReload leaves the file for which packaging/systemd/reload waits: empty
// after a success. A signal has no answer, and sd_notify cannot fail a reload.
func answerReload(failure string) error {
	dir, _, _ := strings.Cut(os.Getenv("RUNTIME_DIRECTORY"), ":")
	if dir == "" {
		return nil
	}
	answer := filepath.Join(dir, "reload-error")
	if err := os.WriteFile(answer+".new", []byte(failure), 0o600); err != nil {
		return err
	}
	return os.Rename(answer+".new", answer)
}

func (s *serviceManager) stopping() { s.notify(daemon.SdNotifyStopping) }

func (s *serviceManager) notify(states ...string) {
	if _, err := daemon.SdNotify(false, strings.Join(states, "\n")); err != nil {
		s.log.Warn("cannot notify systemd", zap.Strings("states", states), zap.Error(err))
	}
}

// statusOf is the line that `systemctl status` shows: the links, and the first
// thing that is wrong with this node itself.
func statusOf(snapshot api.Status) string {
	links := map[probe.State]int{}
	for _, link := range snapshot.Links {
		links[link.State]++
	}
	line := fmt.Sprintf("%d of %d links up", links[probe.Up], len(snapshot.Links))
	for _, state := range []probe.State{probe.Down, probe.Skipped, probe.Pending} {
		if links[state] > 0 {
			line += fmt.Sprintf(", %d %s", links[state], state)
		}
	}
	if trouble := firstTrouble(snapshot); trouble != "" {
		// Cleaned of newlines too: a second line would be read as another notification.
		line += "; " + format.Clean(trouble)
	}
	return fmt.Sprintf("STATUS=%.*s", maxStatusRunes, line)
}

func firstTrouble(snapshot api.Status) string {
	if len(snapshot.Problems) > 0 {
		return snapshot.Problems[0]
	}
	for _, rail := range snapshot.Rails {
		if !rail.Up {
			return fmt.Sprintf("rail %s is down: %s", rail.Name, rail.Detail)
		}
	}
	return ""
}
