package triage_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/fleetsim"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

var (
	leaf2, spine1 = fleetsim.Switch{Number: 2}, fleetsim.Switch{Tier: 1, Number: 1}
	deadCable     = fleetsim.Fault{
		Scope: triage.ScopeCable, Symptom: triage.Down, Cable: fleetsim.Cable{Lower: leaf2, Upper: spine1}, Age: time.Minute,
	}
)

const theCable = "cable r0leaf2 to-r0spine1 <-> r0spine1 to-r0leaf2 on rail0"

func clos(c fleetsim.Clos) fleetsim.Shape {
	c.Spines = max(c.Spines, 4)
	return fleetsim.Shape{Nodes: 64, GroupSize: 8, Rails: 2, Paths: 1, Clos: c}
}

func TestADeadCableIsOneFindingThatNamesBothEnds(t *testing.T) {
	for _, c := range []fleetsim.Clos{{Named: true}, {Named: true, Untyped: true}, {Named: true, Cores: 2}} {
		snapshot := snapshotOf(clos(c), deadCable)
		says(t, expect(t, snapshot, theCable+" is down"), "routes that cross it fail", "other cables of r0leaf2 are fine")
		ends := triage.Diagnose(snapshot).Findings[0].Ends
		if len(ends) != 2 || ends[0].Switch != "r0leaf2" || ends[1].Port != "to-r0leaf2" || ends[0].Address.Next() != ends[1].Address {
			t.Errorf("%+v: its ends are %+v", c, ends)
		}
	}
}

func TestAHopWithoutANameIsKnownByItsAddress(t *testing.T) {
	found := triage.Diagnose(snapshotOf(clos(fleetsim.Clos{}), deadCable)).Findings
	if len(found) != 1 || found[0].FarSwitch != "r0leaf2" || !strings.HasPrefix(found[0].Switch, "10.") ||
		found[0].Port != found[0].Ends[0].Address.String() {
		t.Errorf("found %+v", found)
	}
}

func TestUnnumberedLinksGiveTheSwitchesAndNoPorts(t *testing.T) {
	expect(t, snapshotOf(clos(fleetsim.Clos{Named: true, Unnumbered: true}), deadCable),
		"cable r0leaf2 <-> r0spine1 on rail0 is down")
}

func TestLossOnACableHasItsDirection(t *testing.T) {
	lossy := deadCable
	lossy.Symptom, lossy.Severity, lossy.Age = triage.Loss, 0.002, 10*time.Minute
	for oneWay, want := range map[bool]triage.Direction{true: triage.In, false: triage.Both} {
		lossy.OneWay = oneWay
		snapshot := snapshotOf(clos(fleetsim.Clos{Named: true}), lossy)
		text := expect(t, snapshot, theCable+" loses packets")
		if got := triage.Diagnose(snapshot).Findings[0].Direction; got != want || strings.Contains(text, "towards r0leaf2") != oneWay {
			t.Errorf("the direction is %q:\n%s", got, text)
		}
	}
}

func TestACableThatIsDeadOneWayIsFoundBesideAnother(t *testing.T) {
	oneWay := deadCable
	oneWay.OneWay, oneWay.Cable.Lower.Number = true, 4
	shape := clos(fleetsim.Clos{Named: true})
	oneWay.Cable.Upper.Number = 0
	says(t, expect(t, snapshotOf(shape, deadCable, oneWay), theCable+" is down",
		"cable r0leaf4 to-r0spine0 <-> r0spine0 to-r0leaf4 on rail0 is down"), "those towards r0leaf4")
}

func TestCablesThatShareASwitchAndFailedAtDifferentTimesAreEachNamed(t *testing.T) {
	for _, symptom := range []triage.Symptom{triage.Down, triage.Loss} {
		first := deadCable
		first.Symptom, first.Severity, first.Age = symptom, 0.01, 20*time.Minute
		second := first
		second.Age, second.Cable.Upper.Number = 10*time.Minute, 0
		shape := clos(fleetsim.Clos{Named: true})
		if symptom == triage.Loss { // so that the leaf has no healthy uplink
			shape.Spines = 2
		}
		d := triage.Diagnose(snapshotOf(shape, first, second))
		var found []string
		for _, f := range d.Findings {
			found = append(found, fmt.Sprint(f.Scope, " ", f.Switch, " ", f.FarSwitch, " ", d.Time.Sub(f.Began).Round(time.Minute)))
		}
		if slices.Sort(found); fmt.Sprint(found) != "[cable r0leaf2 r0spine0 10m0s cable r0leaf2 r0spine1 20m0s]" {
			t.Errorf("%s: found %q", symptom, found)
		}
	}
}

