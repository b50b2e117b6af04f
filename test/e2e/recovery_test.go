//go:build lab

package e2e

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// pairOf starts two nodes with the same probes, and waits until their links are up.
func pairOf(t *testing.T, linksEach int, probes string) node.Nodes {
	t.Helper()
	pair := nodes(t, 2, plain)
	testkit.Check(t, pair.Start(t.Context(), `{peers: ["node[1-2]"], probes: [`+probes+`]}`))
	for _, n := range pair {
		awaitLinks(t, n, linksEach, anyLink, isUp)
	}
	return pair
}

func onRail(name string) func(probe.LinkStatus) bool {
	return func(l probe.LinkStatus) bool { return l.SrcRail == name }
}

func onFirstRail(name string) func(probe.LinkStatus) bool {
	return func(l probe.LinkStatus) bool { return l.Probe == name && l.SrcRail == "rxe0" }
}

func failsAs(reason probe.Reason) func(probe.LinkStatus) bool {
	return func(l probe.LinkStatus) bool { return l.State == probe.Down && l.Reason == reason }
}

func TestARailThatIsLostComesBackAndDisturbsNoOther(t *testing.T) {
	pair := pairOf(t, 4, "{name: ping, interval: 500ms}, {name: setup, kind: cm, interval: 1s, timeout: 10s}")
	for _, loss := range []struct {
		name, lose, restore string
		spoilsCM            bool
	}{
		{"its address is removed", "ip address del 198.51.100.2/24 dev rail1",
			"ip address replace 198.51.100.2/24 dev rail1", false},
		// Soft-RoCE fails every queue pair then, even the kernel's own for rdma_cm, which only a new device mends.
		{"its port flaps", "ip link set rail1 down", "ip link set rail1 up", true},
		// Removal blocks until the daemon has let go of the device.
		{"its device is removed", "rdma link del rxe1",
			"rdma link show rxe1/1 || rdma link add rxe1 type rxe netdev rail1", false},
	} {
		t.Run(loss.name, func(t *testing.T) {
			t.Cleanup(func() { run(t, pair[1], loss.restore) })
			run(t, pair[1], loss.lose)
			awaitLinks(t, pair[1], 2, onRail("rxe1"), failsAs(probe.RailDown))
			awaitLinks(t, pair[0], 2, onRail("rxe1"), failsAs(probe.PeerRailDown))
			run(t, pair[1], loss.restore)
			for _, n := range pair {
				awaitLinks(t, n, 4, anyLink,
					func(l probe.LinkStatus) bool { return isUp(l) || loss.spoilsCM && !isLatency(l) })
				for _, l := range links(t, n, onRail("rxe0")) {
					if l.Failures != 0 || l.Connects > 1 {
						t.Errorf("%s's other rail has %+v", n.Name, l)
					}
				}
			}
		})
	}
}

func TestADeviceThatAppearsAfterTheDaemonIsUsed(t *testing.T) {
	const addDevices = "for r in 0 1; do rdma link show rxe$r/1 || rdma link add rxe$r type rxe netdev rail$r; done"
	pair := nodes(t, 2, plain)
	change(t, pair[1], "rdma link del rxe0 && rdma link del rxe1", addDevices)
	testkit.Check(t, pair.Start(t.Context(),
		`{peers: ["node[1-2]"], probes: [{name: ping}, {name: setup, kind: cm, timeout: 10s}]}`))
	snapshot, err := pair[1].Status(t.Context())
	testkit.Check(t, err)
	if len(snapshot.Rails) != 0 || len(snapshot.Problems) != 1 ||
		!strings.Contains(snapshot.Problems[0], "no RDMA device") {
		t.Errorf("without a device the status is %+v", snapshot)
	}

	run(t, pair[1], addDevices)
	for _, n := range pair {
		awaitLinks(t, n, 4, anyLink, isUp)
	}
}

