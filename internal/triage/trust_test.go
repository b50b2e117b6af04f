package triage_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/fleetsim"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

var four = fleetsim.Shape{Nodes: 4, GroupSize: 2, Rails: 2, Paths: 1}

func ago(seconds float64) time.Time { return now.Add(-time.Duration(seconds * float64(time.Second))) }

func eachBundle(snapshot *api.Snapshot, change func(node string, b *api.Bundle)) {
	for _, node := range snapshot.Nodes {
		for i := 0; node.Report != nil && i < len(node.Report.Bundles); i++ {
			change(node.Name, &node.Report.Bundles[i])
		}
	}
}

// asFirstRelease takes out what the first release's daemons do not report.
func asFirstRelease(snapshot *api.Snapshot) *api.Snapshot {
	eachBundle(snapshot, func(_ string, b *api.Bundle) { b.Method, b.Watched, b.Spread = api.Method{}, 0, 0 })
	eachEpisode(snapshot, func(_ string, e *api.Episode) { e.Stalls = nil })
	return snapshot
}

func addEpisode(snapshot *api.Snapshot, node int, e api.Episode) {
	snapshot.Nodes[node].Report.Episodes = append(snapshot.Nodes[node].Report.Episodes, e)
}

func lossAt(severity float64, age time.Duration) fleetsim.Fault {
	return fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Loss, Node: 16, Rail: 3, Severity: severity, Age: age}
}

func TestAPortAFifthSlowerThanItsLikeIsAFindingAndHeadsTheRank(t *testing.T) {
	snapshot := asFirstRelease(snapshotOf(fleetsim.Shape{Nodes: 64, Rails: 8, Paths: 1}))
	eachBundle(snapshot, func(node string, b *api.Bundle) {
		if b.Kind == probe.Bandwidth {
			b.Inside = 48e9 + float32(node[6]-'0')*5e7
		}
		if b.Kind == probe.Bandwidth && node == "gpu0017" && b.Rail == "rail3" {
			b.Inside *= 0.8
		}
	})
	expect(t, snapshot, "gpu0017 rail3 is short of bandwidth")
	if first := triage.Judge(snapshot).Rank(nil).Ports[0]; first.Node != "gpu0017" || first.Bandwidth > 0.81 {
		t.Errorf("the rank starts with %+v", first)
	}
}

func TestASteadyThreeStallsInAThousandAreAFinding(t *testing.T) {
	says(t, expect(t, snapshotOf(racks, lossAt(0.003, 5*time.Minute)), "gpu0017 rail3 loses packets"),
		"retransmission counters confirm it")
	says(t, expect(t, asFirstRelease(snapshotOf(racks, lossAt(0.003, 5*time.Minute))), "gpu0017 rail3 loses packets"),
		"rests on stalls")
}

func TestStallsEverywhereThatNoCounterExplainsAreNeitherAFindingNorAnAllClear(t *testing.T) {
	everywhere := fleetsim.Fault{
		Scope: triage.ScopeFabric, Symptom: triage.Loss, Rail: fleetsim.EveryRail, Severity: 0.02, Age: time.Minute,
	}
	four := fleetsim.Shape{Nodes: 4, Rails: 2, Paths: 1}
	expect(t, snapshotOf(four, everywhere), "the fabric loses packets")
	says(t, expect(t, asFirstRelease(snapshotOf(four, everywhere))), "Too little is known", "pauses of the hosts")
	four.Rails = 1
	says(t, expect(t, asFirstRelease(snapshotOf(four, everywhere))), "Too little is known", "pauses of the hosts")
}

func reportedAt(at time.Time, snapshot *api.Snapshot) *api.Snapshot {
	snapshot.Time = at
	for _, node := range snapshot.Nodes {
		node.Report.Time = at
	}
	return snapshot
}

