package exporter

import (
	"fmt"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Small fleets matter most: the largest scrape is the last one in peer scope.
func TestEightRailsStayWithin6000SeriesAsCalculatedAtAnyFleetSize(t *testing.T) {
	const goAndProcessSeries = 100
	for _, size := range []int{2, 3, 4, 5, 10, 17, 10000} {
		cfg, err := config.Parse("f", fmt.Appendf(nil, "peers: n[1-%d]", size))
		if err != nil {
			t.Fatal(err)
		}
		n, targets := newNode(cfg.Metrics), plan.Select(cfg).Targets("n1")
		for _, target := range targets {
			n.addHealthyPeer(target.Name)
		}
		for link := range n.links { // a change of scope has forgotten the first success
			link.Record(noon, success(link.id.Kind))
		}
		count := func() int {
			s := n.scrape(t)
			delete(s, "maintenance")
			return s.series() + 1 + len(targets) // as if each had its maintenance series
		}
		calculated := plan.Of(cfg, "n1", plan.Assumption{Rails: 8}.RailsOf(cfg, "n1"))
		if healthy := count(); healthy != calculated.Series || n.railScope.Load() != (calculated.Scope == config.ScopeRail) {
			t.Errorf("%d nodes: %d series, calculated as %d in %s scope", size, healthy, calculated.Series, calculated.Scope)
		}
		for link := range n.links {
			for _, reason := range []probe.Reason{probe.Busy, probe.Budget, probe.NoControl, probe.NotListed, probe.PeerStopped} {
				link.Record(noon, &probe.Result{Reason: reason})
			}
			for _, reason := range []probe.Reason{probe.PeerDown, probe.RailDown, probe.Unreachable} {
				link.Record(noon, &probe.Result{Attempts: 1, Failures: 1, Reason: reason})
			}
		}
		troubled := count()
		t.Logf("%d nodes: %d series in %s scope, and %d with eight further reasons", size, calculated.Series, calculated.Scope, troubled)
		if troubled+goAndProcessSeries > 6000 {
			t.Errorf("%d nodes: %d rdmaprobe series leave no room within 6,000", size, troubled)
		}
	}
}
