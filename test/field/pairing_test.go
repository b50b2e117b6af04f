//go:build lab && long

package field

import (
	"context"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

const byName = "rxe0>node2:rxe0 rxe0>node3:rxe0 rxe1>node2:rxe1 rxe1>node3:rxe1"

func TestARenumberedPortIsProbedAndItsFaultIsFound(t *testing.T) {
	stage(t, "rdma dev set rxe1 name rxe3", "", guests[2])
	start(t)
	awaitPairs(t, guests[0], "rxe0>node2:rxe0 rxe0>node3:rxe0 rxe1>node2:rxe1 rxe1>node3:rxe3")
	mend, err := guests[2].Drop(t.Context(), 1, "")
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, mend(context.Background())) })
	awaitDiagnosis(t, guests[0], "node3 rxe3 is down")
}

func TestAnExtraNICThatShiftsTheNamesIsListedAndFailsNothing(t *testing.T) {
	const shift = "rdma dev set rxe1 name rxe2; rdma dev set rxe0 name rxe1; rdma link add rxe0 type rxe netdev mgmt"
	stage(t, shift, "", guests[2])
	start(t)
	awaitPairs(t, guests[0], "rxe0>node2:rxe0 rxe0>node3:rxe1 rxe1>node2:rxe1 rxe1>node3:rxe2")
	awaitPairs(t, guests[2], "rxe1>node1:rxe0 rxe1>node2:rxe0 rxe2>node1:rxe1 rxe2>node2:rxe1")
	awaitDiagnosis(t, guests[0], "", "node3 rxe0: no partner", `discovery: {exclude: ["mgmt"]}`)
	expect(t, guests[2], "probe node1 --samples 200", 0, "rxe1", "rxe2")
	expect(t, guests[2], "doctor", 0, "no rail pairs with rxe0")
}

func TestPortsWithOnlyLinkLocalAddressesAreProbed(t *testing.T) {
	stage(t, "ip -4 address flush dev rail0; ip address add 169.254.7$N.1$N/16 dev rail0", "", guests[:3]...)
	start(t)
	awaitPairs(t, guests[0], byName)
	testkit.Check(t, guests[:3].AwaitMesh(t.Context(), func(int, int) {}))
	awaitDiagnosis(t, guests[0], "")
}

// stageRoutedRails gives each port a subnet of its own, and routes in a table for its address.
func stageRoutedRails(t *testing.T) {
	stage(t, `echo 1 >/proc/sys/net/ipv4/ip_forward
		for f in /proc/sys/net/ipv4/conf/*/send_redirects; do echo 0 >$f; done
		for n in 1 2 3; do ip address add 198.18.$n.254/24 dev rail0; ip address add 198.19.$n.254/24 dev rail1; done`,
		"echo 0 >/proc/sys/net/ipv4/ip_forward", guests[3])
	// The guests share a switch, so they must not answer ARP from each other's subnets.
	stage(t, `echo 2 >/proc/sys/net/ipv4/conf/all/arp_ignore
		for r in 0 1; do
			net=198.$((18 + r))
			ip -4 address flush dev rail$r
			ip address add $net.$N.1/24 dev rail$r
			ip route add $net.0.0/16 via $net.$N.254 table 10$r
			ip rule add from $net.$N.1 table 10$r
		done`, `ip rule del table 100; ip rule del table 101
		echo 0 >/proc/sys/net/ipv4/conf/all/arp_ignore`, guests[:3]...)
}

func TestRoutedRailsPairByWhatAnswers(t *testing.T) {
	stageRoutedRails(t)
	run(t, "rdma dev set rxe0 name was0; rdma dev set rxe1 name rxe0; rdma dev set was0 name rxe1", guests[2])
	start(t)
	awaitPairs(t, guests[0], "rxe0>node2:rxe0 rxe0>node3:rxe1 rxe1>node2:rxe1 rxe1>node3:rxe0")
	awaitPairs(t, guests[2], "rxe0>node1:rxe1 rxe0>node2:rxe1 rxe1>node1:rxe0 rxe1>node2:rxe0")
	awaitDiagnosis(t, guests[0], "")
}