func TestLossStandsUntilRecoveryIsShownAndNoDataShowsNone(t *testing.T) {
	mendedFor := func(seconds float64) *api.Snapshot {
		return reportedAt(ago(-seconds), snapshotOf(racks, lossAt(0.01, 5*time.Minute)))
	}
	expect(t, mendedFor(3), "gpu0017 rail3 loses packets")
	expect(t, mendedFor(30))
	unmeasured := mendedFor(30)
	for _, name := range []string{"small", "large"} {
		everyLink(unmeasured, name, atThePort, api.Episode{State: api.Unclear, Reason: probe.NoResources, Began: now})
	}
	expect(t, unmeasured, "gpu0017 rail3 loses packets")
}

func TestAFindingsIDIsTheSameFromEveryNodeAndAtEveryAge(t *testing.T) {
	idOf := func(fault fleetsim.Fault, from string) string {
		snapshot := snapshotOf(racks, fault)
		snapshot.From = from
		if from != "gpu0001" {
			slices.Reverse(snapshot.Nodes)
		}
		return triage.Diagnose(snapshot).Findings[0].ID
	}
	pair := fleetsim.Fault{Scope: triage.ScopePair, Symptom: triage.Down, Node: 0, Peer: fleetsim.New(1, racks).Targets(0)[0], Age: time.Minute}
	ids := map[string]bool{}
	for _, fault := range []fleetsim.Fault{portDown, pair, lossAt(0.05, time.Minute)} {
		first := idOf(fault, "gpu0001")
		fault.Age = time.Hour
		if later := idOf(fault, "gpu0009"); later != first || ids[first] || first == "" {
			t.Errorf("%+v has the ids %q and %q", fault, first, later)
		}
		ids[first] = true
	}
}

func TestTheDirectionOfLargePacketsFollowsTheDataAndNotTheProber(t *testing.T) {
	large := fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.LargeOnly, Node: 16, Rail: 3, OneWay: true, Age: time.Minute}
	for op, want := range map[probe.Op]string{probe.Read: "towards", probe.Write: "from"} {
		snapshot := snapshotOf(racks, large)
		eachBundle(snapshot, func(_ string, b *api.Bundle) { b.Op = op })
		says(t, expect(t, snapshot, "gpu0017 rail3 drops large packets"), "large packets "+want+" gpu0017 are lost")
	}
}

func TestARefusalOfOneProberHidesNoFaultTowardsThatNode(t *testing.T) {
	snapshot := snapshotOf(four)
	addEpisode(snapshot, 0, api.Episode{Subject: api.Subject{Peer: "gpu0004"}, State: api.Absent, Reason: probe.PeerDown, Began: ago(60)})
	for _, name := range []string{"small", "large"} {
		everyLink(snapshot, name, func(src, dst, _ string) bool { return src == "gpu0001" && dst == "gpu0004" },
			api.Episode{State: api.Down, Reason: probe.PeerDown, Began: ago(60)})
		everyLink(snapshot, name, func(src, dst, _ string) bool { return src == "gpu0002" && dst == "gpu0004" },
			api.Episode{State: api.Down, Reason: probe.RetryExceeded, Began: ago(30)})
	}
	expect(t, snapshot, "the pair gpu0002 and gpu0004 is down", "the daemon on gpu0004 cannot be used by gpu0001")
}

func TestADaemonOutOfDescriptorsTestifiesToThatAndNotToTheNetwork(t *testing.T) {
	large := fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.LargeOnly, Node: 16, Rail: 3, OneWay: true, Age: time.Minute}
	snapshot := snapshotOf(racks, large)
	addEpisode(snapshot, 16, api.Episode{State: api.Starved, Detail: "socket: too many open files", Began: ago(61), Ended: ago(1)})
	says(t, expect(t, snapshot, "the daemon on gpu0017 is out of descriptors or memory"), "too many open files", "LimitNOFILE")
}

