package plan

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/text/units"
)

// oneRail carries 100 Gbit/s, of which the default share is 12.5 MB a second.
var oneRail = Assumption{Rails: 1, BytesPerSecond: 12.5e9}

func parse(t *testing.T, text string) *config.Config {
	t.Helper()
	cfg, err := config.Parse("f", []byte(text))
	testkit.Check(t, err)
	return cfg
}

// costOf is that of the node n1.
func costOf(t *testing.T, assumed Assumption, text string) Cost {
	t.Helper()
	cfg := parse(t, text)
	return Of(cfg, "n1", assumed.RailsOf(cfg, "n1"))
}

func expectEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestQueuePairsFollowPathsLanesAndPairing(t *testing.T) {
	const probes = "peers: n[1-5]\nprobes: [{name: l, paths: 4}, " +
		"{name: b, kind: bandwidth, qps: 2}, {name: c, kind: cm, connections: 3, paths: 4}]"
	const unlike = "peers: n[1-3]\nrails: [{name: a}, {name: b, nodes: 'n[1-2]'}]\n"
	for name, test := range map[string]struct {
		assumed Assumption
		text    string
		want    [][3]int // own, served and setup, by rail
	}{
		"RoCE":                 {oneRail, probes, [][3]int{{24, 24, 6}}},
		"InfiniBand, one path": {Assumption{Rails: 1, InfiniBand: true}, probes, [][3]int{{12, 12, 6}}},
		"not listed":           {oneRail, "peers: m[1-99]", [][3]int{{48, 0, 1}}},
		"a probe on one rail": {
			Assumption{Rails: 2}, "peers: n[1-3]\nprobes: [{name: l, rails: x}]", [][3]int{{2, 2, 0}, {}},
		},
		"a rail that n3 lacks": {oneRail, unlike + "probes: [{name: l}]", [][3]int{{2, 2, 0}, {1, 1, 0}}},
		"across rails": {
			oneRail, unlike + "probes: [{name: l, cross_rail: true}]", [][3]int{{1, 1, 0}, {2, 2, 0}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var got [][3]int
			for _, rail := range costOf(t, test.assumed, test.text).Rails {
				got = append(got, [3]int{rail.OwnQueuePairs, rail.ServedQueuePairs, rail.SetupQueuePairs})
			}
			expectEqual(t, got, test.want)
		})
	}
}

func TestLimitsLengthenIntervals(t *testing.T) {
	const transfers = "peers: n[1-11]\ndefaults: {kind: bandwidth, size: 1000, bytes: 25000000, interval: 1s}\n"
	for name, test := range map[string]struct {
		assumed Assumption
		text    string
		want    []string
	}{
		"10 links of 2 s of budget each": {
			oneRail, transfers + "probes: [{name: b}]", []string{"20s limits.bandwidth_share"},
		},
		"both ways costs twice": {
			oneRail, transfers + "probes: [{name: b, bidirectional: true}]", []string{"40s limits.bandwidth_share"},
		},
		"a rare probe keeps its turn": {
			oneRail, transfers + "probes: [{name: b}, {name: r, interval: 100s}]",
			[]string{"25s limits.bandwidth_share", "1m40s "},
		},
		"max_duration cuts it short": {
			oneRail, transfers + "probes: [{name: b, max_duration: 1ms, depth: 1}]",
			[]string{"10.1s limits.bandwidth_share"},
		},
		"no share": {
			oneRail, transfers + "probes: [{name: b}]\nlimits: {bandwidth_share: 0}",
			[]string{"0s limits.bandwidth_share"},
		},
		"one on each tick": {
			oneRail, transfers + "probes: [{name: b}]\nlimits: {bandwidth_share: 100%}",
			[]string{"2.5s one transfer at a time"},
		},
		"cm is shared by the rails": {
			Assumption{
				Rails: 8}, "peers: n[1-11]\nprobes: [{name: c, kind: cm, interval: 1s}]",
			[]string{"8s limits.cm_per_second"},
		},
		"and by an InfiniBand fleet": {Assumption{Rails: 8, InfiniBand: true},
			"peers: n[1-1000]\nprobes: [{name: c, kind: cm}, {name: l}]",
			[]string{"21m20s InfiniBand's 100 cm probes a second for the fleet", "1s "}},
		"which counts every connection": {Assumption{Rails: 1, InfiniBand: true},
			"peers: n[1-100]\nprobes: [{name: c, kind: cm, connections: 50}]",
			[]string{"13m20s InfiniBand's 100 cm probes a second for the fleet"}},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, p := range costOf(t, test.assumed, test.text).Rails[0].Probes {
				got = append(got, fmt.Sprint(p.Interval, " ", p.HeldBy))
			}
			expectEqual(t, got, test.want)
		})
	}
}

