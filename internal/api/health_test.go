package api_test

import (
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/statusfixture"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestHealthTellsWrongFromUnmeasured(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*api.Status)
		want   api.Verdict
	}{
		"past failures": {func(s *api.Status) { s.Links[0].Failures = 9 }, api.Healthy},
		"a skip": {func(s *api.Status) {
			statusfixture.Set(&s.Links[2], probe.Skipped, probe.Unsupported, "")
		}, api.Healthy},
		"a down link": {func(s *api.Status) { s.Links[4].State = probe.Down }, api.Unhealthy},
		"a down rail": {func(s *api.Status) { s.Rails[0].Up = false }, api.Unhealthy},
		"a problem":   {func(s *api.Status) { s.Problems, s.Links = []string{"no RDMA"}, nil }, api.Unhealthy},
		"no control":  {func(s *api.Status) { s.Peers[0].ControlUp = false }, api.Unhealthy},
		"no links":    {func(s *api.Status) { s.Links = nil }, api.Unknown},
		"a stopped peer": {func(s *api.Status) {
			s.Peers[0].ControlUp = false
			statusfixture.Set(&s.Links[0], probe.Skipped, probe.PeerStopped, "")
		}, api.Healthy},
		"one peer stopped and another lost": {func(s *api.Status) {
			s.Peers[0].ControlUp, s.Peers[1].ControlUp = false, false
			statusfixture.Set(&s.Links[0], probe.Skipped, probe.PeerStopped, "")
		}, api.Unhealthy},
		"only pending and skipped links": {func(s *api.Status) {
			s.Links = []probe.LinkStatus{{State: probe.Pending}, {State: probe.Skipped}}
		}, api.Unknown},
	} {
		s := statusfixture.HealthyNode("a", "rail0", "b", "c")
		c.change(&s)
		if got := api.Health(s); got != c.want {
			t.Errorf("%s: verdict %d, want %d", name, got, c.want)
		}
	}
}