func TestAPausedDaemonIsBlamedAndNotItsNICThenOrAfterwards(t *testing.T) {
	frozen := snapshotOf(four, fleetsim.Fault{Scope: triage.ScopeNode, Symptom: triage.Down, Node: 2, Rail: fleetsim.EveryRail, Age: time.Minute})
	eachBundle(frozen, func(_ string, b *api.Bundle) { b.Software = true })
	frozen.Nodes[2].Silence.Accepted = true
	says(t, expect(t, frozen, "the daemon on gpu0003 is paused or hung"), "its host accepts connections")

	frozen.Nodes[2] = snapshotOf(four).Nodes[2]
	eachEpisode(frozen, func(_ string, e *api.Episode) { e.Ended = ago(9) })
	addEpisode(frozen, 2, api.Episode{State: api.Paused, Began: ago(61), Ended: ago(10), Level: 51})
	frozen.Window = api.Window{Since: ago(300), Until: now}
	expect(t, frozen, "the daemon on gpu0003 was paused")
}

func TestEveryLinkToADeadDaemonIsUnmeasuredWhateverItsLastResult(t *testing.T) {
	snapshot := snapshotOf(four, fleetsim.Fault{Scope: triage.ScopeDaemon, Symptom: triage.Down, Node: 2, Rail: fleetsim.EveryRail, Age: time.Minute})
	for _, node := range []int{0, 1, 3} {
		report := snapshot.Nodes[node].Report
		report.Episodes = slices.DeleteFunc(report.Episodes, func(e api.Episode) bool { return e.Probe != "small" && e.Probe != "" })
	}
	verdict := triage.Judge(snapshot)
	links := slices.DeleteFunc(verdict.Links(), func(l triage.Link) bool { return l.Peer != "gpu0003" || l.State != api.Unclear })
	if toEach := 3 * 2 * 4; len(links) != toEach || verdict.Diagnosis.Links != 2*toEach {
		t.Errorf("%d links to it are unmeasured, and %d others count", len(links), verdict.Diagnosis.Links)
	}
}

func TestAStallThresholdAboveTheTimeToResendRulesOutNoLoss(t *testing.T) {
	snapshot := snapshotOf(racks)
	says(t, expect(t, snapshot), "% loss over the last")
	eachBundle(snapshot, func(_ string, b *api.Bundle) { b.Stall = 0.2 })
	if text := expect(t, snapshot); strings.Contains(text, "% loss") || !strings.Contains(text, "loss cannot be seen") {
		t.Error(text)
	}
}

func TestAPortWithASmallerMTUThanItsPeersIsAFinding(t *testing.T) {
	snapshot := snapshotOf(four)
	for _, node := range snapshot.Nodes {
		node.Report.Rails[0].MTU = 1024
	}
	expect(t, snapshot)
	snapshot.Nodes[1].Report.Rails[0].MTU = 512
	expect(t, snapshot, "gpu0002 rail0 has a smaller MTU than its peers")
}

func TestAnAllClearIsOnlyForWhatWasSeen(t *testing.T) {
	for name, change := range map[string]func(*api.Snapshot){
		"no report": func(s *api.Snapshot) {
			s.Nodes[9].Report, s.Nodes[9].Silence = nil, &api.Silence{Reason: probe.Busy}
		},
		"up, and no latency probe measures it": func(s *api.Snapshot) {
			s.Nodes[9].Report.Rails = append(s.Nodes[9].Report.Rails, api.Rail{Name: "extra", Up: true})
		},
	} {
		snapshot := snapshotOf(racks)
		change(snapshot)
		says(t, expect(t, snapshot), "Too little is known", name)
		snapshot.Focus = []string{"gpu0001"}
		says(t, expect(t, snapshot), "No fault found")
	}
}

func TestANodeIsUnprovenUntilEnoughCleanAttemptsRuleOutLoss(t *testing.T) {
	for seconds, unproven := range map[float64]bool{5: true, 60: false} {
		snapshot := snapshotOf(four)
		snapshot.Focus = []string{"gpu0001"}
		everyLink(snapshot, "small", func(src, dst, rail string) bool { return src == "gpu0002" && dst == "gpu0001" && rail == "rail0" },
			api.Episode{State: api.Lossy, Began: ago(seconds), Ended: ago(seconds), Count: 1})
		if got := triage.Diagnose(snapshot).Focus.Unproven; (len(got) > 0) != unproven {
			t.Errorf("%v s after a stall: %+v", seconds, got)
		}
	}
}

