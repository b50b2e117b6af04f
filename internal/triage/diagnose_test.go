package triage_test

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/fleetsim"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/internal/view"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

var (
	now      = fleetsim.Now
	racks    = fleetsim.Shape{Nodes: 64, GroupSize: 16, Rails: 4, Paths: 1}
	portDown = fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Down, Node: 16, Rail: 3, Age: time.Minute}
)

func snapshotOf(shape fleetsim.Shape, faults ...fleetsim.Fault) *api.Snapshot {
	f := fleetsim.New(1, shape)
	for _, fault := range faults {
		f.Break(fault)
	}
	return f.Snapshot()
}

func eachEpisode(snapshot *api.Snapshot, change func(node string, e *api.Episode)) {
	for _, node := range snapshot.Nodes {
		for i := 0; node.Report != nil && i < len(node.Report.Episodes); i++ {
			change(node.Name, &node.Report.Episodes[i])
		}
	}
}

// expect checks the summaries, and returns the diagnosis as it is printed.
func expect(t *testing.T, snapshot *api.Snapshot, want ...string) string {
	t.Helper()
	diagnosis := triage.Diagnose(snapshot)
	var text strings.Builder
	if err := view.WriteDiagnosis(&text, diagnosis, time.UTC); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, finding := range diagnosis.Findings {
		got = append(got, finding.Summary)
	}
	if !slices.Equal(got, want) {
		t.Errorf("want %q, got:\n%s", want, &text)
	}
	return text.String()
}

func says(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is not in:\n%s", phrase, text)
		}
	}
}

func TestADeadPortIsOneFindingWithItsEvidenceItsTimeAndACommand(t *testing.T) {
	says(t, expect(t, snapshotOf(racks, portDown), "gpu0017 rail3 is down"),
		"since 03:14:00 (1m0s)", "fail (retry_exceeded)", "its other rails are fine", "next: ssh gpu0017 rdmaprobed doctor")
}

func TestAFaultIsNotPlacedBeforeAllItsLinksHaveHadTimeToShowIt(t *testing.T) {
	young := portDown
	young.Age = 1900 * time.Millisecond
	expect(t, snapshotOf(racks, young))
}

func TestLinksThatRecoverFirstDoNotShrinkAFaultToAPair(t *testing.T) {
	snapshot := snapshotOf(racks, portDown)
	eachEpisode(snapshot, func(node string, e *api.Episode) {
		if e.State == api.Down && (node != "gpu0017" || e.Peer != snapshot.Nodes[16].Report.Peers[0].Name) {
			e.Ended = now.Add(-2 * time.Second)
		}
	})
	expect(t, snapshot, "gpu0017 rail3 is down")
}

func TestTwoNodesCannotTellWhosePortItIsUnlessOneKnows(t *testing.T) {
	two, fault := fleetsim.Shape{Nodes: 2, Rails: 2, Paths: 1}, fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Down, Node: 1, Age: time.Minute}
	says(t, expect(t, snapshotOf(two, fault), "the pair gpu0001 and gpu0002 on rail0 is down"), "cannot tell this from a fault of gpu0001 rail0 or of gpu0002 rail0")
	fault.Carrier = true
	says(t, expect(t, snapshotOf(two, fault), "gpu0002 rail0 is down"), "its own daemon says: the port has no link")
}

func TestADeadDaemonADeadNodeAndALostReportAreThreeThings(t *testing.T) {
	snapshot := snapshotOf(racks,
		fleetsim.Fault{Scope: triage.ScopeDaemon, Symptom: triage.Down, Node: 4, Rail: fleetsim.EveryRail, Age: time.Minute},
		fleetsim.Fault{Scope: triage.ScopeNode, Symptom: triage.Down, Node: 40, Rail: fleetsim.EveryRail, Age: time.Minute})
	snapshot.Nodes[50].Report, snapshot.Nodes[50].Silence = nil, &api.Silence{Reason: probe.NoControl, Detail: "no answer"}
	says(t, expect(t, snapshot, "gpu0041 is down", "the daemon on gpu0005 is down"), "Not seen: gpu0051: no report (no answer)")
}

