package heatmap

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/fleetsim"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

var now = fleetsim.Now

// trio has a probe b, b probe c and c probe a, with two probes on two rails.
func trio() *api.Snapshot {
	s := &api.Snapshot{Time: now}
	for i, name := range []string{"a", "b", "c"} {
		report := &api.Report{
			Time: now, Started: now.Add(-time.Hour), Peers: []api.Peer{{Name: "bca"[i : i+1], Latency: 3e-6}},
		}
		for _, rail := range []string{"r0", "r1"} {
			report.Rails = append(report.Rails, api.Rail{Name: rail, Up: true})
			report.Bundles = append(report.Bundles,
				api.Bundle{
					Rail: rail, Probe: "small", Kind: probe.Latency, Size: 64, Paths: 1, PerSecond: 5, Inside: 2e-6,
				},
				api.Bundle{Rail: rail, Probe: "bulk", Kind: probe.Bandwidth, Paths: 1, PerSecond: 0.01, Inside: 50e9})
		}
		s.Nodes = append(s.Nodes, api.Node{Name: name, Report: report})
	}
	return s
}

// withEpisode gives the small probe from a to b on r1 an episode.
func withEpisode(e api.Episode) func(*api.Snapshot) {
	return func(s *api.Snapshot) {
		e.Subject = api.Subject{Peer: "b", Rail: "r1", PeerRail: "r1", Probe: "small"}
		s.Nodes[0].Report.Episodes = append(s.Nodes[0].Report.Episodes, e)
	}
}

func ago(seconds int) time.Time { return now.Add(-time.Duration(seconds) * time.Second) }

func (m *Map) at(row, column string) *Cell {
	find := func(parts []Part, label string) int {
		return slices.IndexFunc(parts, func(p Part) bool { return p.Label == label })
	}
	return &m.Cells[find(m.Rows, row)][find(m.Columns, column)]
}

func labels(parts []Part) string {
	var names []string
	for _, p := range parts {
		names = append(names, p.Label)
	}
	return strings.Join(names, " ")
}