func TestSlownessUnderAJobsLoadIsCongestionUnlessItBeganBefore(t *testing.T) {
	slow := fleetsim.Fault{Scope: triage.ScopeGroup, Symptom: triage.Latency, Group: 1, Rail: 3, Uplinks: true, Severity: 10, Age: 10 * time.Minute}
	for jobAge, want := range map[float64][]string{900: nil, 300: {"group rack002 on rail3 is slow towards other groups"}} {
		snapshot := snapshotOf(racks, slow)
		addEpisode(snapshot, 63, api.Episode{Subject: api.Subject{Rail: "rail3"}, State: api.Busy, Began: ago(jobAge)})
		if text := expect(t, snapshot, want...); want == nil {
			says(t, text, "taken for congestion")
		}
	}
}

func TestAPortIsRankedAgainstItsOwnEarlierLevel(t *testing.T) {
	earlier := triage.Judge(snapshotOf(racks))
	later := snapshotOf(racks)
	eachBundle(later, func(node string, b *api.Bundle) {
		if b.Kind == probe.Bandwidth && node == "gpu0017" && b.Rail == "rail3" {
			b.Inside, b.Across = 0.95*b.Inside, 0.95*b.Across
		}
	})
	ports := triage.Judge(later).Rank(&earlier).Ports
	i := slices.IndexFunc(ports, func(p triage.RankedPort) bool { return p.Bandwidth < 0.99 })
	if i < 0 || ports[i].Node != "gpu0017" || ports[i].Bandwidth < 0.949 || ports[i].Bandwidth > 0.951 {
		t.Errorf("the rank starts with %+v", ports[:3])
	}
}

func TestASlowPortStandsWhileAJobKeepsItFromBeingRead(t *testing.T) {
	snapshot := snapshotOf(racks)
	everyLink(snapshot, "bandwidth", atThePort, api.Episode{State: api.Slow, Began: ago(7200), Count: 10, Level: 24e9, Usual: 48e9})
	addEpisode(snapshot, 16, api.Episode{Subject: api.Subject{Rail: "rail3"}, State: api.Busy, Began: ago(7080)})
	says(t, expect(t, snapshot, "gpu0017 rail3 is short of bandwidth"), "new slowness may not show")
}

func TestABriefOutageOrShortageHidesNoStandingFault(t *testing.T) {
	snapshot := snapshotOf(racks, fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Bandwidth, Node: 16, Rail: 3, Severity: 2, Age: time.Hour})
	for _, node := range snapshot.Nodes {
		for _, e := range slices.Clone(node.Report.Episodes) {
			if e.State == api.Slow && e.Count > 100 {
				e.Probe, e.State, e.Reason, e.Began, e.Ended = "small", api.Down, probe.Timeout, ago(23), ago(20)
				node.Report.Episodes = append(node.Report.Episodes, e)
			}
		}
	}
	expect(t, snapshot, "gpu0017 rail3 is short of bandwidth")

	old := portDown
	old.Age = time.Hour
	snapshot = snapshotOf(racks, old)
	addEpisode(snapshot, 16, api.Episode{State: api.Starved, Detail: "too many open files", Began: ago(300), Ended: ago(300)})
	expect(t, snapshot, "gpu0017 rail3 is down")
}

func TestAFindingNarrowsToTheRoutesThatHaveNotRecovered(t *testing.T) {
	old := portDown
	old.Age = 2 * time.Minute
	snapshot := snapshotOf(racks, old)
	peer := snapshot.Nodes[16].Report.Peers[0].Name
	eachEpisode(snapshot, func(node string, e *api.Episode) {
		if e.Reason == probe.RetryExceeded && node != peer && e.Peer != peer {
			e.Ended = ago(45)
		}
	})
	if found := triage.Diagnose(snapshot).Findings; len(found) != 1 || found[0].Scope != triage.ScopePair {
		t.Errorf("got %+v", found)
	}
}

