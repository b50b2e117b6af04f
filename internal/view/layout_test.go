package view

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// busyNode has 16 peers on 8 rails. One rail is cut, one peer stopped, one link
// has stalled and one is slow.
func busyNode() api.Status {
	var peers []string
	for i := range 16 {
		peers = append(peers, fmt.Sprintf("gpu%03d", i+2))
	}
	s := healthyNode("gpu001", "mlx5_0", peers...)
	for i := 1; i < 8; i++ {
		other := healthyNode("gpu001", fmt.Sprint("mlx5_", i), peers...)
		s.Rails, s.Links = append(s.Rails, other.Rails...), append(s.Links, other.Links...)
	}
	for i := range s.Links {
		if link := &s.Links[i]; link.Dst == "gpu009" {
			set(link, probe.Skipped, probe.PeerStopped, "")
		} else if link.SrcRail == "mlx5_3" {
			set(link, probe.Down, probe.RetryExceeded, "transport retry counter exceeded")
		}
	}
	s.Peers[7].ControlUp, s.Links[0].Stalls, s.Links[51].RecentLatency, s.Links[55].LastBytesPerSecond = false, 40, 0.02, 12e9
	return s
}

func render(t *testing.T, layout Layout, snapshot api.Status) string {
	t.Helper()
	var out strings.Builder
	if err := layout.Status(&out, snapshot); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestHundredsOfLinksFoldByTheFaultsPattern(t *testing.T) {
	checkGolden(t, "folded", render(t, Layout{Fold: true}, busyNode()), 110)
	if lines := strings.Count(render(t, Layout{}, busyNode()), "\nmlx5_"); lines != 384 {
		t.Errorf("unfolded, there are %d lines for 384 links", lines)
	}
	if render(t, Layout{Fold: true}, troubledNode()) != render(t, Layout{}, troubledNode()) {
		t.Error("a short table was folded")
	}
}

func TestOnlyAbnormalHidesSpotlessLinksAndStillCountsThem(t *testing.T) {
	got := render(t, Layout{OnlyAbnormal: true}, troubledNode())
	if strings.Count(got, "\nmlx5_0") != 9 || !strings.Contains(got, "5 of 12 links up") {
		t.Error(got)
	}
}

func TestFiltersNarrowTheVerdictAndCatchMisspellings(t *testing.T) {
	for filter, want := range map[Filter]string{
		{Rail: "mlx5_0"}:                    "1 rails, 48 links, verdict 0",
		{Rail: "mlx5_3", Kind: probe.CM}:    "1 rails, 16 links, verdict 1",
		{Probe: "small"}:                    "8 rails, 128 links, verdict 1",
		{Probe: "small", Kind: "bandwidth"}: "8 rails, 0 links, verdict 2",
	} {
		s, err := filter.Apply(busyNode())
		s.Peers = nil
		if got := fmt.Sprintf("%d rails, %d links, verdict %d", len(s.Rails), len(s.Links), Health(s)); err != nil || got != want {
			t.Errorf("%+v: %s (%v), want %s", filter, got, err, want)
		}
	}
	if _, err := (Filter{Rail: "mlx5"}).Apply(troubledNode()); err == nil || !strings.Contains(err.Error(), "choose from mlx5_0, mlx5_1") {
		t.Errorf("a misspelt rail gives %v", err)
	}
}

func TestThePastHasTheChosenEpisodesWorstFirst(t *testing.T) {
	minute := func(n int) time.Time { return night.Add(time.Duration(n) * time.Minute) }
	link := func(peer, name string) api.Subject {
		return api.Subject{Peer: peer, Rail: "mlx5_0", PeerRail: "mlx5_0", Probe: name}
	}
	told := &api.Report{Started: minute(-600), Episodes: []api.Episode{
		{State: api.Late, Began: minute(-50), Ended: minute(-49), Level: 0.012},
		{Subject: link("gpu002", "bandwidth"), State: api.Slow, Began: minute(-40), Level: 12e9, Usual: 49e9},
		{Subject: link("gpu002", "small"), State: api.Lossy, Began: minute(-35), Ended: minute(-30), Count: 70},
		{Subject: api.Subject{Peer: "gpu002"}, State: api.Absent, Reason: probe.PeerStopped, Began: minute(-25), Ended: minute(-24)},
		{Subject: link("gpu002", "cm"), State: api.Unclear, Began: minute(-25), Ended: minute(-24)},
		{Subject: link("gpu002", "small"), State: api.Down, Began: minute(-2)},
		{Subject: link("gpu003", "small"), State: api.Down, Began: minute(-20)},
		{Subject: link("gpu002", "small"), State: api.Down, Reason: probe.RetryExceeded, Began: minute(-20), Ended: minute(-19)},
	}}
	gathered := &api.Snapshot{Time: night, Window: api.Window{Since: minute(-60), Until: minute(-10)}, Nodes: []api.Node{{Name: "gpu001", Report: told}}}
	recall := func(want Verdict) Past {
		t.Helper()
		past, err := PastOf(healthyNode("gpu001", "mlx5_0", "gpu002"), gathered)
		if err != nil || past.Health() != want {
			t.Errorf("verdict %d (%v), want %d", past.Health(), err, want)
		}
		return past
	}
	var out strings.Builder
	if err := (Layout{}).Past(&out, recall(Unhealthy)); err != nil {
		t.Fatal(err)
	}
	checkGolden(t, "past", out.String(), 100)

	told.Episodes = slices.Delete(told.Episodes, 7, 8)
	recall(Healthy)
	told.Started = minute(-55)
	recall(Unknown)
}