func TestACellSaysWhatIsKnownOfItsPairAndNoMore(t *testing.T) {
	const healthy = "4 links: all healthy; 3.00 µs"
	down := withEpisode(api.Episode{State: api.Down, Reason: probe.Timeout, Began: ago(1)})
	healed := withEpisode(api.Episode{State: api.Down, Reason: probe.Timeout, Began: ago(600), Ended: ago(595)})
	drift := withEpisode(api.Episode{State: api.Slow, Began: ago(8), Count: 2, Level: 2e-5, Usual: 2e-6})
	past := func(s *api.Snapshot) { s.Window = api.Window{Since: ago(900), Until: ago(300)} }
	lasting := withEpisode(api.Episode{State: api.Slow, Began: ago(60), Count: 15, Level: 2e-5, Usual: 2e-6})
	type changes = []func(*api.Snapshot)
	for name, c := range map[string]struct {
		changes changes
		filter  api.Filter
		state   State
		text    string
	}{
		"healthy": {state: Healthy, text: healthy},
		"down": {
			changes: changes{down}, state: Down, text: "4 links: 1 down, 3 healthy; r1 small: timeout",
		},
		"slow and then down": {
			changes: changes{lasting, down}, state: Down,
			text: "4 links: 1 down, 3 healthy; r1 small: timeout",
		},
		"down on another rail": {
			changes: changes{down}, filter: api.Filter{Rail: "r0"}, state: Healthy, text: "2 links: all healthy; 2.00 µs",
		},
		"down in another kind": {
			changes: changes{down}, filter: api.Filter{Kind: probe.Bandwidth}, state: Healthy,
			text: "2 links: all healthy; 400 Gbit/s",
		},
		"filtered out": {filter: api.Filter{Kind: probe.CM}, state: NotProbed, text: "not probed"},
		"healed":       {changes: changes{healed}, state: Healthy, text: healthy},
		"healed in the window": {
			changes: changes{healed, past}, state: Down, text: "4 links: 1 down, 3 healthy; r1 small: timeout",
		},
		"down after it": {changes: changes{down, past}, state: Healthy, text: "4 links: all healthy"},
		"started within it": {
			changes: changes{past, func(s *api.Snapshot) { s.Nodes[0].Report.Started = ago(400) }}, state: Unmeasured,
			text: "4 links: 4 not measured",
		},
		"a stray stall": {
			changes: changes{withEpisode(api.Episode{State: api.Lossy, Began: ago(5), Ended: ago(5), Count: 1})},
			state:   Healthy, text: healthy,
		},
		"lossy": {
			changes: changes{withEpisode(api.Episode{State: api.Lossy, Began: ago(65), Ended: ago(5), Count: 60})},
			state:   Lossy, text: "4 links: 1 lossy, 3 healthy; r1 small: 20% of attempts are lost",
		},
		"drift": {
			changes: changes{drift}, state: Healthy, text: healthy,
		},
		"slow, as a finding has it": {
			changes: changes{lasting}, state: Slow,
			text: "4 links: 1 slow, 3 healthy; r1 small: 20.0 µs, against 2.00 µs",
		},
		"better than its bundle": {
			changes: changes{withEpisode(api.Episode{State: api.Apart, Level: 1e-6})},
			state:   Healthy, text: healthy,
		},
		"slow from the start": {
			changes: changes{func(s *api.Snapshot) { s.Nodes[0].Report.Bundles[3].Inside /= 4 }},
			state:   Slow, text: "4 links: 1 slow, 3 healthy; r1 bulk: 100 Gbit/s, against 400 Gbit/s",
		},
		"the far daemon is dead": {
			changes: changes{withEpisode(api.Episode{State: api.Down, Reason: probe.PeerDown, Began: ago(9)})},
			filter:  api.Filter{Rail: "r1", Probe: "small"},
			state:   Unmeasured, text: "1 link: 1 not measured; r1 small: peer_down",
		},
		"cut short": {
			changes: changes{func(s *api.Snapshot) { s.Nodes[0].Report.Cut = true }}, state: Unmeasured,
			text: "4 links: 4 not measured",
		},
		"silent": {
			changes: changes{func(s *api.Snapshot) { s.Nodes[0].Report, s.Nodes[0].Silence = nil, &api.Silence{} }},
			state:   Unmeasured, text: "no report",
		},
		"no links": {
			changes: changes{func(s *api.Snapshot) { s.Nodes[0].Report.Bundles = nil }}, state: Unmeasured,
			text: "no links: the peer has not answered, or no rail pairs",
		},
	} {
		s := trio()
		for _, change := range c.changes {
			change(s)
		}
		m := New(s, triage.Judge(s), c.filter).Fold(Span{}, Span{}, 8)
		if got := m.at("a", "b"); got.State != c.state || got.Describe() != c.text {
			t.Errorf("%s: %s (%s), want %s (%s)", name, got.State, got.Describe(), c.state, c.text)
		}
		if got := m.at("b", "a").State; got != NotProbed {
			t.Errorf("%s: a pair that nobody probes is %s", name, got)
		}
	}
}

func diagnosed(snapshot *api.Snapshot) (*Fleet, *triage.Diagnosis) {
	verdict := triage.Judge(snapshot)
	return New(snapshot, verdict, api.Filter{}), &verdict.Diagnosis
}

func railDown(shape fleetsim.Shape, node int) *api.Snapshot {
	f := fleetsim.New(1, shape)
	f.Break(fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Down, Node: node, Rail: 1, Age: time.Minute})
	return f.Snapshot()
}

