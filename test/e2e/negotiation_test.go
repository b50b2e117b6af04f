//go:build lab

package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/strictnic"
	"github.com/rdmaprobed/rdmaprobed/probe"
	"github.com/rdmaprobed/rdmaprobed/verbs"
)

// mtuProbes send packets that fill the path MTU each way, and some that do not.
var mtuProbes = []string{
	"{name: small}",
	"{name: read, op: read, size: 8KiB, samples: 1, ack_timeout: 16}",
	"{name: write, op: write, size: 8KiB, samples: 1, ack_timeout: 16}",
}

func wantPathMTU(t *testing.T, n *node.Node, want float64) {
	t.Helper()
	if got := metricsOf(t, n).values("rdmaprobe_path_mtu_bytes", nil); !slices.Equal(got, []float64{want, want}) {
		t.Errorf("%s exports path MTUs %v, want %v on both rails", n.Name, got, want)
	}
}

func TestUnequalPortsAgreeOnTheSmallerMTU(t *testing.T) {
	nic := strictnic.Modest()
	nic.MTU = 4096
	pair := strictNodes(t, plain, nic, nic)
	const setMTU = "ip link set rail0 mtu %[1]d && ip link set rail1 mtu %[1]d"
	change(t, pair[0], fmt.Sprintf(setMTU, 9000), fmt.Sprintf(setMTU, 1500))
	stopBeforeUndoing(t, pair)
	testkit.Check(t, pair.Start(t.Context(), pairConfig(bothWaysToConnect, mtuProbes...)))
	for i, n := range pair {
		awaitFlawless(t, n, 6, isUp)
		wantPathMTU(t, n, 1024)
		if got, want := railNamed(t, n, "cm").MTU, []int{4096, 1024}[i]; got != want {
			t.Errorf("%s's port has an MTU of %d, want %d", n.Name, got, want)
		}
	}
}

// addJumboPort gives a node the device rxe2, with an MTU of 9000. The lab's
// switch carries no jumbo frame, so they cross it in fragments, in a tunnel.
func addJumboPort(t *testing.T, n, peer *node.Node, address string) {
	t.Helper()
	change(t, n, "modprobe ip_gre", "modprobe -r ip_gre")
	change(t, n, fmt.Sprintf("ip link add jumbo mtu 9000 type gretap remote %v nopmtudisc ignore-df", peer.RailAddr(0)),
		"ip link del jumbo")
	change(t, n, "ip address add "+address+"/24 dev jumbo && ip link set jumbo up && "+
		"rdma link add rxe2 type rxe netdev jumbo", "rdma link del rxe2")
}

func TestLosingLargePacketsLeavesSmallProbesUp(t *testing.T) {
	pair := nodes(t, 2, plain)
	addJumboPort(t, pair[0], pair[1], "198.18.3.1")
	addJumboPort(t, pair[1], pair[0], "198.18.3.2")
	stopBeforeUndoing(t, pair)
	startOneWay(t, pair, "[{name: exchange, device: rxe2, connect: exchange}, {name: cm, device: rxe2, connect: cm}]",
		mtuProbes...)
	n := pair[0]
	awaitFlawless(t, n, 6, isUp)
	wantPathMTU(t, n, 4096)

	for _, end := range pair {
		change(t, end, `nft 'add table inet jumbo; add chain inet jumbo input { type filter hook input priority 0; }; `+
			`add rule inet jumbo input udp dport 4791 meta length > 1500 drop'`, "nft delete table inet jumbo")
	}
	small := ofProbe("small")
	large := func(link probe.LinkStatus) bool { return !small(link) }
	awaitLinks(t, n, 4, large, func(link probe.LinkStatus) bool { return link.State == probe.Down })
	var before uint64
	for _, link := range links(t, n, small) {
		before = max(before, link.Attempts)
	}
	for _, link := range awaitLinks(t, n, 2, small,
		func(link probe.LinkStatus) bool { return link.Attempts > before }) {
		if !isUp(link) || link.Failures > 0 || link.Connects != 1 {
			t.Errorf("the small probe was disturbed: %+v", link)
		}
	}
}

