//go:build lab && long

package field

import (
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
)

const (
	addFilter    = "nft add table inet f; nft 'add chain inet f i { type filter hook input priority 0; }'; "
	removeFilter = "nft delete table inet f"
)

func TestAFrontEndNICIsSaidToHaveNeverWorked(t *testing.T) {
	stage(t, addFilter+"nft add rule inet f i iifname mgmt udp dport 4791 drop; rdma link add rxe2 type rxe netdev mgmt",
		removeFilter, guests[:3]...)
	start(t)
	const line = `discovery: {exclude: ["rxe2"]}`
	awaitDiagnosis(t, guests[0], "the fabric on rxe2 has never worked", line)
	expect(t, guests[0], "doctor", 0, "has never worked", line)
}

func TestOneAddressOnTwoNodesNamesBoth(t *testing.T) {
	stage(t, "ip -4 address flush dev rail0; ip address add 192.0.2.2/24 dev rail0", "", guests[2])
	start(t)
	const summary = "node2 rxe0 and node3 rxe0 both have 192.0.2.2"
	awaitDiagnosis(t, guests[0], summary)
	expect(t, guests[2], "doctor", 1, summary)
}

func TestAMissingRouteIsNamed(t *testing.T) {
	stageRoutedRails(t)
	start(t)
	awaitPairs(t, guests[0], byName)
	run(t, "ip route flush table 100", guests[1])
	const cause = "node2 has no route to 198.18.1.1"
	awaitDiagnosis(t, guests[0], "node2 rxe0 has no route to its peers", cause)
	expect(t, guests[1], "doctor", 1, cause)
	testkit.Check(t, guests[1].StopDaemon(t.Context()))
	expect(t, guests[1], "doctor", 1, cause)
}

func TestExchangedCablesAreNamed(t *testing.T) {
	const exchange = `ip link set rail0 down; ip link set rail1 down
		ip link set rail0 name was0; ip link set rail1 name rail0; ip link set was0 name rail1
		ip link set rail0 up; ip link set rail1 up; `
	for _, ignore := range []string{"0", "1"} {
		t.Run("with arp_ignore="+ignore, func(t *testing.T) {
			const setting = " >/proc/sys/net/ipv4/conf/all/arp_ignore"
			stage(t, "echo "+ignore+setting, "echo 0"+setting, guests[:3]...)
			stage(t, removeDevices+exchange+address+addDevices, exchange, guests[2])
			start(t)
			const summary = "node3's rxe0 and rxe1 are cabled to each other's networks"
			awaitDiagnosis(t, guests[0], summary)
			expect(t, guests[2], "doctor", 1, summary)
		})
	}
}

func TestMixedAddressFamiliesAreNamed(t *testing.T) {
	stage(t, "ip -4 address flush dev rail0; ip address add fd00:1::3/64 dev rail0 nodad", "", guests[2])
	start(t)
	const summary = "node3 rxe0 has no address family in common with its peers"
	awaitDiagnosis(t, guests[0], summary, "fd00:1::3/64")
	expect(t, guests[2], "doctor", 1, summary)
}

func TestDevicesWithoutTheirInterfacesAreExplained(t *testing.T) {
	pod := guests[2]
	stage(t, `ip netns add pod; ip link set mgmt netns pod
		ip -n pod address add 203.0.113.3/24 dev mgmt; ip -n pod link set mgmt up; ip -n pod link set lo up`,
		`ip -n pod link set mgmt netns 1; ip netns del pod; ip address add 203.0.113.3/24 dev mgmt; ip link set mgmt up`, pod)
	inPod := *pod
	inPod.Program = "ip netns exec pod " + pod.Program
	startOn(t, guests[:2])
	testkit.Check(t, inPod.Configure(t.Context(), node.MeshConfig))
	var err error
	pod.Daemon, err = pod.Start(t.Context(), inPod.Program) // the host cannot reach its status there
	testkit.Check(t, err)
	const cause = "rxe0's interface is not in this network namespace"
	awaitDiagnosis(t, guests[0], "node3 has an interface outside its daemon's network namespace", cause)
	expect(t, &inPod, "doctor", 1, cause)
}