func TestAnEpisodeOfAPathThatNoProbeHasIsIgnored(t *testing.T) {
	snapshot := snapshotOf(fleetsim.Shape{Nodes: 4, Rails: 1, Paths: 2})
	subject := api.Subject{Peer: "gpu0002", Rail: "rail0", PeerRail: "rail0", Probe: "small", Path: -1}
	addEpisode(snapshot, 0, api.Episode{Subject: subject, State: api.Down, Reason: probe.Timeout, Began: ago(60)})
	expect(t, snapshot)
}

func TestHeavyLossDoesNotEndInTheTimeThatReportsTakeToArrive(t *testing.T) {
	snapshot := snapshotOf(racks, lossAt(0.3, time.Minute))
	snapshot.Time = now.Add(3 * time.Second)
	expect(t, snapshot, "gpu0017 rail3 loses packets")
	expect(t, reportedAt(snapshot.Time, snapshot))
}

func TestRoutesThatAreDownDoNotSpeakForAPortsLargePackets(t *testing.T) {
	uplinks := fleetsim.Fault{
		Scope: triage.ScopeGroup, Symptom: triage.Down, Rail: fleetsim.EveryRail, Uplinks: true, Age: 10 * time.Minute,
	}
	port := fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.LargeOnly, Node: 15, Age: 5 * time.Minute}
	expect(t, snapshotOf(fleetsim.Shape{Nodes: 17, GroupSize: 4, Rails: 1, Paths: 4}, uplinks, port),
		"group rack001 is down towards other groups", "gpu0016 rail0 drops large packets")
}

func TestTransfersInSoftwareThatAreAsSlowOnEveryRailAreNeitherAFindingNorAnAllClear(t *testing.T) {
	slowed := func(software bool, rail int) *api.Snapshot {
		snapshot := snapshotOf(fleetsim.Shape{Nodes: 8, Rails: 2, Paths: 1}, fleetsim.Fault{
			Scope: triage.ScopePair, Symptom: triage.Bandwidth, Node: 1, Peer: 2, Rail: rail, Severity: 3, Age: time.Hour,
		})
		eachBundle(snapshot, func(_ string, b *api.Bundle) { b.Software = software })
		return snapshot
	}
	says(t, expect(t, slowed(true, fleetsim.EveryRail)), "Too little is known", "slow hosts")
	expect(t, slowed(true, 1), "the pair gpu0002 and gpu0003 on rail1 is short of bandwidth")
	expect(t, slowed(false, fleetsim.EveryRail), "the pair gpu0002 and gpu0003 is short of bandwidth")
}

// The samples of a host that is short of CPU are withheld, so its links show a fault late.
func TestRoutesThatAreSetAsideOnlyLaterDoNotSplitASlowPortIntoPairs(t *testing.T) {
	snapshot := snapshotOf(four, fleetsim.Fault{
		Scope: triage.ScopeRail, Symptom: triage.Latency, Node: 3, Severity: 20, Age: time.Minute,
	})
	eachEpisode(snapshot, func(node string, e *api.Episode) {
		if node == "gpu0001" || e.Peer == "gpu0001" {
			e.Began = ago(45)
		}
	})
	addEpisode(snapshot, 0, api.Episode{State: api.Late, Began: ago(120), Level: 0.01})
	expect(t, snapshot, "gpu0004 rail0 is slow", "gpu0001 is short of CPU")
}