func TestTheAllClearNamesACableThatNoTraceCrosses(t *testing.T) {
	snapshot := snapshotOf(clos(fleetsim.Clos{Named: true}))
	if text := expect(t, snapshot); strings.Contains(text, "no traced path") {
		t.Error(text)
	}
	for _, node := range snapshot.Nodes {
		traces := &node.Report.Rails[0].Traces
		traces.Routes = slices.DeleteFunc(traces.Routes, func(trace api.Trace) bool {
			return slices.ContainsFunc(slices.Concat(trace.Out, trace.Back), func(i int32) bool {
				at := traces.Hops[i].Switch + " " + traces.Hops[i].Port
				return at == "r0leaf2 to-r0spine1" || at == "r0spine1 to-r0leaf2"
			})
		})
	}
	says(t, expect(t, snapshot), "No fault found", "Not seen: r0leaf2 <-> r0spine1: no traced path crosses")
}

func TestADeadSwitchIsOneFinding(t *testing.T) {
	dead := fleetsim.Fault{Scope: triage.ScopeSwitch, Symptom: triage.Down, Switch: spine1, Age: time.Minute}
	expect(t, snapshotOf(clos(fleetsim.Clos{Named: true}), dead), "switch r0spine1 on rail0 is down")
	dead.Switch = leaf2
	for _, c := range []fleetsim.Clos{{}, {Untyped: true}, {Untraced: true}, {Untyped: true, Untraced: true}} {
		expect(t, snapshotOf(clos(c), dead), "switch r0leaf2 on rail0 is down")
	}
}

func TestADeadPortIsStillThatPortAndNamesItsSwitchPort(t *testing.T) {
	port := fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Down, Node: 1, Rail: 1, Age: time.Minute}
	snapshot := snapshotOf(clos(fleetsim.Clos{Named: true}), port, deadCable)
	says(t, expect(t, snapshot, theCable+" is down", "gpu0002 rail1 is down"), "eth1 is plugged into switch r1leaf0, port swp1")
}

func TestTracesThatDoNotExplainTheProbesNameNoCable(t *testing.T) {
	for seed := range uint64(20) {
		fault := deadCable
		if seed%2 == 0 {
			fault.Symptom, fault.Severity = triage.Loss, 0.05
		}
		shape := clos(fleetsim.Clos{Misleading: true})
		shape.Spines = 2 + 2*int(seed/10)
		f := fleetsim.New(seed, shape)
		f.Break(fault)
		found := triage.Diagnose(f.Snapshot()).Findings
		for _, finding := range found {
			if finding.Scope == triage.ScopeCable {
				t.Errorf("seed %d: %s", seed, finding.Summary)
			}
		}
		if len(found) == 0 {
			t.Errorf("seed %d: nothing was found", seed)
		}
	}
}

func TestTheFirstStallsOfASmallFabricNameNoCable(t *testing.T) {
	shape := fleetsim.Shape{Nodes: 6, GroupSize: 1, Rails: 1, Paths: 2, Clos: fleetsim.Clos{Spines: 2, Misleading: true}}
	lossy := deadCable
	lossy.Symptom, lossy.Severity, lossy.Age, lossy.OneWay = triage.Loss, 0.025, 7*time.Second, true
	for seed := range uint64(20) {
		f := fleetsim.New(seed, shape)
		f.Break(lossy)
		d := triage.Diagnose(f.Snapshot())
		if len(d.Findings) > 0 && d.Findings[0].Scope == triage.ScopeCable {
			t.Errorf("seed %d: %s", seed, d.Findings[0].Summary)
		}
	}
}

func TestTheFirstStallsOfACableNameNoHostBehindIt(t *testing.T) {
	shape := fleetsim.Shape{Nodes: 6, GroupSize: 2, Rails: 1, Paths: 2, Clos: fleetsim.Clos{Spines: 2, Named: true}}
	lossy := deadCable
	lossy.Symptom, lossy.Severity, lossy.Age, lossy.OneWay = triage.Loss, 0.05, 4*time.Second, true
	for _, seed := range []uint64{21, 100, 125, 250} { // their stalls are all on the routes of one host
		f := fleetsim.New(seed, shape)
		f.Break(lossy)
		if d := triage.Diagnose(f.Snapshot()); len(d.Findings) > 0 || d.Conclusive {
			t.Errorf("seed %d: it finds %v, and conclusive is %v", seed, d.Findings, d.Conclusive)
		}
	}
}

func TestWithoutTracesAFindingSaysWhatItCannotTell(t *testing.T) {
	found := triage.Diagnose(snapshotOf(clos(fleetsim.Clos{Untraced: true}), deadCable)).Findings
	if len(found) != 1 || found[0].Switch != "r0leaf2" {
		t.Fatalf("found %+v", found)
	}
	says(t, strings.Join(found[0].Evidence, "\n"), "which cable it is cannot be told: a switch answered no trace")
}