func TestDelayIsLatencyAndTotalLossFailsWhateverTheRetryCount(t *testing.T) {
	pair := pairOf(t, 4, "{name: three, retry_count: 3, samples: 1, interval: 500ms}, "+
		"{name: seven, retry_count: 7, samples: 1, interval: 500ms}")
	mend := fault(t)(pair[1].Delay(t.Context(), 0, 40e6))
	if failures := awaitRuns(t, pair[0], 4, onRail("rxe0")); failures != 0 {
		t.Errorf("a delay failed %d attempts", failures)
	}
	mend()

	mend = fault(t)(pair[1].Drop(t.Context(), 0, ""))
	awaitLinks(t, pair[0], 1, onFirstRail("three"), failsAs(probe.RetryExceeded))
	awaitLinks(t, pair[0], 1, onFirstRail("seven"), failsAs(probe.Timeout)) // Soft-RoCE would retry for ever
	mend()
	awaitLinks(t, pair[0], 2, onRail("rxe0"), func(l probe.LinkStatus) bool { return isUp(l) && l.Connects > 1 })
}

func TestPacketLossShowsAsStalls(t *testing.T) {
	pair := pairOf(t, 2, "{name: ping, interval: 250ms}")
	before := links(t, pair[0], onRail("rxe0"))[0]
	fault(t)(pair[1].Lose(t.Context(), 0, 5))
	after := awaitLinks(t, pair[0], 1, onRail("rxe0"),
		func(l probe.LinkStatus) bool { return l.Stalls >= before.Stalls+4 })[0]
	if after.Failures != 0 || metricsOf(t, pair[0]).sum("rdmaprobe_stalls_total", labels{"src_rail": "rxe0"}) < 4 {
		t.Errorf("the link is %+v", after)
	}
}

func TestAStalledResponderIsToldFromABrokenPath(t *testing.T) {
	pair := pairOf(t, 4, "{name: echo, op: send, interval: 500ms}, {name: read, op: read, samples: 1, interval: 500ms}")
	transfer, err := pair[0].Start(t.Context(), plain+" probe node2 --rail rxe1 --kind bandwidth --op send "+
		"--rx-depth 64 --bytes 1GiB --max-duration 1m --timeout 30s")
	testkit.Check(t, err)
	t.Cleanup(func() { _ = transfer.Signal(context.Background(), syscall.SIGKILL) })
	awaitTraffic(t, pair[1], 1, 1<<20)

	testkit.Check(t, pair[1].Daemon.Signal(t.Context(), syscall.SIGSTOP))
	awaitLinks(t, pair[0], 1, onFirstRail("echo"), failsAs(probe.NoReply))
	if failures := awaitRuns(t, pair[0], 2, onFirstRail("read")); failures != 0 {
		t.Errorf("%d reads failed", failures)
	}
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	code, err := transfer.Wait(ctx)
	if err != nil || code != 1 || !strings.Contains(transfer.Output(), "rnr_retry_exceeded") {
		t.Errorf("the transfer ended with %d, %v:\n%s", code, err, transfer.Output())
	}
}

// awaitTraffic waits until a rail has received so many more bytes.
func awaitTraffic(t *testing.T, n *node.Node, rail, bytes int) {
	t.Helper()
	const wait = `f=/sys/class/net/rail%d/statistics/rx_bytes; from=$(<$f)
		until (($(<$f) > from + %d)); do sleep 0.1; done`
	run(t, n, fmt.Sprintf(wait, rail, bytes))
}

func TestStoppingBothEndsInTheMiddleOfAConnectLeavesNothing(t *testing.T) {
	pair := pairOf(t, 2, "{name: setup, kind: cm, interval: 200ms, timeout: 1m}")
	for _, n := range pair {
		fault(t)(n.Drop(t.Context(), 0, ""))
	}
	for _, n := range pair {
		run(t, n, "until rdma resource show cm_id | grep -q 'rxe0.* CONNECT '; do sleep 0.1; done")
	}
	testkit.Check(t, pair.Stop(t.Context()))
	for _, n := range pair {
		reliablePairs(t, n, 0)
		if ids := run(t, n, "rdma resource show cm_id"); ids != "" {
			t.Errorf("%s is left with:\n%s", n.Name, ids)
		}
	}
}

