//go:build long

package monitoring

import (
	"context"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
)

// The daemons take their real time to start, so the rules run slower than they could.
func TestOnlyUnplannedAbsencesPage(t *testing.T) {
	startDaemons(t, "rail", "classic")
	s := startStack(t, 10)
	s.awaitMesh()
	for _, n := range nodes {
		must(t, n.StopDaemon(t.Context()))
		s.awaitSeries(`up{job="rdmaprobed"} == 0`, 1)
		must(t, n.StartDaemon(t.Context()))
		s.awaitMesh()
	}

	const silent = "RdmaProberSilent: node3: rdmaprobed is not running"
	must(t, nodes[2].KillDaemon(t.Context()))
	s.awaitPages("firing " + silent)
	must(t, nodes[2].StartDaemon(t.Context()))
	s.awaitPages("firing "+silent, "resolved "+silent)

	listForMaintenance(t, "node2")
	s.awaitSeries("node:rdmaprobe_maintained:info", 1)
	powerOff(t, nodes[1])
	s.awaitSeries(`node:rdmaprobe_down:info{node="node2"}`, 1)
	powerOff(t, nodes[0])
	s.awaitPages("firing "+silent, "resolved "+silent,
		"firing RdmaNodeDown: node1 is down: it answers neither probes, nor its peers over TCP, nor scrapes")
}

// powerOff lasts until the test ends.
func powerOff(t *testing.T, n *node.Node) {
	n.PowerOff()
	n.Daemon = nil
	t.Cleanup(func() { must(t, n.PowerOn(context.Background())) })
}
