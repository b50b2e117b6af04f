package api_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/statusfixture"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestOnlyKeepsTheNamedPeersAndTheirLinks(t *testing.T) {
	snapshot := func(peers string) api.Status {
		s := statusfixture.HealthyNode("a", "rail0", strings.Fields(peers)...)
		s.Problems = []string{"kept"}
		s.Rails[0].GID = "::ffff:198.51.100.1"
		for i, peer := range s.Peers {
			s.Peers[i].Address = map[string]string{"b": "192.0.2.2:14792"}[peer.Name]
		}
		if peers == "" {
			s.Peers, s.Links = []api.PeerStatus{}, []probe.LinkStatus{}
		}
		return s
	}
	const all = "b c.example d"
	for nodes, want := range map[string]string{
		"":             all,
		"a":            all,
		"198.51.100.1": all,
		"a d":          "d",
		"B.example c":  "b c.example",
		"192.0.2.2":    "b",
		"c.other 192":  "",
	} {
		whole := snapshot(all)
		if diff := cmp.Diff(snapshot(want), api.Only(whole, strings.Fields(nodes))); diff != "" {
			t.Errorf("only %q (-want +got):\n%s", nodes, diff)
		}
		if !cmp.Equal(whole, snapshot(all)) {
			t.Errorf("only %q changed its argument", nodes)
		}
	}
}