func TestLinksThatWouldWaitLongForTheSubnetAdministratorGetAWarning(t *testing.T) {
	const fleet = "peers: n[1-1000]\nrails: [{name: r, connect: %s}]"
	warnings := func(connect string, infiniBand bool) string {
		return strings.Join(costOf(t, Assumption{InfiniBand: infiniBand}, fmt.Sprintf(fleet, connect)).Warnings, "\n")
	}
	if got := warnings("cm", true); !strings.Contains(got, "each of 48 queue pairs, so the last link waits 8m0s") {
		t.Errorf("got %q", got)
	}
	expectEqual(t, warnings("cm", false)+warnings("auto", true), "")
}

func TestPayloadIsTheTransfersBudgetAndTheSamples(t *testing.T) {
	rail := costOf(t, oneRail, `
peers: n[1-11]
probes:
  - {name: b, kind: bandwidth, size: 1000, bytes: 25000000, interval: 1s}
  - {name: pingpong, op: send, size: 100, samples: 3, interval: 500ms}
`).Rails[0]
	const want = 12.5e6 + 10*100*3*2*2
	expectEqual(t, []float64{rail.OwnBytesPerSecond, rail.ServedBytesPerSecond}, []float64{want, want})
}

func TestLockedMemoryCoversEveryBufferAndLittleMore(t *testing.T) {
	const mebibyte, queues = 1 << 20, 4 // MiB; enough for 64 KiB pages
	for keys, buffers := range map[string]int64{
		"op: write":                      4*12 + 16, // one for each prober, and a shared one to send from
		"op: write, paths: 2":            8*12 + 16,
		"op: write, bidirectional: true": 8 * 12,
		"op: read":                       8 * 12, // on iWARP
		"op: write, verify: true":        8 * 24,
		"op: send":                       16,
	} {
		got := costOf(t, oneRail,
			"peers: n[1-5]\nprobes: [{name: b, kind: bandwidth, size: 12MiB, "+keys+"}]").LockedBytes
		if got <= buffers*mebibyte || got > (buffers+queues)*mebibyte {
			t.Errorf("%s: %d MiB for %d MiB of buffers", keys, got/mebibyte, buffers)
		}
	}
	// mlx5 gives each of these sends 256 bytes, and each completion 64.
	deep := costOf(t, oneRail, "peers: n[1-2]\nprobes: [{name: b, kind: bandwidth, size: 1, qps: 64, depth: 4096}]")
	if least := int64(64 * 4096 * (256 + 2*64)); deep.LockedBytes < least {
		t.Errorf("%d bytes for %d of queues", deep.LockedBytes, least)
	}
	expectEqual(t, costOf(t, oneRail, "peers: n[1-5]\nrails: [{transport: tcp}]").LockedBytes, 0)
}

func TestEachLimitThatIsTooLowIsNamed(t *testing.T) {
	for limits, want := range map[string]string{
		"qps_per_rail: 26":        "",
		"qps_per_rail: 25":        "rail0 needs 26 queue pairs and limits.qps_per_rail allows 25",
		"qps_per_peer: 4":         "",
		"qps_per_peer: 3":         "rail0 needs 4 queue pairs for one peer and limits.qps_per_peer allows 3",
		"memory_per_rail: 256KiB": "limits.memory_per_rail allows 256 KiB",
		"memory_per_peer: 256KiB": "",
		"memory_per_peer: 64KiB":  "limits.memory_per_peer allows 64 KiB",
	} {
		got := costOf(t, oneRail, "peers: n[1-5]\nlimits: {"+limits+"}").Warnings
		if want == "" && len(got) > 0 || want != "" && (len(got) != 1 || !strings.Contains(got[0], want)) {
			t.Errorf("%s: got %q, want %q", limits, got, want)
		}
	}
}

