//go:build lab && long

package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/strictnic"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/probe"
	"github.com/rdmaprobed/rdmaprobed/test/drill"
)

// manyLinksReceiveTransfers needs three times the completions that a queue starts with.
func manyLinksReceiveTransfers(t *testing.T, pair node.Nodes) {
	var probes []string
	for i := range 12 {
		probes = append(probes, fmt.Sprintf("{name: p%d, kind: bandwidth, op: send, size: 64, bytes: 1KiB, rx_depth: 1024}", i))
	}
	startOneWay(t, pair, "[{device: "+pair[0].Device(0)+"}]", probes...)
	awaitFlawless(t, pair[0], len(probes), isUp)
}

func TestManyLinksShareAQueueThatCannotGrow(t *testing.T) {
	nic := strictnic.Modest()
	nic.FixedQueues = true
	manyLinksReceiveTransfers(t, strictNodes(t, plain, nic, nic))
}

func TestADeadPathIsDownOnANICThatIsSlowToGiveUp(t *testing.T) {
	nic := strictnic.Modest()
	nic.LeastAckTimeout = 17
	all := strictNodes(t, plain, nic, nic, nic)
	testkit.Check(t, all.Start(t.Context(), node.MeshConfig))
	awaitLinks(t, all[0], node.LinksPerNode/2, isLatency, isUp)
	fault(t)(all[1].Drop(t.Context(), 0, ""))

	cut := func(l probe.LinkStatus) bool { return isLatency(l) && l.Dst == "node2" && l.SrcRail == "rxe0" }
	awaitLinks(t, all[0], 2, cut, func(l probe.LinkStatus) bool { return l.State == probe.Down && l.Reason == probe.Timeout })
	awaitOnlyFinding(t, all[0], "rail down: node2 rxe0")
}

// awaitOnlyFinding leaves out what rests on figures, which a busy lab can cause.
func awaitOnlyFinding(t *testing.T, n *node.Node, want string) {
	t.Helper()
	testkit.Eventually(t, func() error {
		diagnosis, err := n.Diagnose(t.Context(), api.Query{})
		var found []string
		for _, f := range diagnosis.Findings {
			restsOnFigures := f.Symptom == triage.Loss || f.Symptom == triage.Latency || f.Symptom == triage.Bandwidth
			if drill.IsOfNetwork(f) && !restsOnFigures {
				found = append(found, drill.Describe(f))
			}
		}
		if err == nil && !slices.Equal(found, []string{want}) {
			err = fmt.Errorf("want only %q:\n%s", want, drill.Printed(diagnosis))
		}
		return err
	})
}

func TestEachPathKeepsToOneMemberOfABond(t *testing.T) {
	const paths = 4
	nic := strictnic.Modest()
	nic.BondMembers = 2
	pair := strictNodes(t, plain, nic, nic)
	for i, n := range pair {
		change(t, n, "ip link add cable link rail0 type macvlan && ip link add idle type dummy && "+
			"ip link add bonded type bond mode active-backup fail_over_mac active",
			"ip link del bonded && ip link del idle && ip link del cable")
		change(t, n, fmt.Sprintf("ip link set cable master bonded && ip link set idle master bonded && "+
			"ip address add 198.18.4.%d/24 dev bonded && ip link set bonded up && "+
			"rdma link add rxe2 type rxe netdev bonded", i+1), "rdma link del rxe2")
	}
	stopBeforeUndoing(t, pair)
	startOneWay(t, pair, "[{name: exchange, device: rxe2, connect: exchange}, {name: cm, device: rxe2, connect: cm}]",
		fmt.Sprintf("{name: ping, paths: %d}", paths))
	awaitFlawless(t, pair[0], 2*paths, isUp)
	testkit.Check(t, pair[0].StopDaemon(t.Context()))
	testkit.Check(t, pair[0].StartDaemon(t.Context()))
	awaitFlawless(t, pair[0], 2*paths, isUp)

	memberOf, used := map[uint32]int{}, map[int]bool{}
	for _, n := range pair {
		log := readStrictLog(t, n)
		if len(log.Pins) != len(log.Connections) {
			t.Errorf("%s pinned %d of %d queue pairs", n.Name, len(log.Pins), len(log.Connections))
		}
		for _, pin := range log.Pins {
			if earlier, seen := memberOf[pin.FlowLabel]; seen && earlier != pin.Member {
				t.Errorf("on %s, flow label %d has moved to member %d", n.Name, pin.FlowLabel, pin.Member)
			}
			memberOf[pin.FlowLabel], used[pin.Member] = pin.Member, true
		}
	}
	if len(memberOf) != 2*paths || len(used) != nic.BondMembers {
		t.Errorf("the members by flow label are %v", memberOf)
	}
}

// More entries than one query of the table has room for, with a hole among them.
func TestAnAddressLateInALongGIDTableIsFound(t *testing.T) {
	pair := nodes(t, 2, plain)
	for i, n := range pair {
		change(t, n, fmt.Sprintf("seq 40 | sed 's|.*|address add 198.19.&.%d/24 dev rail0|' | ip -batch - && "+
			"ip address del 198.19.5.%[1]d/24 dev rail0", i+1), "ip address flush dev rail0 to 198.19.0.0/16")
	}
	stopBeforeUndoing(t, pair)
	startOneWay(t, pair, "[{name: late, subnet: 198.19.40.0/24}]", "{name: ping}")
	awaitFlawless(t, pair[0], 1, isUp)
	if rail := railNamed(t, pair[0], "late"); rail.Address != "198.19.40.1" {
		t.Errorf("got %+v", rail)
	}
}
