package view

import (
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestHealthTellsWrongFromUnmeasured(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*api.Status)
		want   Verdict
	}{
		"past failures": {func(s *api.Status) { s.Links[0].Failures = 9 }, Healthy},
		"a skip":        {func(s *api.Status) { set(&s.Links[2], probe.Skipped, probe.Unsupported, "") }, Healthy},
		"a down link":   {func(s *api.Status) { s.Links[4].State = probe.Down }, Unhealthy},
		"a down rail":   {func(s *api.Status) { s.Rails[0].Up = false }, Unhealthy},
		"a problem":     {func(s *api.Status) { s.Problems, s.Links = []string{"no RDMA"}, nil }, Unhealthy},
		"no control":    {func(s *api.Status) { s.Peers[0].ControlUp = false }, Unhealthy},
		"no links":      {func(s *api.Status) { s.Links = nil }, Unknown},
		"a stopped peer": {func(s *api.Status) {
			s.Peers[0].ControlUp = false
			set(&s.Links[0], probe.Skipped, probe.PeerStopped, "")
		}, Healthy},
		"one peer stopped and another lost": {func(s *api.Status) {
			s.Peers[0].ControlUp, s.Peers[1].ControlUp = false, false
			set(&s.Links[0], probe.Skipped, probe.PeerStopped, "")
		}, Unhealthy},
		"only pending and skipped links": {func(s *api.Status) {
			s.Links = []probe.LinkStatus{{State: probe.Pending}, {State: probe.Skipped}}
		}, Unknown},
	} {
		s := healthyNode("a", "rail0", "b", "c")
		c.change(&s)
		if got := Health(s); got != c.want {
			t.Errorf("%s: verdict %d, want %d", name, got, c.want)
		}
	}
}