func TestTheBusiestPeerHasTheMostRailsAndThenTheMostProbers(t *testing.T) {
	expectEqual(t, Busiest(parse(t, "peers: n[1-99]\nrails: [{name: a}, {name: b, nodes: N7.example}]")), "n7")
	cfg := parse(t, "peers: [{name: 'a[1-90]', group: a}, {name: 'b[1-9]', group: b}]")
	most, selection := len(Select(cfg).Probers(Busiest(cfg))), Select(cfg)
	for _, peer := range cfg.Peers {
		if probers := len(selection.Probers(peer.Name)); probers > most {
			t.Errorf("%s has %d probers, and the busiest %d", peer.Name, probers, most)
		}
	}
}

func TestTheScalingPageHasTodaysFigures(t *testing.T) {
	page, err := os.ReadFile("../../docs/reference/scaling.md")
	if err != nil {
		t.Fatal(err)
	}
	var rows [11]string
	for _, fleet := range []struct {
		nodes    int
		settings string
	}{
		{16, ""},
		{1000, "metrics: {histograms: native, scope: rail}"},
		{10000, "metrics: {histograms: native, scope: rail}\nmesh: {fanout: 8}"},
	} {
		text := fmt.Sprintf("peers: n[1-%d]\n%s", fleet.nodes, fleet.settings)
		roce := costOf(t, Assumption{Rails: 8, BytesPerSecond: 12.5e9}, text)
		infiniBand := costOf(t, Assumption{Rails: 8, BytesPerSecond: 12.5e9, InfiniBand: true}, text)
		for i, cell := range column(fleet.nodes, fleet.settings, roce, infiniBand) {
			if rows[i] == "" {
				rows[i] = "| " + cell[0] + " |"
			}
			rows[i] += " " + cell[1] + " |"
		}
	}
	// The page is for 4 KiB pages, on which locked memory depends.
	for _, row := range rows {
		if !strings.Contains(string(page), row+"\n") && (os.Getpagesize() == 4096 || !strings.Contains(row, "Locked")) {
			t.Errorf("docs/reference/scaling.md lacks the row\n%s", row)
		}
	}
}

// column returns the heading and figure of each row of the scaling page's table.
func column(nodes int, settings string, roce, infiniBand Cost) [][2]string {
	rail := roce.Rails[0]
	every := func(r RailCost, probe int) string { return units.FormatDuration(r.Probes[probe].Interval) }
	if settings == "" {
		settings = "the defaults"
	} else {
		settings = "`" + strings.ReplaceAll(settings, "\n", "`, `") + "`"
	}
	return [][2]string{
		{"Nodes", fmt.Sprint(nodes)},
		{"Settings", settings},
		{"Peers that a node probes", fmt.Sprint(roce.Targets)},
		{"Queue pairs on a rail", fmt.Sprint(rail.QueuePairs())},
		{"Locked memory of a node, at most", fmt.Sprintf("%.1f MiB", float64(roce.LockedBytes)/(1<<20))},
		{"Payload on a rail, each way", fmt.Sprintf("%.1f MiB/s", rail.OwnBytesPerSecond/(1<<20))},
		{"Intervals: latency, bandwidth, cm", every(rail, 0) + ", " + every(rail, 2) + ", " + every(rail, 3)},
		{"The cm interval on InfiniBand", every(infiniBand.Rails[0], 3)},
		{"Series of a node", fmt.Sprintf("%d, in %s scope", roce.Series, roce.Scope)},
		{"Series of the fleet", fmt.Sprintf("%.2f million", float64(nodes*roce.Series)/1e6)},
		{"Samples a second, scraped every 15 s", fmt.Sprintf("%d thousand", (nodes*roce.Series/15+500)/1000)},
	}
}
