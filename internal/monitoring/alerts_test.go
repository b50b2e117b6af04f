package monitoring

import (
	"testing"
	"time"
)

func TestBlackHoledRailPagesOnceAndResolves(t *testing.T) {
	const page = "RdmaDown: node2 rxe1: probes fail"
	speedup := quick
	if long {
		speedup = 1
	}
	startDaemons(t, "peer", "classic")
	s := startStack(t, speedup)
	s.awaitMesh()

	mend, began := fault(t)(nodes[1].Drop(t.Context(), 1, "")), time.Now()
	s.awaitPages("firing " + page)
	t.Logf("paged after %v", time.Since(began).Round(time.Second))
	s.everyDashboardQueryHasData()

	mend()
	began = time.Now()
	s.awaitPages("firing "+page, "resolved "+page)
	t.Logf("resolved after %v", time.Since(began).Round(time.Second))
	// Alertmanager had nothing to inhibit, so Grafana would page once too.
	s.awaitSeries(`count_over_time(ALERTS{alertstate="firing"}[1h])`, 1)
}

// The daemons take their real time to start, so the rules run slower than they could.
func TestOnlyUnplannedAbsencesPage(t *testing.T) {
	if !long {
		t.Skip("set RDMAPROBED_TEST_LONG")
	}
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
