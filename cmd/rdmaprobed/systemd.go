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
	// Reports are frequent while links come up after a start or a reload. Each
	// copies the whole status, so the pause then doubles up to the longest.
	firstReportPause   = 500 * time.Millisecond
	longestReportPause = 10 * time.Second

	// maxStatusRunes keeps a notification within the 4,096 bytes that systemd reads.
	maxStatusRunes = 500
)

// supervised is the part of the mesh on which systemd gets reports.
type supervised interface {
	Ticking(limit time.Duration) bool
	Status() api.Status
}

// systemdNotifier reports to systemd. Without systemd its methods do nothing.
type systemdNotifier struct {
	log      *zap.Logger
	node     supervised
	watchdog time.Duration    // 0 if there is none
	due      <-chan time.Time // when to call report; nil without systemd
	timer    *time.Timer
	pause    time.Duration
}

// newSystemdNotifier tells systemd that the daemon is ready.
func newSystemdNotifier(log *zap.Logger, node supervised) *systemdNotifier {
	s := &systemdNotifier{log: log, node: node, timer: time.NewTimer(firstReportPause)}
	if os.Getenv("NOTIFY_SOCKET") != "" {
		s.due = s.timer.C
	}
	var err error
	if s.watchdog, err = daemon.SdWatchdogEnabled(false); err != nil {
		log.Warn("cannot read systemd's watchdog settings", zap.Error(err))
	}
	s.ready(node.Status())
	return s
}

func (s *systemdNotifier) ready(status api.Status) {
	s.notify(daemon.SdNotifyReady, statusLine(status))
	s.reportIn(firstReportPause)
}

// report sends the status line, and feeds the watchdog while probes run, even if they fail.
func (s *systemdNotifier) report() {
	states := []string{statusLine(s.node.Status())}
	if s.watchdog > 0 && s.node.Ticking(max(s.watchdog, time.Second)) {
		states = append(states, daemon.SdNotifyWatchdog)
	}
	s.notify(states...)
	s.reportIn(2 * s.pause)
}

func (s *systemdNotifier) reportIn(pause time.Duration) {
	s.pause = min(pause, longestReportPause)
	if s.watchdog > 0 {
		s.pause = min(s.pause, s.watchdog/3)
	}
	s.timer.Reset(s.pause)
}

func (s *systemdNotifier) reloading() {
	s.notify(daemon.SdNotifyReloading, daemon.SdNotifyMonotonicUsec())
}

func (s *systemdNotifier) reloaded() {
	status := s.node.Status()
	s.ready(status)
	if err := answerReload(status.ReloadError); err != nil {
		s.log.Warn("cannot tell systemctl how the reload ended", zap.Error(err))
	}
}

// answerReload writes the file for which packaging/systemd/reload waits, since
// sd_notify cannot report a failed reload. The file is empty after a success.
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

func (s *systemdNotifier) stopping() { s.notify(daemon.SdNotifyStopping) }

func (s *systemdNotifier) notify(states ...string) {
	if _, err := daemon.SdNotify(false, strings.Join(states, "\n")); err != nil {
		s.log.Warn("cannot notify systemd", zap.Strings("states", states), zap.Error(err))
	}
}

// statusLine is the line that `systemctl status` shows: the links, and the first
// thing that is wrong with this node itself.
func statusLine(status api.Status) string {
	links := map[probe.State]int{}
	for _, link := range status.Links {
		links[link.State]++
	}
	line := fmt.Sprintf("%d of %d links up", links[probe.Up], len(status.Links))
	for _, state := range []probe.State{probe.Down, probe.Skipped, probe.Pending} {
		if links[state] > 0 {
			line += fmt.Sprintf(", %d %s", links[state], state)
		}
	}
	if problem := firstProblem(status); problem != "" {
		// Cleaned of newlines too: a second line would be read as another notification.
		line += "; " + format.Clean(problem)
	}
	return fmt.Sprintf("STATUS=%.*s", maxStatusRunes, line)
}

func firstProblem(status api.Status) string {
	if len(status.Problems) > 0 {
		return status.Problems[0]
	}
	for _, rail := range status.Rails {
		if !rail.Up {
			return fmt.Sprintf("rail %s is down: %s", rail.Name, rail.Detail)
		}
	}
	return ""
}