func TestADaemonThatSaidGoodbyeIsAFindingOnlyIfItStaysAway(t *testing.T) {
	for age, want := range map[time.Duration][]string{5 * time.Second: nil, time.Minute: {"the daemon on gpu0005 is down"}} {
		snapshot := snapshotOf(racks, fleetsim.Fault{Scope: triage.ScopeDaemon, Symptom: triage.Down, Node: 4, Rail: fleetsim.EveryRail, Age: age})
		eachEpisode(snapshot, func(_ string, e *api.Episode) {
			if e.Reason == probe.PeerDown {
				if e.Reason = probe.PeerStopped; e.State == api.Down {
					e.State = api.Unclear
				}
			}
		})
		expect(t, snapshot, want...)
	}
}

func TestANodeWhoseNICAnswersIsNotCalledDead(t *testing.T) {
	snapshot := snapshotOf(racks, fleetsim.Fault{Scope: triage.ScopeNode, Symptom: triage.Down, Node: 40, Rail: fleetsim.EveryRail, Age: time.Minute})
	eachEpisode(snapshot, func(_ string, e *api.Episode) {
		if e.State == api.Down {
			e.Began, e.Ended = now.Add(-time.Hour), now.Add(-time.Hour)
		}
	})
	says(t, expect(t, snapshot, "the daemon on gpu0041 is down"), "cannot tell a frozen daemon from a fault of the management network")
}

func TestAnAskerThatIsCutOffBlamesNobody(t *testing.T) {
	snapshot := snapshotOf(racks)
	for i := 1; i < racks.Nodes; i++ {
		snapshot.Nodes[i].Report, snapshot.Nodes[i].Silence = nil, &api.Silence{Reason: probe.NoControl}
	}
	own := snapshot.Nodes[0].Report
	for _, peer := range own.Peers {
		own.Episodes = append(own.Episodes, api.Episode{Subject: api.Subject{Peer: peer.Name}, State: api.Absent, Reason: probe.NoControl, Began: now.Add(-time.Minute)})
	}
	says(t, expect(t, snapshot), "Too little is known", "gpu0001 may be cut off")
}

func TestAPortThatHasAlwaysBeenSlowIsHeldAgainstItsLike(t *testing.T) {
	for rate, want := range map[float64][]string{0: {"gpu0010 rail1 is short of bandwidth"}, 25e9: nil} {
		snapshot := snapshotOf(racks)
		report := snapshot.Nodes[9].Report
		report.Rails[1].Rate = rate
		for i := range report.Bundles {
			if b := &report.Bundles[i]; b.Rail == "rail1" && b.Kind == probe.Bandwidth {
				b.Inside, b.Across = b.Inside/2, b.Across/2
			}
		}
		expect(t, snapshot, want...)
	}
}

func TestAFleetThatSlowsAsAWholeIsHeldAgainstItsPast(t *testing.T) {
	slow := fleetsim.Fault{Scope: triage.ScopeFabric, Symptom: triage.Latency, Rail: fleetsim.EveryRail, Severity: 10, Age: time.Minute}
	says(t, expect(t, snapshotOf(racks, slow), "the fabric is slow"), "against a baseline of")
}

func TestALateHostIsBlamedForItsSlowLinks(t *testing.T) {
	expect(t, snapshotOf(racks, fleetsim.Fault{Scope: triage.ScopeHost, Symptom: triage.CPU, Node: 7, Rail: fleetsim.EveryRail, Severity: 20, Age: time.Minute}), "gpu0008 is short of CPU")
}

func TestLackingARailIsAFindingUnlessTheNodeIsOfAnotherKindOrMeantTo(t *testing.T) {
	lacking := func(change func(*api.Node)) *api.Snapshot {
		snapshot := snapshotOf(racks)
		n := &snapshot.Nodes[9]
		n.Report.Rails, n.Report.Bundles, n.Report.Episodes = n.Report.Rails[:3], n.Report.Bundles[:12], nil
		change(n)
		return snapshot
	}
	expect(t, lacking(func(*api.Node) {}), "gpu0010 rail3 is missing")
	expect(t, lacking(func(n *api.Node) { n.Name = "storage1" }))
	expect(t, lacking(func(n *api.Node) { n.Report.Excused = []string{"rail3"} }))
}

func TestFindingsOfNodesInMaintenanceComeLast(t *testing.T) {
	snapshot := snapshotOf(racks, portDown, fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.CM, Node: 50, Age: time.Minute})
	snapshot.Nodes[16].Maintenance = true
	says(t, expect(t, snapshot, "gpu0051 rail0 has trouble with rdma_cm", "gpu0017 rail3 is down"), "is down (in maintenance)")
}

