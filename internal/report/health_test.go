package report

import (
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/probe"
	"github.com/rdmaprobed/rdmaprobed/internal/status"
)

func TestHealthTellsWrongFromUnmeasured(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*status.Snapshot)
		want   Verdict
	}{
		"past failures": {func(s *status.Snapshot) { s.Links[0].Failures = 9 }, Healthy},
		"a skip":        {func(s *status.Snapshot) { set(&s.Links[2], status.Skipped, probe.Unsupported, "") }, Healthy},
		"a down link":   {func(s *status.Snapshot) { s.Links[4].State = status.Down }, Unhealthy},
		"a down rail":   {func(s *status.Snapshot) { s.Rails[0].Up = false }, Unhealthy},
		"a problem":     {func(s *status.Snapshot) { s.Problems, s.Links = []string{"no RDMA"}, nil }, Unhealthy},
		"no control":    {func(s *status.Snapshot) { s.Peers[0].ControlUp = false }, Unhealthy},
		"no links":      {func(s *status.Snapshot) { s.Links = nil }, Unknown},
		"a stopped peer": {func(s *status.Snapshot) {
			s.Peers[0].ControlUp = false
			set(&s.Links[0], status.Skipped, probe.PeerStopped, "")
		}, Healthy},
		"one peer stopped and another lost": {func(s *status.Snapshot) {
			s.Peers[0].ControlUp, s.Peers[1].ControlUp = false, false
			set(&s.Links[0], status.Skipped, probe.PeerStopped, "")
		}, Unhealthy},
		"only pending and skipped links": {func(s *status.Snapshot) {
			s.Links = []status.Link{{State: status.Pending}, {State: status.Skipped}}
		}, Unknown},
	} {
		s := healthyNode("a", "rail0", "b", "c")
		c.change(&s)
		if got := Health(s); got != c.want {
			t.Errorf("%s: verdict %d, want %d", name, got, c.want)
		}
	}
}
