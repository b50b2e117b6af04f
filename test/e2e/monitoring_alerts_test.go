//go:build lab

package e2e

import (
	"testing"
	"time"
)

func TestBlackHoledRailPagesOnceAndResolves(t *testing.T) {
	const page = "RdmaDown: node2 rxe1: probes fail"
	speedup := quickRules
	if long {
		speedup = 1
	}
	s := startStack(t, monitoredNodes(t, "peer", "classic"), speedup)
	s.awaitMesh()

	mend := fault(t)(s.nodes[1].Drop(t.Context(), 1, ""))
	began := time.Now()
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