func TestFoldingLosesNoLinkAndTheFirstRowLeadsToTheFault(t *testing.T) {
	for _, groupSize := range []int{0, 4, 30, 150} {
		s, diagnosis := diagnosed(railDown(fleetsim.Shape{Nodes: 300, GroupSize: groupSize, Rails: 2, Paths: 1}, 200))
		m, links := s.Fold(Span{}, Span{}, 12), 0
		for _, cell := range slices.Concat(m.Cells...) {
			links += cell.Tally.Links - cell.Tally.Unmeasured
		}
		if links != diagnosis.Links || len(m.Rows) > 12 || labels(m.Rows) != labels(m.Columns) {
			t.Errorf("groups of %d: %d of %d links in rows %s and columns %s", groupSize, links, diagnosis.Links,
				labels(m.Rows), labels(m.Columns))
		}
		for range 4 {
			m = s.Fold(m.Rows[0].Span, Span{}, 12)
		}
		got, example := labels(m.Rows), s.Examples[0]
		if got != "gpu0201" || example.Rail != "rail1" || example.Src != got && example.Dst != got {
			t.Errorf("groups of %d: the first rows lead to %s, and the finding's example is %+v", groupSize, got,
				example)
		}
	}
}

func TestPartsAreNamedForGroupsOrRangesInNumericOrder(t *testing.T) {
	s := &api.Snapshot{}
	for i := 12; i > 0; i-- {
		s.Nodes = append(s.Nodes, api.Node{Name: fmt.Sprint("n", i), Group: fmt.Sprint("r", 8+(i-1)/3)})
	}
	for _, c := range []struct {
		span Span
		most int
		want string
	}{
		{Span{}, 4, "r8 r9 r10 r11"},
		{Span{"gone", "n3"}, 3, "r8–9 r10–11"},
		{Span{"n7", "n12"}, 6, "n7 n8 n9 n10 n11 n12"},
		{Span{"n10", "n12"}, 2, "n10–11 n12"},
	} {
		if got := labels(New(s, triage.Judge(s), api.Filter{}).Fold(c.span, Span{}, c.most).Rows); got != c.want {
			t.Errorf("%v in %d rows: %s, want %s", c.span, c.most, got, c.want)
		}
	}
}

func TestAHealthyFleetsNoiseColoursNoCell(t *testing.T) {
	s, _ := diagnosed(fleetsim.New(1, fleetsim.Shape{Nodes: 300, GroupSize: 16, Rails: 4, Paths: 1}).Snapshot())
	if s.Total.Bad() > 0 || s.Total.State() != Healthy {
		t.Error(s.Total)
	}
}

func TestAFocusKeepsOnlyThePairsThatTouchIt(t *testing.T) {
	snapshot := trio()
	snapshot.Nodes, snapshot.Focus = append(snapshot.Nodes, api.Node{Name: "unasked"}), []string{"a"}
	m := New(snapshot, triage.Judge(snapshot), api.Filter{}).Fold(Span{}, Span{}, 8)
	if labels(m.Rows) != "a b c" || m.at("a", "b").State != Healthy || m.at("c", "a").State != Healthy ||
		m.at("b", "c").State != NotProbed {
		t.Errorf("rows %s: %+v", labels(m.Rows), m.Cells)
	}
}

func TestTheWorstPairsShowEveryFault(t *testing.T) {
	f := fleetsim.New(1, fleetsim.Shape{Nodes: 100, Rails: 2, Paths: 1})
	f.Break(fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Down, Node: 5, Age: time.Minute})
	f.Break(fleetsim.Fault{
		Scope: triage.ScopeRail, Symptom: triage.Latency, Node: 50, Rail: 1, Severity: 20, Age: time.Minute,
	})
	s, _ := diagnosed(f.Snapshot())
	worst := s.Fold(Span{}, Span{}, 8).Worst(8)
	if len(worst) != 8 || worst[0].State() != Down || worst[7].State() != Slow {
		t.Errorf("%d pairs, from %s to %s", len(worst), worst[0].State(), worst[len(worst)-1].State())
	}
}

func BenchmarkTenThousandNodes(b *testing.B) {
	snapshot := railDown(fleetsim.Shape{Nodes: 10_000, GroupSize: 32, Rails: 8, Paths: 1}, 77)
	verdict := triage.Judge(snapshot)
	for b.Loop() {
		New(snapshot, verdict, api.Filter{}).Fold(Span{}, Span{}, 64)
	}
}
