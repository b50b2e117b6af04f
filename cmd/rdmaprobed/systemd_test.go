package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// notifySocket is systemd's end of the notifications.
type notifySocket struct {
	t    *testing.T
	name string
	conn net.PacketConn
}

func listenAsSystemd(t *testing.T) notifySocket {
	name := fmt.Sprintf("@rdmaprobed-test-%d-%s", os.Getpid(), t.Name())
	conn, err := net.ListenPacket("unixgram", name)
	testkit.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	testkit.Check(t, conn.SetDeadline(time.Now().Add(testkit.Patience)))
	return notifySocket{t, name, conn}
}

func (s notifySocket) receive() string {
	message := make([]byte, 4096)
	size, _, err := s.conn.ReadFrom(message)
	testkit.Check(s.t, err)
	return string(message[:size])
}

func (s notifySocket) await(prefix string) {
	for !strings.HasPrefix(s.receive(), prefix) { //nolint:revive // the condition does the work
	}
}

func TestSystemdIsNotifiedOfStartReloadAndStop(t *testing.T) {
	t.Parallel()
	systemd, runtimeDir := listenAsSystemd(t), t.TempDir()
	n := newNode(t, oneRail, onlyPing)
	daemon := n.daemon()
	daemon.cmd.Env = append(daemon.cmd.Env, "NOTIFY_SOCKET="+systemd.name, "WATCHDOG_USEC=150000",
		"RUNTIME_DIRECTORY="+runtimeDir)
	daemon.start()
	if first := systemd.receive(); !strings.HasPrefix(first, "READY=1\nSTATUS=") || !n.isReady() {
		t.Fatalf("received %q first, or it is not ready", first)
	}
	systemd.await("STATUS=1 of 1 links up\nWATCHDOG=1")

	n.edit("rails:", "rials:")
	daemon.signal(syscall.SIGHUP)
	systemd.await("RELOADING=1\nMONOTONIC_USEC=")
	systemd.await("READY=1\nSTATUS=1 of 1 links up; the last reload failed")
	systemd.await("STATUS=")
	answer, err := os.ReadFile(filepath.Join(runtimeDir, "reload-error"))
	if !strings.Contains(string(answer), "rials") {
		t.Errorf("the reload was answered with %q, %v", answer, err)
	}

	daemon.signal(syscall.SIGTERM)
	systemd.await("STOPPING=1")
	daemon.exits(0)
}

func TestAReloadWhoseFileHangsFailsAloneWhileTheWatchdogIsFed(t *testing.T) {
	t.Parallel()
	systemd, hung := listenAsSystemd(t), filepath.Join(t.TempDir(), "secret")
	testkit.Check(t, syscall.Mkfifo(hung, 0o600)) // opening it waits, as for a file server that hangs
	n := newNode(t, oneRail, onlyPing)
	daemon := n.daemon()
	daemon.cmd.Env = append(daemon.cmd.Env, "NOTIFY_SOCKET="+systemd.name, "WATCHDOG_USEC=1500000")
	daemon.start()
	systemd.await("STATUS=1 of 1 links up\nWATCHDOG=1")

	n.edit("control: {", "control: {secret_file: "+hung+", ")
	daemon.signal(syscall.SIGHUP)
	systemd.await("RELOADING=1")
	fed, message := 0, ""
	for !strings.HasPrefix(message, "READY=1") {
		message = systemd.receive()
		fed += strings.Count(message, "WATCHDOG=1")
	}
	if fed == 0 || !strings.Contains(message, "was not read within") || !strings.Contains(n.get("/-/healthy"), "is healthy") {
		t.Fatalf("the watchdog was fed %d times before %q, or the daemon is not healthy", fed, message)
	}

	n.edit("secret_file: "+hung+", ", "")
	daemon.signal(syscall.SIGHUP).awaitLog("reloaded")
	daemon.signal(syscall.SIGTERM).exits(0)
}

type fakeNode struct {
	ticking bool
	status  api.Status
}

func (n *fakeNode) Ticking(time.Duration) bool { return n.ticking }
func (n *fakeNode) Status() api.Status         { return n.status }

func TestTheWatchdogIsFedWhileProbesRunEvenIfTheyFail(t *testing.T) {
	systemd := listenAsSystemd(t)
	t.Setenv("NOTIFY_SOCKET", systemd.name)
	t.Setenv("WATCHDOG_USEC", "30000000")
	node := &fakeNode{
		status: api.Status{Links: []probe.LinkStatus{{State: probe.Down}}, Problems: []string{"no device"}},
	}
	notifier := newSystemdNotifier(zap.NewNop(), node)
	systemd.await("READY=1")
	for _, node.ticking = range []bool{true, false, true} {
		notifier.report()
		if received := systemd.receive(); strings.Contains(received, "WATCHDOG=1") != node.ticking {
			t.Errorf("ticking is %t, and systemd received %q", node.ticking, received)
		}
	}
}

func TestReportsAreQuickAtFirstAndThenRareButWithinTheWatchdog(t *testing.T) {
	for watchdog, want := range map[string]string{
		"":        "[500ms 1s 2s 4s 8s 10s 10s]",
		"9000000": "[500ms 1s 2s 3s 3s 3s 3s]",
	} {
		t.Setenv("NOTIFY_SOCKET", "")
		t.Setenv("WATCHDOG_USEC", watchdog)
		notifier := newSystemdNotifier(zap.NewNop(), &fakeNode{})
		var pauses []time.Duration
		for range 7 {
			pauses = append(pauses, notifier.pause)
			notifier.report()
		}
		if got := fmt.Sprint(pauses); got != want {
			t.Errorf("WATCHDOG_USEC=%s: got %s, want %s", watchdog, got, want)
		}
	}
}

func TestTheStatusIsOneShortLine(t *testing.T) {
	t.Parallel()
	links := []probe.LinkStatus{{State: probe.Up}, {State: probe.Pending}, {State: probe.Down}, {State: probe.Up}}
	rails := []api.RailStatus{{Name: "a", Up: true}, {Name: "b", Detail: "no cable"}}
	cutShort := "0 of 0 links up; " + strings.Repeat("é", maxStatusRunes-17)
	for want, status := range map[string]api.Status{
		"2 of 4 links up, 1 down, 1 pending":        {Links: links},
		"0 of 0 links up; rail b is down: no cable": {Rails: rails},
		"0 of 0 links up; bad MAINPID=1":            {Problems: []string{"bad\nMAINPID=1"}},
		cutShort:                                    {Problems: []string{strings.Repeat("é", 5000)}},
	} {
		if got := statusLine(status); got != "STATUS="+want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
