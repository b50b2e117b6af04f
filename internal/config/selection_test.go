package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func namesOf(peers []Peer) (names []string) {
	for _, peer := range peers {
		names = append(names, peer.Name)
	}
	return names
}

func TestFanoutBoundsTheTargetsOfListedAndUnlistedNodes(t *testing.T) {
	for mesh, want := range map[string][2]int{"{}": {16, 16}, "{fanout: 3}": {3, 3}, "{fanout: ALL}": {99, 100}} {
		c := mustParse(t, "peers: n[1-100]\nmesh: "+mesh)
		expectEqual(t, [2]int{len(c.Targets("n7")), len(c.Targets("login"))}, want)
		expectEqual(t, c.Probers("login"), nil)
	}
}

func TestProbersAreThoseWhoseTargetItIs(t *testing.T) {
	for _, text := range []string{"peers: a", "peers: [{name: 'a[1-40]', group: a}, {name: 'b[1-9]', group: b}, c]"} {
		c := mustParse(t, text)
		selection, want := c.Selection(), map[string][]Peer{}
		for _, peer := range c.Peers {
			for _, target := range selection.Targets(peer.Name) {
				want[target.Name] = append(want[target.Name], peer)
			}
		}
		for _, peer := range c.Peers {
			expectEqual(t, selection.Probers(peer.Name), want[peer.Name])
		}
	}
}

func TestSpellingAndOrderOfTheListMoveNoLink(t *testing.T) {
	short := namesOf(mustParse(t, "peers: n[01-60]").Targets("N07.example"))
	var full []string
	for _, name := range namesOf(mustParse(t, "peers: N[31-60].example,N[01-30].example").Targets("n07")) {
		full = append(full, plainName(name))
	}
	slices.Sort(full)
	expectEqual(t, full, short)
}

func TestAShortNameOfSeveralPeersIsNoneOfThem(t *testing.T) {
	expectEqual(t, namesOf(mustParse(t, "peers: a.x,a.y,b").Targets("a")), []string{"a.x", "a.y", "b"})
}

// tenThousandNodes writes a fleet in racks of 40, in each way that it can be given.
func tenThousandNodes(b *testing.B) map[string]string {
	var inline, lines, yaml strings.Builder
	var json []string
	for i := range 10000 {
		name, rack := fmt.Sprintf("gpu%05d.example", i+1), i/40
		fmt.Fprintf(&inline, "- {name: %s, group: r%d}\n", name, rack)
		fmt.Fprintf(&lines, "%s slots=8\n", name)
		fmt.Fprintf(&yaml, "- targets: ['%s:9100']\n  labels: {rack: r%d, job: node}\n", name, rack)
		json = append(json, fmt.Sprintf(`{"targets": ["%s:9100"], "labels": {"rack": "r%d", "job": "node"}}`, name, rack))
	}
	fromFile := func(text string) string { return writeFiles(b, "peer_files: hosts", "hosts", text) }
	return map[string]string{
		"host list":    writeFiles(b, "peers: gpu[00001-10000].example"),
		"entries":      writeFiles(b, "peers:\n"+inline.String()),
		"hostfile":     fromFile(lines.String()),
		"file_sd YAML": fromFile(yaml.String()),
		"file_sd JSON": fromFile("[" + strings.Join(json, ",\n") + "]"),
	}
}

func BenchmarkLoadTenThousandNodesAndPickPeers(b *testing.B) {
	for name, path := range tenThousandNodes(b) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				c := mustLoad(b, path)
				if targets := c.Targets(c.Identify("gpu10000", nil, nil).Name); len(targets) != 16 || len(c.Peers) != 10000 {
					b.Fatalf("%d targets of %d peers", len(targets), len(c.Peers))
				}
			}
		})
	}
}

func BenchmarkTargetsOfEachOfTenThousandNodes(b *testing.B) {
	c := mustLoad(b, tenThousandNodes(b)["entries"])
	for b.Loop() {
		selection := c.Selection()
		for _, peer := range c.Peers {
			selection.Targets(peer.Name)
		}
	}
}
