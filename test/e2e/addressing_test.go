//go:build lab

package e2e

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// awaitGID returns the index at which the kernel lists an address on a device,
// or -1, once it is as present as wanted. The table follows the interface a moment later.
func awaitGID(t *testing.T, n *node.Node, device, address string, present bool) (index int) {
	t.Helper()
	gid := netip.AddrFrom16(netip.MustParseAddr(address).As16()).StringExpanded()
	testkit.Eventually(t, func() error {
		found := run(t, n,
			fmt.Sprintf("cd /sys/class/infiniband/%s/ports/1/gids && { grep -l %s ? || echo -1; }", device, gid))
		var err error
		if index, err = strconv.Atoi(strings.TrimSpace(found)); err == nil && (index >= 0) != present {
			err = fmt.Errorf("%s has %s at GID index %d", n.Name, address, index)
		}
		return err
	})
	return index
}

// stopBeforeUndoing ends the daemons ahead of the changes made so far, since
// their queue pairs pin GID slots.
func stopBeforeUndoing(t *testing.T, all node.Nodes) {
	t.Cleanup(func() { testkit.Check(t, all.Stop(context.Background())) })
}

func railNamed(t *testing.T, n *node.Node, name string) api.RailStatus {
	t.Helper()
	snapshot, err := n.Status(t.Context())
	testkit.Check(t, err)
	i := slices.IndexFunc(snapshot.Rails, func(rail api.RailStatus) bool { return rail.Name == name })
	if i < 0 {
		t.Fatalf("%s has no rail %s among %+v", n.Name, name, snapshot.Rails)
	}
	return snapshot.Rails[i]
}

func TestGIDIsFoundByAddressBeyondAHole(t *testing.T) {
	pair := nodes(t, 2, plain)
	first, second := pair[0], pair[1]
	run(t, first, "ip address add 198.18.1.1/24 dev rail0")
	change(t, first, "ip address add 198.18.2.1/24 dev rail0", "ip address flush dev rail0 to 198.18.0.0/16")
	change(t, second, "ip address add 198.18.2.2/24 dev rail0", "ip address flush dev rail0 to 198.18.0.0/16")
	hole, index := awaitGID(t, first, "rxe0", "198.18.1.1", true), awaitGID(t, first, "rxe0", "198.18.2.1", true)
	run(t, first, "ip address del 198.18.1.1/24 dev rail0")
	awaitGID(t, first, "rxe0", "198.18.1.1", false)
	if hole > index {
		t.Fatalf("the hole at %d does not come before the GID at %d", hole, index)
	}
	stopBeforeUndoing(t, pair)

	startOneWay(t, pair, `
  - {name: exchange, subnet: 198.18.2.0/24, connect: exchange}
  - {name: cm, subnet: 198.18.2.0/24, connect: cm}
  - {name: gone, subnet: 198.18.1.0/24}
  - {name: hole, device: rxe0, nodes: node1, gid_index: `+strconv.Itoa(hole)+`}`,
		"{name: small, rails: [exchange, cm]}")
	awaitFlawless(t, first, 2, isUp)
	chosen := labels{"address": "198.18.2.1", "gid": "::ffff:198.18.2.1", "gid_index": strconv.Itoa(index)}
	if rails := metricsOf(t, first).sum("rdmaprobe_rail_info", chosen); rails != 2 {
		t.Errorf("%v rails report %v, want 2: %+v", rails, chosen, railNamed(t, first, "exchange"))
	}
	for _, name := range []string{"gone", "hole"} {
		rail, usable := railNamed(t, first, name), fmt.Sprintf("%d is 198.18.2.1", index)
		if rail.Up || !strings.Contains(rail.Detail, usable) {
			t.Errorf("rail %s should be down and say that %s, but is %+v", name, usable, rail)
		}
	}
}

// node1's rail0 and node2's rail1 share no switch, so only node3 joins them.
func TestIPv6OnlyRailsConnectAcrossARouter(t *testing.T) {
	all := nodes(t, 3, plain)
	pair, router := all[:2], all[2]
	const forwarding = "echo %d >/proc/sys/net/ipv6/conf/all/forwarding"
	change(t, router, fmt.Sprintf(forwarding, 1), fmt.Sprintf(forwarding, 0))
	for rail, n := range pair {
		device, own, ipv4 := fmt.Sprintf("rxe%d", rail), fmt.Sprintf("fd00:%d::1", rail+1), n.RailAddr(rail).String()
		gateway := fmt.Sprintf("fd00:%d::3/64 dev rail%d", rail+1, rail)
		change(t, router, "ip address add "+gateway+" nodad", "ip address del "+gateway)
		change(t, n,
			fmt.Sprintf("ip address add %s/64 dev rail%d nodad && ip route add fd00::/16 via fd00:%d::3",
				own, rail, rail+1),
			fmt.Sprintf("ip route del fd00::/16 && ip address del %s/64 dev rail%d", own, rail))
		awaitGID(t, n, device, own, true)
		before := awaitGID(t, n, device, ipv4, true)
		t.Cleanup(func() {
			if after := awaitGID(t, n, device, ipv4, true); after != before {
				t.Errorf("%s's IPv4 GID moved from index %d to %d: something still held its slot",
					n.Name, before, after)
			}
		})
		change(t, n, fmt.Sprintf("ip address del %s/24 dev rail%d", ipv4, rail),
			fmt.Sprintf("ip address add %s/24 dev rail%d", ipv4, rail))
	}
	stopBeforeUndoing(t, pair)

	testkit.Check(t, pair.Start(t.Context(), pairConfig(`
  - {name: exchange, nodes: node1, device: rxe0, connect: exchange}
  - {name: exchange, nodes: node2, device: rxe1, connect: exchange}
  - {name: cm, nodes: node1, device: rxe0, connect: cm}
  - {name: cm, nodes: node2, device: rxe1, connect: cm}
  - {name: mixed, device: rxe0}`,
		"{name: large, op: read, size: 4KiB}", "{name: setup, kind: cm, rails: cm}")))
	for i, n := range pair {
		awaitLinks(t, n, 4, anyLink, func(link probe.LinkStatus) bool {
			if link.SrcRail == "mixed" { // both have a link-local GID, which would work
				return link.Reason == probe.Unreachable && strings.Contains(link.Detail, "no address family in common")
			}
			return isUp(link)
		})
		if rail, want := railNamed(t, n, "exchange"), fmt.Sprintf("fd00:%d::1", i+1); rail.GID != want {
			t.Errorf("%s uses GID %s, want %s", n.Name, rail.GID, want)
		}
	}
}