func TestANameCannotBreakOutOfTheNextCommandOrTheTerminal(t *testing.T) {
	saved, err := json.Marshal(snapshotOf(racks, portDown))
	if err != nil {
		t.Fatal(err)
	}
	snapshot, err := api.Read(bytes.NewReader(bytes.ReplaceAll(saved, []byte("gpu0017"), []byte(`-x;'\u001b[2J`))))
	if err != nil {
		t.Fatal(err)
	}
	says(t, expect(t, snapshot, "-x;'\x1b[2J rail3 is down"), `next: ssh -- '-x;'\''[2J' rdmaprobed doctor`)
}

func FuzzAnySnapshotThatIsReadCanBeDiagnosed(f *testing.F) {
	for _, nodes := range []int{2, 3} {
		snapshot := snapshotOf(fleetsim.Shape{Nodes: nodes, Rails: 1, Paths: 2}, fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Down, Node: 1, Age: time.Minute})
		if nodes == 3 {
			snapshot.Window, snapshot.Focus = api.Window{Since: now.Add(-time.Hour), Until: now.Add(-time.Minute / 2)}, []string{"gpu0002"}
		}
		saved, _ := json.Marshal(snapshot)
		f.Add(saved)
	}
	f.Fuzz(func(t *testing.T, saved []byte) {
		if snapshot, err := api.Read(bytes.NewReader(saved)); err == nil {
			for _, finding := range triage.Diagnose(snapshot).Findings {
				if finding.Summary == "" || len(finding.Evidence) == 0 || finding.Next == "" {
					t.Errorf("got %+v", finding)
				}
			}
		}
	})
}

// everyLink gives an episode to each link of a probe, on the nodes and rails that match.
func everyLink(snapshot *api.Snapshot, name string, match func(src, dst, rail string) bool, e api.Episode) {
	for _, node := range snapshot.Nodes {
		for _, peer := range node.Report.Peers {
			for _, rail := range node.Report.Rails {
				if e.Subject = (api.Subject{Peer: peer.Name, Rail: rail.Name, PeerRail: rail.Name, Probe: name}); match(node.Name, peer.Name, rail.Name) {
					node.Report.Episodes = append(slices.DeleteFunc(node.Report.Episodes, func(old api.Episode) bool { return old.Subject == e.Subject && old.Open() }), e)
				}
			}
		}
	}
}

func atThePort(src, dst, rail string) bool {
	return (src == "gpu0017" || dst == "gpu0017") && rail == "rail3"
}

func TestAProbeThatRunsNowhereNeitherRaisesNorRenamesAFinding(t *testing.T) {
	snapshot := snapshotOf(racks, portDown)
	everyLink(snapshot, "small", func(_, _, _ string) bool { return true }, api.Episode{State: api.Unclear, Reason: probe.Unsupported, Began: now.Add(-time.Hour)})
	expect(t, snapshot, "gpu0017 rail3 is down")
}

func TestAPortThatFlapsIsAFindingEvenWhileItIsUp(t *testing.T) {
	snapshot := snapshotOf(racks)
	snapshot.Focus = []string{"gpu0017"}
	outage := func(ago time.Duration) {
		for _, name := range []string{"small", "large"} {
			everyLink(snapshot, name, atThePort, api.Episode{State: api.Down, Reason: probe.Timeout, Began: now.Add(-ago - 5*time.Second), Ended: now.Add(-ago), Count: 5})
		}
	}
	outage(10 * time.Second)
	says(t, expect(t, snapshot), "Unproven: gpu0017 rail3 latency")
	outage(25 * time.Second)
	outage(40 * time.Second)
	expect(t, snapshot, "gpu0017 rail3 is down again and again")
}

func TestABriefLateSpellDoesNotHideSteadyLoss(t *testing.T) {
	snapshot := snapshotOf(racks, fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Loss, Node: 16, Rail: 3, Severity: 0.1, Age: time.Hour})
	report := snapshot.Nodes[16].Report
	report.Episodes = append(report.Episodes, api.Episode{State: api.Late, Began: now.Add(-25 * time.Second), Ended: now.Add(-22 * time.Second), Level: 0.01})
	expect(t, snapshot, "gpu0017 rail3 loses packets")
}

func TestAFrozenDaemonStaysOneAfterItsLinksAreGivenUp(t *testing.T) {
	snapshot := snapshotOf(racks, fleetsim.Fault{Scope: triage.ScopeNode, Symptom: triage.Down, Node: 40, Rail: fleetsim.EveryRail, Age: time.Hour})
	eachEpisode(snapshot, func(_ string, e *api.Episode) {
		if e.State == api.Down {
			e.State, e.Reason = api.Unclear, probe.NoControl
		}
	})
	expect(t, snapshot, "the daemon on gpu0041 is down")
}