func TestANodeThatFallsSilentAltogetherGoesOnFailing(t *testing.T) {
	pair := pairOf(t, 2, "{name: ping, interval: 500ms}")
	fault(t)(pair[1].CutManagement(t.Context()))
	fault(t)(pair[1].Cut(t.Context(), pair[0].Guest))
	awaitControl(t, pair[0], "node2", 0)
	if failures := awaitRuns(t, pair[0], 10, anyLink); failures < 2*10 {
		t.Errorf("only %d attempts failed", failures)
	}
	awaitLinks(t, pair[0], 2, anyLink, failsAs(probe.RetryExceeded))
}

func TestAPeerThatComesBackAtOtherAddressesIsFound(t *testing.T) {
	const move = "ip address del %[1]s.%[3]d/24 dev %[2]s && ip address add %[1]s.%[4]d/24 dev %[2]s"
	pair := pairOf(t, 2, "{name: ping, interval: 500ms}")
	testkit.Check(t, pair[1].KillDaemon(t.Context()))
	for network, device := range map[string]string{"203.0.113": "mgmt", "192.0.2": "rail0"} {
		change(t, pair[1], fmt.Sprintf(move, network, device, 2, 22), fmt.Sprintf(move, network, device, 22, 2))
	}
	for _, n := range pair {
		change(t, n, "sed -i 's/113.2 /113.22 /' /etc/hosts", "sed -i 's/113.22 /113.2 /' /etc/hosts")
	}
	awaitLinks(t, pair[0], 2, anyLink, func(l probe.LinkStatus) bool { return l.State == probe.Down })
	testkit.Check(t, pair[1].StartDaemon(t.Context()))
	for _, n := range pair {
		awaitLinks(t, n, 2, anyLink, isUp)
	}
}

// A host may have hundreds of virtual functions.
func TestClosingARailOpensNoOtherDevice(t *testing.T) {
	pair := nodes(t, 2, plain)
	startOneWay(t, pair, "[{name: before, device: rxe0}]", "{name: ping}")
	n := pair[0]
	awaitLinks(t, n, 1, anyLink, isUp)
	testkit.Check(t, n.Configure(t.Context(), pairConfig("[{name: after, device: rxe0}]", "{name: ping}")))
	testkit.Check(t, n.Daemon.Signal(t.Context(), syscall.SIGHUP))
	awaitLinks(t, n, 1, onRail("after"), isUp)
	awaitRuns(t, n, 2, onRail("after"))
	opened := run(t, n, fmt.Sprintf("ls -l /proc/%d/fd | grep -o 'uverbs[0-9]*$' | sort -u", n.Daemon.PID()))
	if len(strings.Fields(opened)) != 1 {
		t.Errorf("it holds %q", opened)
	}
}

// librdmacm keeps its last device open for as long as the process lives.
func TestRemovingTheLastDeviceFailsItsLinksAndEndsWithTheDaemonAtTheLatest(t *testing.T) {
	t.Cleanup(func() {
		run(t, nodes(t, 2, plain)[1], "for r in 0 1; do rdma link add rxe$r type rxe netdev rail$r; done")
	})
	pair := pairOf(t, 2, "{name: ping, interval: 500ms}")
	removal, err := pair[1].Start(t.Context(), "bash -c 'rdma link del rxe0 && rdma link del rxe1 && echo removed'")
	testkit.Check(t, err)
	awaitLinks(t, pair[1], 2, anyLink, failsAs(probe.RailDown))
	awaitLinks(t, pair[0], 2, anyLink, failsAs(probe.PeerRailDown))
	awaitRuns(t, pair[0], 4, anyLink)
	t.Logf("while the daemon runs: %q", removal.Output())
	testkit.Check(t, pair[1].StopDaemon(t.Context()))
	testkit.Eventually(t, func() error {
		if removal.Output() != "removed\n" {
			return fmt.Errorf("the removal printed %q", removal.Output())
		}
		return nil
	})
}