func TestInlineStepsDownToTheDeviceLimit(t *testing.T) {
	const softRoCE = 512
	var probes []string
	for _, size := range []int{48, 49, 101, 102, softRoCE} {
		probes = append(probes, fmt.Sprintf("{name: send%d, op: send, size: %[1]d, inline: 1024}", size))
	}
	check := func(t *testing.T, pair node.Nodes, limits ...int) {
		testkit.Check(t, pair.Start(t.Context(), pairConfig("[{device: rxe0}]", probes...)))
		for i, n := range pair {
			awaitFlawless(t, n, len(probes), isUp)
			got := metricsOf(t, n).sum("rdmaprobe_probe_info", labels{"inline": strconv.Itoa(limits[i])})
			if int(got) != len(probes) {
				t.Errorf("%s should export %d inline bytes, but has %+v",
					n.Name, limits[i], railNamed(t, n, "rxe0").Probes)
			}
		}
	}
	limited := func(bytes int, setsErrno bool) strictnic.NIC {
		nic := strictnic.Modest()
		nic.Inline, nic.SetsErrno = bytes, setsErrno
		return nic
	}
	t.Run("Soft-RoCE", func(t *testing.T) { check(t, nodes(t, 2, plain), softRoCE, softRoCE) })
	t.Run("101 and 48", func(t *testing.T) {
		check(t, strictNodes(t, plain, limited(101, true), limited(48, true)), 101, 48)
	})
	t.Run("0, and 96 refused without an errno", func(t *testing.T) {
		check(t, strictNodes(t, plain, limited(0, true), limited(96, false)), 0, 96)
	})
}

func TestReadDepthIsTheSmallerOfTheTwoDevices(t *testing.T) {
	deep, shallow := strictnic.Modest(), strictnic.Modest()
	deep.Reads, deep.PeerReads, shallow.Reads, shallow.PeerReads = 128, 4, 4, 128
	pair := strictNodes(t, plain, deep, shallow)
	const reads = "kind: bandwidth, op: read, size: 1KiB, bytes: 128KiB, max_duration: 10s, depth: 32, interval: 2s"
	testkit.Check(t, pair.Start(t.Context(), pairConfig(bothWaysToConnect,
		"{name: most, "+reads+"}",
		"{name: excessive, read_depth: 128, "+reads+"}",
		"{name: two, read_depth: 2, "+reads+"}")))
	for _, n := range pair {
		awaitFlawless(t, n, 6, isUp)
	}
	for _, n := range pair {
		depths := map[int]int{}
		for _, connection := range readStrictLog(t, n).Connections {
			depths[connection.ReadsOut]++
		}
		if len(depths) != 2 || depths[4] < 8 || depths[2] < 4 { // each probe, on two rails, in two roles
			t.Errorf("%s has queue pairs by read depth %v, want 8 of 4 and 4 of 2", n.Name, depths)
		}
	}
}

func TestRelaxedOrderingReachesOnlyTheMemoryOfItsProbe(t *testing.T) {
	pair := strictNodes(t, plain, strictnic.Modest(), strictnic.Modest())
	startOneWay(t, pair, "[{device: rxe0}]",
		"{name: relaxed, kind: bandwidth, size: 64KiB, bytes: 64KiB, relaxed_ordering: true}",
		"{name: ordered, kind: bandwidth, size: 128KiB, bytes: 128KiB}",
		"{name: latency, size: 64KiB, samples: 1}")
	awaitFlawless(t, pair[0], 3, isUp)

	type region struct {
		Bytes   int
		Relaxed bool
	}
	want := map[region]bool{{64 << 10, true}: true, {128 << 10, false}: true, {64 << 10, false}: true}
	for _, n := range pair {
		got := map[region]bool{}
		for _, r := range readStrictLog(t, n).Registrations {
			got[region{r.Bytes, r.Access&verbs.RelaxedOrdering != 0}] = true
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s's registrations (-want +got):\n%s", n.Name, diff)
		}
	}
	metrics := metricsOf(t, pair[0])
	for name, relaxed := range map[string]string{"relaxed": "true", "ordered": "false", "latency": "false"} {
		if metrics.sum("rdmaprobe_probe_info", labels{"probe": name, "relaxed_ordering": relaxed}) != 1 {
			t.Errorf("probe %s is not exported with relaxed_ordering=%s", name, relaxed)
		}
	}
}