func TestAPairIsNotToldFromAPortWhoseOtherRoutesAreUnmeasured(t *testing.T) {
	snapshot := snapshotOf(racks, portDown)
	peer := snapshot.Nodes[16].Report.Peers[0].Name
	eachEpisode(snapshot, func(node string, e *api.Episode) {
		if e.State == api.Down && node != peer && e.Peer != peer {
			e.State, e.Reason = api.Unclear, probe.NoResources
		}
	})
	says(t, expect(t, snapshot, "the pair "+min(peer, "gpu0017")+" and "+max(peer, "gpu0017")+" on rail3 is down"), "cannot tell this from a fault of gpu0017 rail3")
}

func TestAPairWithNothingToCompareItToIsHeldAgainstItsPast(t *testing.T) {
	slow := fleetsim.Fault{Scope: triage.ScopePair, Symptom: triage.Latency, Node: 0, Peer: 1, Severity: 20, Age: time.Minute}
	expect(t, snapshotOf(fleetsim.Shape{Nodes: 2, Rails: 1, Paths: 1}, slow), "the pair gpu0001 and gpu0002 on rail0 is slow")
}

func TestStrayStallsOnAnotherRailDoNotTurnAPortsLossIntoItsNodes(t *testing.T) {
	snapshot := snapshotOf(four)
	stall := func(from int, rail string, count int) {
		subject := api.Subject{Peer: snapshot.Nodes[2].Name, Rail: rail, PeerRail: rail, Probe: "small"}
		addEpisode(snapshot, from, api.Episode{Subject: subject, State: api.Lossy, Count: count, Began: ago(4), Ended: now})
	}
	stall(0, "rail0", 7)
	stall(1, "rail0", 6)
	stall(3, "rail0", 7)
	stall(0, "rail1", 2)
	expect(t, snapshot, "gpu0003 rail0 loses packets")
}

func TestLinksThatAreUsuallySlowButSometimesQuickAreNoFinding(t *testing.T) {
	for best, want := range map[float32][]string{8: {"gpu0010 rail1 is slow"}, 2: nil} {
		snapshot := snapshotOf(racks)
		report := snapshot.Nodes[9].Report
		for i := range report.Bundles {
			if b := &report.Bundles[i]; b.Rail == "rail1" && b.Kind == probe.Latency {
				b.Inside, b.Across, b.InsideBest, b.AcrossBest = 10*b.Inside, 10*b.Across, best*b.Inside, best*b.Across
			}
		}
		expect(t, snapshot, want...)
	}
}

func TestOneLinkThatWasNeverQuickIsAFindingOnlyIfItIsFarOff(t *testing.T) {
	for level, want := range map[float32][]string{35e9: nil, 5e9: {"the pair gpu0001 and gpu0003 on rail0 is short of bandwidth"}} {
		snapshot := snapshotOf(four)
		subject := api.Subject{Peer: snapshot.Nodes[2].Name, Rail: "rail0", PeerRail: "rail0", Probe: "bandwidth"}
		addEpisode(snapshot, 0, api.Episode{Subject: subject, State: api.Apart, Began: ago(3600), Level: level})
		expect(t, snapshot, want...)
	}
}

func TestALinksLastReadingsCountForItsWholeLifeOnlyIfItsBaselineAgrees(t *testing.T) {
	for usual, want := range map[float32][]string{45e9: nil, 5e9: {"the pair gpu0001 and gpu0003 on rail0 is short of bandwidth"}} {
		snapshot := snapshotOf(four)
		subject := api.Subject{Peer: snapshot.Nodes[2].Name, Rail: "rail0", PeerRail: "rail0", Probe: "bandwidth"}
		addEpisode(snapshot, 0, api.Episode{Subject: subject, State: api.Apart, Began: ago(3600), Level: 5e9, Usual: usual})
		expect(t, snapshot, want...)
	}
}

