package plan

import (
	"slices"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

func TestEachLikelyMistakeIsNamedOnce(t *testing.T) {
	const fleet = "peers: gpu[001-500]\nrails:\n"
	for text, want := range map[string][]string{
		"peers: gpu[001-500]":            nil,
		fleet + "- {device: 'd[0-7]'}":   nil,
		"peers: a\nrails: [{device: d}]": nil,
		"peers: [a, b]\nrails: [{device: d, nodes: A.x}, {device: e, nodes: b}]":     nil,
		"node: c\npeers: [a, b]\nrails: [{device: d, nodes: [a, b, c]}]":             nil,
		fleet + "- {name: a, device: d}\n- {name: b, device: d, dscp: 46}":           nil,
		fleet + "- {name: a, device: d}\n- {name: b, device: d, subnet: 10.0.0.0/8}": nil,

		fleet + "- {device: 'd[0-7]', nodes: 'gpu[1-500]'}": {
			"no peer matches gpu[1-99] (99 nodes) in the nodes of d[0-7]; write names as the peers have them: gpu001, not gpu1",
			"no rail applies to gpu[001-099] (99 nodes)",
		},
		fleet + "- {device: d}\n- {device: e, nodes: 'cpu[1-2]'}": {
			"no peer matches cpu[1-2] (2 nodes) in the nodes of e; correct",
		},
		fleet + "- {name: a, device: d}\n- {name: b, device: d, port: 1, nodes: 'gpu[001-400]'}": {
			"on gpu[001-400] (400 nodes), the rails a and b are the same port (d)",
		},
		fleet + "- {name: a}\n- {name: b}":                           {"the same port (the first port)"},
		fleet + "- {device: d}\n- {device: 'e[0-1]', nodes: gpu007}": {"on gpu007, e[0-1] pairs with no rail"},
		"peers: [a, b]\nrails: [{name: r, nodes: a}, {name: r, transport: tcp, nodes: b}]": {
			"on a,b (2 nodes), r pairs with no rail",
		},
		fleet + "- {device: 'd[0-3]'}\ndefaults: {rails: d0}": {"no probe runs on d[1-3]"},
		fleet + "- {device: d}\ndiscovery: {exclude: e}":      {"discovery.exclude has no effect"},
	} {
		cfg := testkit.Must(config.Parse("f", []byte(text)))
		if got := Mistakes(cfg, Classes(cfg)); !slices.EqualFunc(got, want, strings.Contains) {
			t.Errorf("%s\n got %q\nwant %q", text, got, want)
		}
	}
}

func TestARailIsCalledUnpairedExactlyWhereThePlanGivesItNoLink(t *testing.T) {
	cfg := testkit.Must(config.Parse("f", []byte(`
peers: n[1-200]
mesh: {fanout: 4}
rails:
- {device: d, nodes: "n[1-180]"}
- {device: rare, nodes: "n[1-20]"}
- {device: other, nodes: "n[181-190]"}
- {name: d, transport: tcp, nodes: "n[191-200]"}`)))
	lonely := unpaired(cfg, Classes(cfg))
	if count := len(lonely["rare"]); count == 0 || count == 20 {
		t.Fatalf("%d of the 20 rare rails are unpaired, so the fleet shows nothing", count)
	}
	for _, peer := range cfg.Peers {
		for _, r := range Of(cfg, peer.Name, Assumption{}.RailsOf(cfg, peer.Name)).Rails {
			if (r.QueuePairs() == 0) != slices.Contains(lonely[r.Rail.Name], peer.Name) {
				t.Errorf("%s %s has %d queue pairs", peer.Name, r.Rail.Name, r.QueuePairs())
			}
		}
	}
}
