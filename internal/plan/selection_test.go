package plan

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

// writeConfig writes a config with a file named hosts beside it, and returns the config's path.
func writeConfig(b *testing.B, text, hosts string) string {
	path := filepath.Join(b.TempDir(), "config.yaml")
	testkit.Check(b, os.WriteFile(path, []byte(text), 0o600))
	testkit.Check(b, os.WriteFile(filepath.Join(filepath.Dir(path), "hosts"), []byte(hosts), 0o600))
	return path
}

func namesOf(peers []config.Peer) (names []string) {
	for _, peer := range peers {
		names = append(names, peer.Name)
	}
	return names
}

func TestFanoutBoundsTheTargetsOfListedAndUnlistedNodes(t *testing.T) {
	for mesh, want := range map[string][2]int{"{}": {16, 16}, "{fanout: 3}": {3, 3}, "{fanout: ALL}": {99, 100}} {
		c := parse(t, "peers: n[1-100]\nmesh: "+mesh)
		expectEqual(t, [2]int{len(Select(c).Targets("n7")), len(Select(c).Targets("login"))}, want)
		expectEqual(t, Select(c).Probers("login"), nil)
	}
}

func TestProbersAreThoseWhoseTargetItIs(t *testing.T) {
	for _, text := range []string{"peers: a", "peers: [{name: 'a[1-40]', group: a}, {name: 'b[1-9]', group: b}, c]"} {
		c := parse(t, text)
		selection, want := Select(c), map[string][]config.Peer{}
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
	short := namesOf(Select(parse(t, "peers: n[01-60]")).Targets("N07.example"))
	var full []string
	for _, name := range namesOf(Select(parse(t, "peers: N[31-60].example,N[01-30].example")).Targets("n07")) {
		full = append(full, strings.TrimSuffix(strings.ToLower(name), ".example"))
	}
	slices.Sort(full)
	expectEqual(t, full, short)
}

func TestAShortNameOfSeveralPeersIsNoneOfThem(t *testing.T) {
	expectEqual(t, namesOf(Select(parse(t, "peers: a.x,a.y,b")).Targets("a")), []string{"a.x", "a.y", "b"})
}

func TestNodeProbesItselfOnlyWhenAlone(t *testing.T) {
	three, alone := parse(t, "peers: a,b,c"), parse(t, "peers: a")
	expectEqual(t, Select(three).Targets("b"), []config.Peer{three.Peers[0], three.Peers[2]})
	expectEqual(t, Select(three).Targets("z"), parse(t, "peers: a,b,c").Peers)
	expectEqual(t, Select(alone).Targets("a"), alone.Peers)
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
		json = append(json, fmt.Sprintf(`{"targets": ["%s:9100"], "labels": {"rack": "r%d", "job": "node"}}`, name,
			rack))
	}
	fromFile := func(text string) string { return writeConfig(b, "peer_files: hosts", text) }
	return map[string]string{
		"host list":    writeConfig(b, "peers: gpu[00001-10000].example", ""),
		"entries":      writeConfig(b, "peers:\n"+inline.String(), ""),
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
				c := testkit.Must(config.Load(path))
				targets := Select(c).Targets(c.Identify("gpu10000", nil, nil).Name)
				if len(targets) != 16 || len(c.Peers) != 10000 {
					b.Fatalf("%d targets of %d peers", len(targets), len(c.Peers))
				}
			}
		})
	}
}

func BenchmarkTargetsOfEachOfTenThousandNodes(b *testing.B) {
	c := testkit.Must(config.Load(tenThousandNodes(b)["entries"]))
	for b.Loop() {
		selection := Select(c)
		for _, peer := range c.Peers {
			selection.Targets(peer.Name)
		}
	}
}