func TestTheFewerRoutesAreShortOfBandwidthTheMoreTransfersItTakes(t *testing.T) {
	oneRoute := func(src, dst, rail string) bool { return src == "gpu0001" && dst == "gpu0002" && rail == "rail0" }
	outward := func(src, _, rail string) bool { return src == "gpu0001" && rail == "rail0" }
	wholePort := func(src, dst, rail string) bool { return outward(src, dst, rail) || outward(dst, src, rail) }
	for _, test := range []struct {
		routes func(src, dst, rail string) bool
		enough int
		want   string
	}{
		{oneRoute, 11, "the pair gpu0001 and gpu0002 on rail0 is short of bandwidth"},
		{outward, 4, "gpu0001 rail0 is short of bandwidth"},
		{wholePort, 3, "gpu0001 rail0 is short of bandwidth"},
	} {
		after := func(transfers int) *api.Snapshot {
			snapshot := snapshotOf(fleetsim.Shape{Nodes: 4, GroupSize: 2, Rails: 2, Paths: 1})
			everyLink(snapshot, "bandwidth", test.routes, api.Episode{State: api.Slow, Began: now.Add(-time.Minute), Count: transfers, Level: 11e9, Usual: 48e9})
			return snapshot
		}
		expect(t, after(test.enough-1))
		expect(t, after(test.enough), test.want)
	}
}

func TestAHandfulOfStallsIsLossOnlyIfThereWereMoreBefore(t *testing.T) {
	for count, want := range map[int][]string{1: nil, 7: {"the pair gpu0001 and gpu0002 on rail0 loses packets"}} {
		snapshot := snapshotOf(four)
		everyLink(snapshot, "small", func(src, dst, rail string) bool { return max(src, dst) == "gpu0002" && rail == "rail0" },
			api.Episode{State: api.Lossy, Began: ago(5 * float64(count-1)), Ended: now, Count: count})
		expect(t, snapshot, want...)
	}
}

func TestOnePauseIsNotLossThatGoesOn(t *testing.T) {
	for lasted, want := range map[time.Duration][]string{time.Second: nil, 4 * time.Second: {"gpu0003 rail0 loses packets"}} {
		snapshot := snapshotOf(fleetsim.Shape{Nodes: 4, GroupSize: 2, Rails: 2, Paths: 1})
		for _, from := range []int{0, 1, 3} {
			report, began := snapshot.Nodes[from].Report, now.Add(-5*time.Second)
			subject := api.Subject{Peer: snapshot.Nodes[2].Name, Rail: "rail0", PeerRail: "rail0", Probe: "small"}
			report.Episodes = append(report.Episodes, api.Episode{Subject: subject, State: api.Lossy, Count: 6, Began: began, Ended: began.Add(lasted)})
		}
		expect(t, snapshot, want...)
	}
}

func TestTransfersThatALateHostSlowedStayItsOwnUntilTheyHaveRunAgain(t *testing.T) {
	slow := fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Bandwidth, Node: 16, Rail: 3, Severity: 5, Age: 10 * time.Minute}
	for ago, want := range map[time.Duration][]string{40 * time.Second: nil, 2 * time.Minute: {"gpu0017 rail3 is short of bandwidth"}} {
		snapshot := snapshotOf(racks, slow)
		report := snapshot.Nodes[16].Report
		report.Episodes = append(report.Episodes, api.Episode{State: api.Late, Began: now.Add(-slow.Age), Ended: now.Add(-ago), Level: 0.01})
		expect(t, snapshot, want...)
	}
}

func TestSlowLinksStayAHoggedHostsOwnThroughALullInItsLateness(t *testing.T) {
	slow := fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Latency, Node: 16, Rail: 3, Severity: 10, Age: time.Minute}
	for lull, want := range map[float64][]string{12: nil, 45: {"gpu0017 rail3 is slow"}} {
		snapshot := snapshotOf(racks, slow)
		addEpisode(snapshot, 16, api.Episode{State: api.Late, Began: ago(3600), Ended: ago(lull), Level: 0.01})
		expect(t, snapshot, want...)
	}
}

func TestAThirdOutageIsNotPlacedBeforeOtherLinksCanShowIt(t *testing.T) {
	for age, want := range map[float64][]string{1: nil, 4: {"the pair gpu0001 and gpu0003 on rail0 is down again and again"}} {
		snapshot := snapshotOf(four)
		subject := api.Subject{Peer: snapshot.Nodes[2].Name, Rail: "rail0", PeerRail: "rail0", Probe: "small"}
		for began, ended := range map[float64]time.Time{40: ago(39), 20: ago(19), age: {}} {
			addEpisode(snapshot, 0, api.Episode{Subject: subject, State: api.Down, Reason: probe.RetryExceeded, Began: ago(began), Ended: ended})
		}
		expect(t, snapshot, want...)
	}
}
