//go:build lab

package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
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
		output, err := cluster.Guests[2].Run(t.Context(),
			fmt.Sprintf("timeout 600 %s -count %d %s", caller, count, test.flags))
		testkit.Check(t, err)
		var report struct {
			Outcomes            map[string]int
			Last, Before, After string
		}
		testkit.Check(t, json.Unmarshal([]byte(output), &report))
		t.Logf("%s: %v", test.name, report.Outcomes)
		if !strings.Contains(report.Last, test.cause) && !strings.Contains(report.Last, "ADDR_ERROR") ||
			report.Before == "" || report.Before != report.After {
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
	testkit.Check(t, pair[1:].Start(t.Context(), fmt.Sprintf(config, "")))
	testkit.Check(t, pair[:1].Start(t.Context(),
		fmt.Sprintf(config, fmt.Sprintf("{name: ping, samples: 1, interval: 4s, timeout: 1s, paths: %d}", paths))))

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
	testkit.Check(t, pair.Start(t.Context(),
		`{peers: ["node[1-2]"], probes: [{name: setup, kind: cm, connections: 3, interval: 300ms, timeout: 20s}]}`))
	for _, n := range pair {
		awaitFlawless(t, n, 2, func(l probe.LinkStatus) bool { return l.Attempts >= 15 })
	}
}

func TestABusyOrStoppedHostBlamesItselfAndNotTheFabric(t *testing.T) {
	pair := responderOnly(t)
	n := pair[0]
	// With the delay, a sample is nearly always in flight when the daemon is stopped. The stop
	// outlasts the stall threshold and the timeout, while a pause of an emulated guest reaches neither.
	fault(t)(pair[1].Delay(t.Context(), 0, 50*time.Millisecond))
	const config = `{peers: ["node[1-2]"], rails: [{device: rxe0}],
		probes: [{name: ping, interval: 250ms, samples: 4, timeout: 2s, ack_timeout: 18, stall_threshold: 1500ms}]}`
	testkit.Check(t, pair[:1].Start(t.Context(), config))
	awaitLinks(t, n, 1, anyLink, isUp)
	awaitHostDelay := func(seconds float64) {
		testkit.Eventually(t, func() error {
			if got := metricsOf(t, n).hostDelay(); got < seconds {
				return fmt.Errorf("the host delay is %v s, want at least %v", got, seconds)
			}
			return nil
		})
	}

	before := metricsOf(t, n).hostDelay()
	const stops = "for pause in 2.5 .1 .1 .1; do kill -STOP %d; sleep $pause; kill -CONT %[1]d; sleep .1; done"
	run(t, n, fmt.Sprintf(stops, n.Daemon.PID()))
	awaitHostDelay(before + 2)

	before = metricsOf(t, n).hostDelay()
	stopHogs := fault(t)(n.Hog(t.Context(), 4))
	awaitHostDelay(before + 0.1)
	awaitRuns(t, n, 8, anyLink)
	stopHogs()

	if link := links(t, n, anyLink)[0]; link.Failures > 0 || link.Stalls > 0 {
		t.Errorf("the link is %+v", link)
	}
}

func TestAProgramThatChangesItsUserLosesRDMACM(t *testing.T) {
	output, err := cluster.Guests[0].Run(t.Context(), "chmod 666 /dev/infiniband/*; "+installCaller(t)+" -setuid 65534")
	if err == nil || !strings.Contains(output, "rdma_create_id: permission denied") {
		t.Errorf("got %v: %s", err, output)
	}
}

func installCaller(t *testing.T) string {
	built, err := lab.Build(t.Context(), "./test/e2e/caller")
	testkit.Check(t, err)
	caller, err := cluster.Install(t.Context(), built)
	testkit.Check(t, err)
	return caller
}

func TestPacketSequenceNumbersWrapUnnoticed(t *testing.T) {
	nic := strictnic.Modest()
	nic.WrapsSoon = true
	pair := strictNodes(t, plain, nic, nic)
	testkit.Check(t, pair.Start(t.Context(), `{peers: ["node[1-2]"], rails: [{device: rxe0}], probes: [
		{name: echo, op: send, interval: 250ms},
		{name: read, op: read, size: 4KiB, interval: 250ms}]}`))
	awaitFlawless(t, pair[0], 2, func(l probe.LinkStatus) bool { return l.Attempts >= 10 })
	// The reader has received no request, and so shows where both of its numbers began.
	pairs := run(t, pair[0], "rdma resource show qp link rxe0/1 type RC")
	if !regexp.MustCompile(`rq-psn 16777213 sq-psn \d{1,5} `).MatchString(pairs) {
		t.Errorf("the queue pairs are:\n%s", pairs)
	}
}
