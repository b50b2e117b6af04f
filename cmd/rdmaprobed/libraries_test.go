//go:build fabric && psm2

package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/sharedmem"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const everyTransport = `rails:
- {name: base, transport: tcp}
- {name: tcp, transport: fabric, provider: tcp}
- {name: shm, transport: fabric, provider: shm}
- {name: opa, transport: psm2}
`

// A killed peer's shared memory is silent, so only the timeout ends a run there.
const impatientDefaults = `probes:
- {name: small, built_in: true, op: write, timeout: 4s}
- {name: large, built_in: true, op: read, size: 4KiB, timeout: 4s}
- {name: bandwidth, built_in: true, kind: bandwidth, timeout: 4s}
- {name: cm, built_in: true, kind: cm}
`

func sharingMemory(t *testing.T, sections ...string) (a, b *node, host *sharedmem.Host) {
	host, err := sharedmem.New()
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, host.Close()) })
	a, b = newPair(t, sections...)
	a.wrap, b.wrap = host.Command, host.Command
	return a, b, host
}

// awaitEveryTransport waits for the default probes, of which cm needs connections.
func (n *node) awaitEveryTransport() {
	n.t.Helper()
	n.await("have every link up", func() bool {
		links := n.fetchStatus().Links
		return len(links) == 16 && !slices.ContainsFunc(links, func(l probe.LinkStatus) bool {
			if l.Kind == probe.CM && (l.SrcRail == "shm" || l.SrcRail == "opa") {
				return l.Reason != probe.Unsupported
			}
			return l.State != probe.Up
		})
	})
}

func TestLibrariesCarryProbesBesideEachOtherAndOutliveAKilledPeer(t *testing.T) {
	a, b, _ := sharingMemory(t, everyTransport, impatientDefaults, noLimits)
	b.run()
	a.run().awaitEveryTransport()
	b.awaitEveryTransport()
	a.status().exits(0).prints("base", "tcp", "shm", "opa")
	doctor := a.prepare("doctor", "--config.file", a.file, "--url", "http://"+a.web).start()
	doctor.wait()
	doctor.prints("tcp: fabric over tcp", "shm: fabric over shm", "opa: psm2")
	var answer api.ProbeReport
	for _, kind := range []string{"latency", "bandwidth"} {
		measured := a.probe("b", "--json", "--kind", kind)
		measured.wait() // a busy host may withhold a rate, which is exit status 2
		measured.decode(&answer)
		failed := func(s api.Summary) bool { return s.Attempts == 0 || s.Reason != "" }
		if len(answer.Results) != 4 || slices.ContainsFunc(answer.Results, failed) {
			t.Errorf("%s: got %+v", kind, answer)
		}
	}

	response, err := http.Get("http://" + a.web + "/metrics")
	testkit.Check(t, err)
	defer response.Body.Close()
	scraped, err := io.ReadAll(response.Body)
	testkit.Check(t, err)
	counters := regexp.MustCompile(`(?m)^rdmaprobe_psm2_\w+_total\{.*src_rail="opa"\} .*$`).FindAll(scraped, -1)
	if len(counters) != 13 || !regexp.MustCompile(`rdmaprobe_psm2_tx_rndv_bytes_total\{.*\} [1-9]`).Match(scraped) {
		t.Errorf("the counters of PSM2 are %s", counters)
	}

	b.signal(syscall.SIGKILL).wait()
	a.await("fail every latency link", func() bool {
		return !slices.ContainsFunc(a.fetchStatus().Links, func(l probe.LinkStatus) bool {
			return l.Kind == probe.Latency && l.Reason != probe.PeerDown
		})
	})
	execute(t, "diagnose", "--url", "http://"+a.web).exits(1).prints("the daemon on b")
	b.run()
	a.awaitEveryTransport()
	b.awaitEveryTransport()
}

func TestLibrariesLeaveSIGTERMCleanAndNoSharedMemoryBehind(t *testing.T) {
	a, b, host := sharingMemory(t, everyTransport, "probes: [{name: ping, kind: latency, op: send, interval: 50ms}]\n")
	b.run()
	a.run().awaitLinks(4, probe.Up)
	b.signal(syscall.SIGTERM).exits(0)
	a.awaitLinks(4, probe.Skipped)
	a.signal(syscall.SIGINT).exits(0)
	if left, err := host.Files(); len(left) > 0 || err != nil {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestLibrariesThatCannotServeARailTakeDownThatRailAlone(t *testing.T) {
	t.Parallel()
	shadows := t.TempDir()
	for _, name := range []string{"libfabric.so.1", "libpsm2.so.2"} {
		testkit.Check(t, os.WriteFile(filepath.Join(shadows, name), nil, 0o644))
	}
	for _, test := range []struct{ rail, env, want string }{
		{"transport: fabric, provider: tcp", "LD_LIBRARY_PATH=" + shadows, "install libfabric1"},
		{"transport: psm2", "LD_LIBRARY_PATH=" + shadows, "install libpsm2-2"},
		{"transport: fabric, provider: nosuch", "", `no provider "nosuch"; choose from .*shm, .*tcp`},
		{"transport: fabric, provider: tcp, device: no_such_0", "", "it offers .*lo with 127.0.0.1"},
		{"transport: psm2, device: hfi1_9", "", "there is no Omni-Path adapter"},
	} {
		n := newNode(t, fmt.Sprintf("rails: [{name: bad, %s}, {name: base, transport: tcp}]\n", test.rail), onlyPing)
		n.wrap = func(argv ...string) []string { return slices.Concat([]string{"env"}, strings.Fields(test.env), argv) }
		n.run().await("probe on the other rail", func() bool {
			return slices.ContainsFunc(n.fetchStatus().Links, func(l probe.LinkStatus) bool {
				return l.SrcRail == "base" && l.State == probe.Up
			})
		})
		want := regexp.MustCompile(test.want)
		if bad := n.fetchStatus().Rails[0]; bad.Up || !want.MatchString(bad.Detail) {
			t.Errorf("%s: got %+v", test.rail, bad)
		}
		doctor := n.prepare("doctor", "--json", "--config.file", n.file, "--url", "http://"+n.web).start().exits(1)
		if !strings.Contains(doctor.stdout.String(), "bad: ") {
			doctor.fatal("to name the rail")
		}
		n.signal(syscall.SIGTERM).exits(0)
	}
}

func TestLibrariesAreLoadedOnlyForARailThatAsks(t *testing.T) {
	t.Parallel()
	for rails, want := range map[string]bool{oneRail: false, "rails: [{transport: fabric, provider: tcp}]\n": true} {
		n := newNode(t, rails, noProbes).run()
		mapped, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", n.cmd.Process.Pid))
		testkit.Check(t, err)
		if got := regexp.MustCompile("libfabric|libpsm2").Match(mapped); got != want {
			t.Errorf("%s: loaded is %v", rails, got)
		}
	}
}
