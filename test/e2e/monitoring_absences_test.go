//go:build lab && long

package e2e

import (
	"context"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
)

// The daemons take their real time to start, so the rules run slower than they could.
func TestOnlyUnplannedAbsencesPage(t *testing.T) {
	s := startStack(t, monitoredNodes(t, "rail", "classic"), 10)
	s.awaitMesh()
	for _, n := range s.nodes {
		testkit.Check(t, n.StopDaemon(t.Context()))
		s.awaitSeries(`up{job="rdmaprobed"} == 0`, 1)
		testkit.Check(t, n.StartDaemon(t.Context()))
		s.awaitMesh()
	}

	const silent = "RdmaProberSilent: node3: rdmaprobed is not running"
	testkit.Check(t, s.nodes[2].KillDaemon(t.Context()))
	s.awaitPages("firing " + silent)
	testkit.Check(t, s.nodes[2].StartDaemon(t.Context()))
	s.awaitPages("firing "+silent, "resolved "+silent)

	listForMaintenance(t, s.nodes, "node2")
	s.awaitSeries("node:rdmaprobe_maintained:info", 1)
	powerOff(t, s.nodes[1])
	s.awaitSeries(`node:rdmaprobe_down:info{node="node2"}`, 1)
	powerOff(t, s.nodes[0])
	s.awaitPages("firing "+silent, "resolved "+silent,
		"firing RdmaNodeDown: node1 is down: it answers neither probes, nor its peers over TCP, nor scrapes")
}

// powerOff lasts until the test ends.
func powerOff(t *testing.T, n *node.Node) {
	n.CutPower()
	t.Cleanup(func() { testkit.Check(t, n.PowerOn(context.Background())) })
}
