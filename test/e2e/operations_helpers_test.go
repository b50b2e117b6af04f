//go:build lab

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// bothWaysToConnect names each rail after how it connects.
const bothWaysToConnect = `
  - {name: exchange, device: rxe0, connect: exchange}
  - {name: cm, device: rxe1, connect: cm}`

// pairConfig is for node1 and node2. No limit holds a probe back, and the
// timeouts outlast the pauses of an emulated guest.
func pairConfig(rails string, probes ...string) string {
	return fmt.Sprintf(`
peers: ["node[1-2]"]
rails: %s
defaults: {timeout: 20s, ack_timeout: 18, samples: 3, interval: 1s}
limits: {bandwidth_share: 100%%, busy_share: 100%%}
probes: [%s]
`, rails, strings.Join(probes, ", "))
}

// startOneWay starts the first node with the probes, and the second with none.
func startOneWay(t *testing.T, pair node.Nodes, rails string, probes ...string) {
	t.Helper()
	testkit.Check(t, pair[0].Configure(t.Context(), pairConfig(rails, probes...)))
	testkit.Check(t, pair[1].Configure(t.Context(), pairConfig(rails)))
	testkit.Check(t, pair.Each(func(n *node.Node) error { return n.StartDaemon(t.Context()) }))
}

func ofProbe(name string) func(probe.LinkStatus) bool {
	return func(link probe.LinkStatus) bool { return link.Probe == name }
}

// awaitFlawless waits until each of a node's count links is in the state
// wanted. It gives up at the first failed attempt, which waiting cannot undo.
func awaitFlawless(t *testing.T, n *node.Node, count int, wanted func(probe.LinkStatus) bool) {
	t.Helper()
	awaitLinks(t, n, count, func(link probe.LinkStatus) bool {
		if link.Failures > 0 {
			t.Fatalf("%s has %+v", n.Name, link)
		}
		return true
	}, wanted)
}

// probeBothRails probes on demand, and returns a result for each way to connect.
func probeBothRails(t *testing.T, n *node.Node, args string) []api.Summary {
	t.Helper()
	results, err := n.Probe(t.Context(), args)
	testkit.Check(t, err)
	if len(results) != 2 || results[0].SrcRail != "exchange" || results[1].SrcRail != "cm" {
		t.Fatalf("probe %s gave %+v, want a result for each rail", args, results)
	}
	return results
}
