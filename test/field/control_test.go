//go:build lab && long

package field

import (
	"fmt"
	"slices"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

func TestANodeDialsFromItsListedAddress(t *testing.T) {
	const listed = "ip address add 203.0.113.3/24 dev mgmt"
	stage(t, "ip -4 address flush dev mgmt; ip address add 203.0.113.103/24 dev mgmt; "+listed,
		"ip -4 address flush dev mgmt; "+listed, guests[2])
	start(t)
	awaitPairs(t, guests[2], "rxe0>node1:rxe0 rxe0>node2:rxe0 rxe1>node1:rxe1 rxe1>node2:rxe1")
	awaitDiagnosis(t, guests[2], "", "3 of 3 nodes answered")
	expect(t, guests[2], "doctor", 0, "the daemon answers")
	expect(t, guests[2], "probe node1 --samples 200", 0)
}

func TestANodeThatAllRefuseIsAFinding(t *testing.T) {
	stage(t, `ip address add 203.0.113.103/24 dev mgmt; nft add table ip n
		nft 'add chain ip n o { type nat hook postrouting priority 100; }'
		nft add rule ip n o oifname mgmt snat to 203.0.113.103`,
		"nft delete table ip n; ip address del 203.0.113.103/24 dev mgmt", guests[2])
	start(t)
	awaitDiagnosis(t, guests[0], "the daemon on node3 is refused by its peers", "203.0.113.103")
}

func TestAClosedControlPortIsNotADeadDaemon(t *testing.T) {
	for _, verdict := range []string{"reject", "reject with tcp reset", "drop"} {
		t.Run(verdict, func(t *testing.T) {
			stage(t, addFilter+"nft add rule inet f i iifname mgmt tcp dport 14792 "+verdict, removeFilter, guests[2])
			start(t)
			const cause = "reaches us, and we cannot reach its port 14792"
			awaitDiagnosis(t, guests[0], "node3 "+cause)
			awaitDiagnosis(t, guests[2], "node3 reaches its peers, and 2 peers cannot reach its port 14792")
			// Doctor goes by the daemon's own dials, which may time out later than those of a diagnosis.
			testkit.Eventually(t, func() error {
				status, err := guests[0].Status(t.Context())
				if err == nil && !slices.ContainsFunc(status.Peers, func(p api.PeerStatus) bool { return p.Blocked }) {
					return fmt.Errorf("no peer is blocked: %+v", status.Peers)
				}
				return err
			})
			expect(t, guests[0], "doctor", 1, cause)
		})
	}
}