func TestACableStandsForTheFailingRoutesThatHaveNoTraceYet(t *testing.T) {
	snapshot := snapshotOf(clos(fleetsim.Clos{Named: true}), deadCable)
	for _, node := range snapshot.Nodes {
		traces := &node.Report.Rails[0].Traces
		traces.Routes, traces.Problem = traces.Routes[len(traces.Routes)/2:], "not every path has been traced yet"
	}
	says(t, expect(t, snapshot, theCable+" is down"), "without a trace")
}

func TestACableBearsOnlyOnTheNodesWhoseRoutesCrossIt(t *testing.T) {
	snapshot := snapshotOf(clos(fleetsim.Clos{Named: true}), deadCable)
	failing := map[string]bool{}
	eachEpisode(snapshot, func(node string, e *api.Episode) {
		if e.State == api.Down {
			failing[node], failing[e.Peer] = true, true
		}
	})
	asked := map[bool]bool{}
	for _, node := range snapshot.Nodes {
		if crosses := failing[node.Name]; !asked[crosses] {
			asked[crosses], snapshot.Focus = true, []string{node.Name}
			if found := triage.Diagnose(snapshot).Findings; (len(found) > 0) != crosses {
				t.Errorf("for %s it found %+v", node.Name, found)
			}
		}
	}
	if len(asked) != 2 {
		t.Errorf("%d nodes cross it", len(failing))
	}
}

func TestAPortOnAnotherRailsSwitchIsCabledUnlikeItsNeighbours(t *testing.T) {
	shape := clos(fleetsim.Clos{Untraced: true})
	shape.GroupSize = 16
	snapshot := snapshotOf(shape)
	expect(t, snapshot)
	rails := snapshot.Nodes[1].Report.Rails
	rails[0].NIC.Cables = rails[1].NIC.Cables
	says(t, expect(t, snapshot, "gpu0002 rail0 is cabled unlike its neighbours"), "are of rail1", "switch r1leaf0")
}

func TestSwitchesThatShareANameAreToldApartAndAHostileNameStaysText(t *testing.T) {
	dead := fleetsim.Fault{Scope: triage.ScopeSwitch, Symptom: triage.Down, Switch: leaf2, Age: time.Minute}
	snapshot := snapshotOf(clos(fleetsim.Clos{Untraced: true, Untyped: true}), dead)
	for _, node := range snapshot.Nodes {
		for _, rail := range node.Report.Rails {
			far := &rail.NIC.Cables[0].SwitchPort
			far.Switch, far.Chassis = "\x1b[2Jsw\n$(id)", far.Switch
		}
	}
	text := expect(t, snapshot, "switch \x1b[2Jsw\n$(id) (r0leaf2) on rail0 is down")
	if strings.Contains(text, "\x1b") || strings.Count(text, "$(id)") != 1 {
		t.Errorf("it printed %q", text)
	}
}

func TestTracesThatNameNothingKnownAreIgnored(t *testing.T) {
	snapshot := snapshotOf(clos(fleetsim.Clos{Named: true}), deadCable)
	traces := &snapshot.Nodes[0].Report.Rails[0].Traces
	traces.Hops = append(traces.Hops, api.Hop{})
	traces.Routes = append(traces.Routes, api.Trace{Peer: "nobody", Out: []int32{0}, Back: []int32{0}},
		api.Trace{Peer: "gpu0002", Path: 9, Out: []int32{-1, 999}, Back: []int32{0}}, api.Trace{Peer: "gpu0002", Path: 8})
	expect(t, snapshot, theCable+" is down")
}

func TestTheSurroundingsOfACableAreTheLeavesAndSpinesBesideIt(t *testing.T) {
	verdict := triage.Judge(snapshotOf(clos(fleetsim.Clos{Named: true}), deadCable))
	around := verdict.Surroundings(verdict.Findings[0].Place, 5)
	var faulty []string
	for _, c := range around.Cables {
		if c.Faulty {
			faulty = append(faulty, around.Lower[c.Lower].Name, around.Upper[c.Upper].Name)
		}
	}
	if len(around.Upper) != 4 || len(around.Lower) != 5 || len(around.Cables) != 20 || fmt.Sprint(faulty) != "[r0leaf2 r0spine1]" {
		t.Errorf("they are %+v", around)
	}
}

func TestRandomFabricsGiveTheirExactCables(t *testing.T) {
	score, _ := fleetsim.TrialOfCables(1, 30, 400)
	if score.Precision() < 0.95 || score.Recall() < 0.95 {
		t.Errorf("of %d faults:\n%s", score.Faults, strings.Join(score.Mistakes, "\n"))
	}
}
