package view

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/statusfixture"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func render(t *testing.T, layout Layout, snapshot api.Status) string {
	t.Helper()
	var out strings.Builder
	if err := layout.Status(&out, snapshot); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestHundredsOfLinksFoldByTheFaultsPattern(t *testing.T) {
	checkGolden(t, "folded", render(t, Layout{Fold: true}, statusfixture.BusyNode()), 110)
	if lines := strings.Count(render(t, Layout{}, statusfixture.BusyNode()), "\nmlx5_"); lines != 384 {
		t.Errorf("unfolded, there are %d lines for 384 links", lines)
	}
	short := statusfixture.TroubledNode()
	if render(t, Layout{Fold: true}, short) != render(t, Layout{}, short) {
		t.Error("a short table was folded")
	}
}

func TestOnlyAbnormalHidesHealthyLinksAndStillCountsThem(t *testing.T) {
	got := render(t, Layout{OnlyAbnormal: true}, statusfixture.TroubledNode())
	if strings.Count(got, "\nmlx5_0") != 9 || !strings.Contains(got, "5 of 12 links up") {
		t.Error(got)
	}
}

func TestThePastHasTheChosenEpisodesWorstFirst(t *testing.T) {
	minute := func(n int) time.Time { return statusfixture.Now.Add(time.Duration(n) * time.Minute) }
	link := func(peer, name string) api.Subject {
		return api.Subject{Peer: peer, Rail: "mlx5_0", PeerRail: "mlx5_0", Probe: name}
	}
	report := &api.Report{Time: statusfixture.Now, Started: minute(-600), Episodes: []api.Episode{
		{State: api.Late, Began: minute(-50), Ended: minute(-49), Level: 0.012},
		{Subject: link("gpu002", "bandwidth"), State: api.Slow, Began: minute(-40), Level: 12e9, Usual: 49e9},
		{Subject: link("gpu002", "small"), State: api.Lossy, Began: minute(-35), Ended: minute(-30), Count: 70},
		{
			Subject: api.Subject{Peer: "gpu002"}, State: api.Absent, Reason: probe.PeerStopped, Began: minute(-25),
			Ended: minute(-24),
		},
		{Subject: link("gpu002", "cm"), State: api.Unclear, Began: minute(-25), Ended: minute(-24)},
		{Subject: link("gpu002", "small"), State: api.Down, Began: minute(-2)},
		{Subject: link("gpu003", "small"), State: api.Down, Began: minute(-20)},
		{
			Subject: link("gpu002", "small"), State: api.Down, Reason: probe.RetryExceeded, Began: minute(-20),
			Ended: minute(-19),
		},
	}}
	report.Peers, report.Bundles = []api.Peer{{Name: "gpu002"}}, []api.Bundle{{Rail: "mlx5_0", Probe: "small", Kind: probe.Latency, Paths: 1}}
	gathered := &api.Snapshot{
		Time: statusfixture.Now, Window: api.Window{Since: minute(-60), Until: minute(-10)},
		Nodes: []api.Node{{Name: "gpu001", Report: report}},
	}
	pastWith := func(want api.Verdict) Past {
		t.Helper()
		past, err := PastOf(statusfixture.HealthyNode("gpu001", "mlx5_0", "gpu002"), nil, api.Filter{}, gathered)
		if err != nil || past.Health() != want {
			t.Errorf("verdict %d (%v), want %d", past.Health(), err, want)
		}
		return past
	}
	var out strings.Builder
	if err := (Layout{}).Past(&out, pastWith(api.Unhealthy)); err != nil {
		t.Fatal(err)
	}
	checkGolden(t, "past", out.String(), 100)

	report.Episodes = slices.Delete(report.Episodes, 7, 8)
	pastWith(api.Healthy)
	unprobed := api.Episode{Subject: link("gpu002", "small"), State: api.Unclear, Began: minute(-15), Ended: minute(-14)}
	report.Episodes = append(report.Episodes, unprobed)
	pastWith(api.Unknown)
	report.Episodes, report.Started = nil, minute(-55)
	pastWith(api.Unknown)
}
