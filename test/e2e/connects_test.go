package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/strictnic"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestFailedConnectsLeakNothingAndLeaveThePeersAlone(t *testing.T) {
	count := 30
	if long {
		count = 1000
	}
	caller := installCaller(t)
	pair := pairOf(t, 2, "{name: ping}")
	ids := run(t, pair[1], "rdma resource show cm_id")

	for _, test := range []struct{ name, flags, cause string }{
		{"a closed port", "-to 192.0.2.2:9", "nothing listens"},
		{"a listener, without a token", "-to 192.0.2.2:14793", "the listener refused it"},
		{"an unused address", "-to 192.0.2.99:14793 -timeout 50ms", "deadline"},
	} {
		output, err := cluster.Guests[2].Run(t.Context(), fmt.Sprintf("timeout 600 %s -count %d %s", caller, count, test.flags))
		must(t, err)
		var report struct {
			Outcomes            map[string]int
			Last, Before, After string
		}
		must(t, json.Unmarshal([]byte(output), &report))
		t.Logf("%s: %v", test.name, report.Outcomes)
		if !strings.Contains(report.Last, test.cause) && !strings.Contains(report.Last, "ADDR_ERROR") || report.Before == "" || report.Before != report.After {
			t.Errorf("%s: %+v", test.name, report)
		}
	}

	if now := run(t, pair[1], "rdma resource show cm_id"); now != ids {
		t.Errorf("the listener's IDs went from\n%s to\n%s", ids, now)
	}
	reliablePairs(t, pair[1], 4)
	awaitFlawless(t, pair[0], 2, isUp)
}

func TestAStormOfConnectsUnderLossEndsWithEveryLinkConnected(t *testing.T) {
	const routeErrors = 10
	paths := 40
	if long {
		paths = 200
	}
	overloaded := strictnic.Modest()
	overloaded.RouteErrors = routeErrors
	pair := strictNodes(t, plain, overloaded, strictnic.Modest())
	run(t, pair[0], "ip neighbour flush dev rail0")
	mend := fault(t)(pair[0].Lose(t.Context(), 0, 30)) // ARP too
	const config = `{peers: ["node[1-2]"], rails: [{device: rxe0, connect: cm}], probes: [%s]}`
	must(t, pair[1:].Start(t.Context(), fmt.Sprintf(config, "")))
	must(t, pair[:1].Start(t.Context(), fmt.Sprintf(config, fmt.Sprintf("{name: ping, samples: 1, interval: 4s, timeout: 1s, paths: %d}", paths))))

	awaitLinks(t, pair[0], paths, anyLink, func(l probe.LinkStatus) bool { return l.Connects > 0 })
	scraped := metricsOf(t, pair[0])
	byStep := func(step string) float64 {
		return scraped.sum("rdmaprobe_cm_step_failures_total", labels{"step": step})
	}
	if byStep("resolve_route") < routeErrors || byStep("connect") == 0 {
		t.Errorf("%v connects failed in resolve_route and %v in connect", byStep("resolve_route"), byStep("connect"))
	}
	mend()
	awaitLinks(t, pair[0], paths, anyLink, isUp)
}

// rdma_cm refuses a thread whose credentials are not those that opened its channel.
func TestAnUnprivilegedDaemonConnectsFromManyThreads(t *testing.T) {
	pair := nodes(t, 2, "GOMAXPROCS=4 "+asNobody+plain)
	for _, n := range pair {
		run(t, n, "chmod 666 /dev/infiniband/*")
	}
	must(t, pair.Start(t.Context(), `{peers: ["node[1-2]"], probes: [{name: setup, kind: cm, connections: 3, interval: 300ms, timeout: 20s}]}`))
	for _, n := range pair {
		awaitFlawless(t, n, 2, func(l probe.LinkStatus) bool { return l.Attempts >= 15 })
	}
	if help := run(t, pair[0], plain+" --help-long"); strings.Contains(help, "--user") {
		t.Errorf("the daemon offers to change its user:\n%s", help)
	}
}

func TestABusyOrStoppedHostBlamesItselfAndNotTheFabric(t *testing.T) {
	pair := responderOnly(t)
	n := pair[0]
	must(t, pair[:1].Start(t.Context(), `{peers: ["node[1-2]"], probes: [{name: ping, interval: 250ms}]}`))
	awaitLinks(t, n, 2, anyLink, func(l probe.LinkStatus) bool { return l.Attempts >= 20 })
	disturb := func(name string, moreDelay float64, disturbance func()) {
		inThreeTries(t, func() error { // the machine under the lab can stall the peer for real
			before := metricsOf(t, n)
			disturbance()
			awaitRuns(t, n, 10, anyLink)
			after := metricsOf(t, n)
			grew := func(metric string) float64 { return after.sum(metric, nil) - before.sum(metric, nil) }
			delay := after.hostDelay() - before.hostDelay()
			t.Logf("%s: %.2f s of host delay", name, delay)
			if failures, stalls := grew("rdmaprobe_failures_total"), grew("rdmaprobe_stalls_total"); delay < moreDelay || failures+stalls > 0 {
				return fmt.Errorf("%s: %v s of host delay, %v failures and %v stalls", name, delay, failures, stalls)
			}
			return nil
		})
	}

	// The sleeps are the fault itself. The first stop outlasts the probe's timeout.
	disturb("stops", 2, func() {
		run(t, n, fmt.Sprintf("for pause in 2.5 .1 .1 .1 .1 .1 .1 .1 .1 .1 .1; do kill -STOP %d; sleep $pause; kill -CONT %[1]d; sleep .01; done", n.Daemon.PID()))
	})
	for range 4 {
		hog, err := n.Start(t.Context(), "bash -c 'while :; do :; done'")
		must(t, err)
		t.Cleanup(func() { must(t, hog.Signal(context.Background(), syscall.SIGKILL)) })
	}
	disturb("hogs", 0.1, func() {})
}

func TestAProgramThatChangesItsUserLosesRDMACM(t *testing.T) {
	output, err := cluster.Guests[0].Run(t.Context(), "chmod 666 /dev/infiniband/*; "+installCaller(t)+" -setuid 65534")
	if err == nil || !strings.Contains(output, "rdma_create_id: permission denied") {
		t.Errorf("got %v: %s", err, output)
	}
}

func installCaller(t *testing.T) string {
	built, err := lab.Build(t.Context(), "./test/e2e/caller", "-ldflags=-w")
	must(t, err)
	caller, err := cluster.Install(t.Context(), built)
	must(t, err)
	return caller
}

func TestPacketSequenceNumbersWrapUnnoticed(t *testing.T) {
	nic := strictnic.Modest()
	nic.WrapsSoon = true
	pair := strictNodes(t, plain, nic, nic)
	must(t, pair.Start(t.Context(), `{peers: ["node[1-2]"], rails: [{device: rxe0}], probes: [{name: echo, op: send, interval: 250ms}, {name: read, op: read, size: 4KiB, interval: 250ms}]}`))
	awaitFlawless(t, pair[0], 2, func(l probe.LinkStatus) bool { return l.Attempts >= 10 })
	// The reader has received no request, and so shows where both of its numbers began.
	if pairs := run(t, pair[0], "rdma resource show qp link rxe0/1 type RC"); !regexp.MustCompile(`rq-psn 16777213 sq-psn \d{1,5} `).MatchString(pairs) {
		t.Errorf("the queue pairs are:\n%s", pairs)
	}
}