// starvedHost is a fleet in software whose third node is short of CPU. Each link to that node has
// a count of stalls on each rail, which are spread over so many of the last seconds.
func starvedHost(counts [2]int, seconds [2]float64) *api.Snapshot {
	snapshot := snapshotOf(four)
	eachBundle(snapshot, func(_ string, b *api.Bundle) { b.Software = true })
	addEpisode(snapshot, 2, api.Episode{State: api.Late, Began: ago(600), Level: 0.01})
	for rail, count := range counts {
		e := api.Episode{State: api.Lossy, Began: ago(seconds[rail]), Ended: ago(0.5), Count: count}
		for i := range count {
			before := (seconds[rail] - 0.5) * float64(count-1-i) / float64(count-1)
			e.Stalls = append(e.Stalls, api.Stall{Before: float32(before), Seconds: 0.3, Resent: true})
		}
		everyLink(snapshot, "small", func(_, dst, on string) bool {
			return count > 0 && on == fleetsim.RailName(rail) && dst == "gpu0003"
		}, e)
	}
	return snapshot
}

func TestLossThatHasStoodOutAmongStarvedHostsStandsWhenTheirOtherRailsStallToo(t *testing.T) {
	const starved = "gpu0003 is short of CPU"
	expect(t, starvedHost([2]int{15, 3}, [2]float64{60, 15}), "gpu0003 rail0 loses packets", starved)
	expect(t, starvedHost([2]int{3, 3}, [2]float64{15, 15}), starved)
}

func TestLossOfAStarvedHostIsFoundSoonWhileItsOtherRailsDoNotStall(t *testing.T) {
	expect(t, starvedHost([2]int{6, 0}, [2]float64{6, 0}), "gpu0003 rail0 loses packets", "gpu0003 is short of CPU")
}

func TestALoneNodesDeadRailIsWhollyDown(t *testing.T) {
	snapshot := snapshotOf(fleetsim.Shape{Nodes: 1, Rails: 2, Paths: 1},
		fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Down, Rail: 1, Age: time.Minute})
	eachEpisode(snapshot, func(_ string, e *api.Episode) { e.Reason = probe.RailDown })
	expect(t, snapshot, "gpu0001 rail1 is down")
}

func TestASlowPortStandsUntilItsLastLinkHasRecovered(t *testing.T) {
	snapshot := snapshotOf(four, fleetsim.Fault{
		Scope: triage.ScopeRail, Symptom: triage.Bandwidth, Node: 1, OneWay: true, Severity: 4, Age: 10 * time.Minute,
	})
	const port = "gpu0002 rail0 is short of bandwidth"
	for peer, want := range [][]string{0: {port}, 1: {port}, 2: {port}, 3: nil} {
		eachEpisode(snapshot, func(_ string, e *api.Episode) {
			if e.State == api.Slow && e.Peer == fleetsim.Name(peer) {
				e.Ended = ago(5)
			}
		})
		expect(t, snapshot, want...)
	}
}

func TestARackWithoutPowerIsAConclusiveFinding(t *testing.T) {
	snapshot := snapshotOf(racks, fleetsim.Fault{
		Scope: triage.ScopeGroup, Symptom: triage.Down, Group: 2, Rail: fleetsim.EveryRail, Age: time.Minute,
	})
	for i := range snapshot.Nodes {
		if n := &snapshot.Nodes[i]; n.Group == fleetsim.GroupName(2) {
			n.Report, n.Silence = nil, &api.Silence{Reason: probe.NoControl, Detail: "no answer"}
		}
	}
	if text := expect(t, snapshot, "group rack003 is down"); !triage.Diagnose(snapshot).Conclusive {
		t.Errorf("it is not conclusive:\n%s", text)
	}
}

func TestAFaultOfTheFabricIsInMaintenanceOnlyIfEveryNodeIs(t *testing.T) {
	ungrouped := fleetsim.Shape{Nodes: 6, Rails: 2, Paths: 1}
	snapshot := snapshotOf(ungrouped, fleetsim.Fault{Scope: triage.ScopeFabric, Symptom: triage.Down, Age: time.Minute})
	for i := range snapshot.Nodes {
		snapshot.Nodes[i].Maintenance = true
		f := triage.Diagnose(snapshot).Findings[0]
		if f.Scope != triage.ScopeFabric || f.Maintenance != (i == len(snapshot.Nodes)-1) {
			t.Errorf("with %d nodes in maintenance: %+v", i+1, f)
		}
	}
}
