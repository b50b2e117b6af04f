package main

import (
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestAPortInUseIsOneLineThatNamesItsSetting(t *testing.T) {
	t.Parallel()
	n := newNode(t, "rails: [{name: down, device: no_such_0}, {name: r0, transport: tcp}]\n")
	for setting, address := range n.addresses() {
		taken, err := net.Listen("tcp", address)
		testkit.Check(t, err)
		n.daemon().start().complains(1, setting, address, "in use")
		taken.Close()
	}
}

func TestTheDefaultProbesRunOverTCP(t *testing.T) {
	t.Parallel()
	n := newNode(t, oneRail).run()
	n.awaitLinks(4, probe.Up)
	n.status().exits(0).prints("small", "large", "bandwidth", "cm")
	n.signal(syscall.SIGTERM).exits(0)
}

func TestStatusFollowsAPeerThroughStopAndCrash(t *testing.T) {
	t.Parallel()
	a, b := newPair(t, oneRail, onlyPing)
	a.status().complains(2, a.web)
	b.run()
	a.run().awaitLinks(1, probe.Up)
	a.status().exits(0).prints("ping", "r0")
	var snapshot api.Status
	a.status("--json").exits(0).decode(&snapshot)
	if snapshot.Node != "a" || len(snapshot.Links) != 1 || snapshot.Links[0].Dst != "b" {
		t.Errorf("got %+v", snapshot)
	}
	a.status("--json", "--nodes", "c[1-2]").exits(2).decode(&snapshot)
	if len(snapshot.Links) != 0 {
		t.Errorf("--nodes left %+v", snapshot.Links)
	}

	b.signal(syscall.SIGTERM).exits(0)
	a.awaitLinks(1, probe.Skipped)
	a.status().exits(2).prints("peer_stopped")
	b.run()
	a.awaitLinks(1, probe.Up)
	if failures := a.fetchStatus().Links[0].Failures; failures != 0 {
		t.Errorf("a restart caused %d failures", failures)
	}

	b.signal(syscall.SIGKILL).wait()
	a.await("peer_down", func() bool { return a.fetchStatus().Links[0].Reason == "peer_down" })
	a.status().exits(1).prints("peer_down")
}

func TestEveryLogLineIsJSONOnRequest(t *testing.T) {
	t.Parallel()
	n := newNode(t, oneRail, onlyPing).run("--log.format=json", "--log.level=debug")
	n.awaitLog(`"msg":"link is up"`)
	n.signal(syscall.SIGTERM).exits(0)
	for line := range strings.Lines(n.stderr.String()) {
		var entry struct{ Time, Level, Msg string }
		err := json.Unmarshal([]byte(line), &entry)
		if err != nil || entry.Time == "" || entry.Level == "" || entry.Msg == "" {
			t.Errorf("%q: %v", line, err)
		}
	}
}

func TestWithoutItsDeviceTheDaemonSaysSoStaysReadyAndNeverFallsBack(t *testing.T) {
	t.Parallel()
	n := newNode(t, noDevice, onlyPing).run()
	n.awaitLinks(1, probe.Down)
	snapshot := n.fetchStatus()
	rail, link := snapshot.Rails[0], snapshot.Links[0]
	if len(snapshot.Rails) != 1 || rail.Up || rail.Transport != "verbs" || link.Reason != "rail_down" ||
		link.Attempts != link.Failures {
		t.Errorf("got %+v", snapshot)
	}
	cause, remedy, _ := strings.Cut(rail.Detail, "; ")
	// The second is what a host with other devices says.
	if !strings.Contains(cause, "RDMA") && !strings.Contains(cause, "no port") || remedy == "" {
		t.Errorf("%q lacks the cause or the remedy", rail.Detail)
	}
	n.awaitLog(cause)
	n.status().exits(1).prints(cause)
	n.probe("a").exits(1).prints("rail_down", cause)
	if !n.isReady() {
		t.Error("it is not ready")
	}
	n.signal(syscall.SIGTERM).exits(0)
}

func TestWebClientsThatHoldConnectionsTakeNeitherTheDescriptorsOfProbingNorAScrapersPlace(t *testing.T) {
	t.Parallel()
	for name, headers := range map[string]string{"idle": "", "with a body that never comes": "Content-Length: 1\r\n"} {
		t.Run(name, func(t *testing.T) {
			a, b := newPair(t, oneRail, onlyPing)
			a.wrap = func(argv ...string) []string { return append([]string{"prlimit", "--nofile=256"}, argv...) }
			a.run()
			for range 300 {
				conn, err := net.Dial("tcp", a.web)
				testkit.Check(t, err)
				defer conn.Close()
				_, _ = fmt.Fprint(conn, "GET /-/ready HTTP/1.1\r\nHost: a\r\n", headers, "\r\n") // it may have been closed already
			}
			a.get("/-/healthy") // at the first try, before any of them has timed out
			b.run().awaitLinks(1, probe.Up)
			a.awaitLinks(1, probe.Up)
			a.awaitMetrics("rdmaprobe_config_last_reload_successful 1", true)
		})
	}
}
