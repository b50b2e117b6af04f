package triage_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/fleetsim"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/internal/view"
)

// jobOn ran for ten minutes, and failed ten seconds ago.
func jobOn(nodes ...string) triage.Job {
	return triage.Job{ID: "7", State: "FAILED", Nodes: nodes, Start: now.Add(-10 * time.Minute), End: now.Add(-10 * time.Second)}
}

// portOf names a port by its GID, as a log does. Nodes count from 1.
func portOf(node, rail int) triage.JobEnd {
	return triage.JobEnd{Port: fmt.Sprintf("gid=2001:db8:%x::%x", rail, node)}
}

func loggedBetween(local, remote triage.JobEnd) triage.Job {
	at := now.Add(-10 * time.Second)
	return triage.Job{Error: &triage.JobError{
		Status: "retries exceeded", Unanswered: true, Local: local, Remote: remote, Earliest: at, Latest: at,
	}}
}

func verdictOn(t *testing.T, snapshot *api.Snapshot, job triage.Job, want triage.JobVerdict, reason string) {
	t.Helper()
	query := job.Query()
	snapshot.Window = query.Window
	if query.Window.Until.IsZero() {
		snapshot.Window.Until = now
	}
	testkit.Check(t, snapshot.SetFocus(query.Nodes))
	d := triage.DiagnoseJob(snapshot, job)
	var text strings.Builder
	testkit.Check(t, view.WriteJobDiagnosis(&text, d, time.UTC))
	if first, _, _ := strings.Cut(text.String(), "\n"); d.Verdict != want || !strings.Contains(first, reason) {
		t.Errorf("want %s for %q, got:\n%s", want, reason, &text)
	}
}

func with(fault fleetsim.Fault, change func(*fleetsim.Fault)) fleetsim.Fault {
	change(&fault)
	return fault
}

// outage is portDown from one time ago to another.
func outage(from, to time.Duration) *api.Snapshot {
	snapshot := snapshotOf(racks, with(portDown, func(f *fleetsim.Fault) { f.Age = from }))
	eachEpisode(snapshot, func(_ string, e *api.Episode) {
		if e.Reason == "retry_exceeded" {
			e.Began, e.Ended = now.Add(-from), now.Add(-to)
		}
	})
	return snapshot
}

func TestAJobIsBlamedOnlyOnAFaultOfItsOwnPortsAtItsEnd(t *testing.T) {
	job := jobOn("gpu0017", "gpu0040")
	verdictOn(t, snapshotOf(racks, portDown), job, triage.Network, "gpu0017 rail3 was down when job 7 ended")
	verdictOn(t, snapshotOf(racks, portDown), jobOn("gpu0018", "gpu0040"), triage.NotNetwork, "watched and healthy")
	verdictOn(t, outage(time.Minute, 30*time.Second), job, triage.Network, "gpu0017 rail3 was down")
	verdictOn(t, outage(20*time.Minute, 11*time.Minute), job, triage.NotNetwork, "on 2 nodes")
	verdictOn(t, outage(6*time.Minute, 5*time.Minute), job, triage.Undecided, "went on for 4m")
	verdictOn(t, outage(40*time.Second, 37*time.Second), job, triage.Undecided, "so short an outage")
	verdictOn(t, outage(7*time.Second, 0), job, triage.Undecided, "began after job 7 had failed")
	verdictOn(t, snapshotOf(racks, portDown), jobOn("gpu0017"), triage.Undecided, "may not have crossed it")

	job.End = time.Time{}
	verdictOn(t, snapshotOf(racks, portDown), job, triage.Network, "gpu0017 rail3 is down while job 7 runs")
}

func TestAFaultThatAJobMayHaveSurvivedLeavesItsVerdictOpen(t *testing.T) {
	for reason, change := range map[string]func(*fleetsim.Fault, *triage.Job){
		"survive":             func(f *fleetsim.Fault, _ *triage.Job) { f.Symptom, f.Severity = triage.Loss, 0.02 },
		"seldom ends a job":   func(f *fleetsim.Fault, _ *triage.Job) { f.Symptom, f.Severity = triage.Latency, 100 },
		"a host that crashed": func(f *fleetsim.Fault, _ *triage.Job) { f.Scope, f.Rail = triage.ScopeNode, fleetsim.EveryRail },
		"not fully watched":   func(f *fleetsim.Fault, _ *triage.Job) { f.Scope, f.Rail = triage.ScopeDaemon, fleetsim.EveryRail },
		"before job 7 start":  func(f *fleetsim.Fault, _ *triage.Job) { f.Carrier, f.Age = true, time.Hour },
		"job 7 completed":     func(_ *fleetsim.Fault, j *triage.Job) { j.State = "COMPLETED" },
		"ran with it for":     func(f *fleetsim.Fault, j *triage.Job) { f.Age, j.Start = time.Hour, now.Add(-2*time.Hour) },
	} {
		fault, job := portDown, jobOn("gpu0017", "gpu0040")
		change(&fault, &job)
		verdictOn(t, snapshotOf(racks, fault), job, triage.Undecided, reason)
	}
}

func TestTheNetworkIsClearedOnlyIfEveryPortOfTheJobWasWatchedThroughout(t *testing.T) {
	job := jobOn("gpu0017", "gpu0040")
	for _, blind := range []func(*api.Node){
		func(n *api.Node) { n.Report.Started = now.Add(-5 * time.Minute) },
		func(n *api.Node) { n.Report.Cut = true },
		func(n *api.Node) { n.Report.Rails = append(n.Report.Rails, api.Rail{Name: "unprobed", Up: true}) },
		func(n *api.Node) { n.Report = nil },
	} {
		snapshot := snapshotOf(racks)
		blind(&snapshot.Nodes[16])
		verdictOn(t, snapshot, job, triage.Undecided, "not watched throughout")
	}
	verdictOn(t, snapshotOf(racks), jobOn("gpu0017", "login1"), triage.Undecided, "not watched throughout")
	job.Doubt = "the zone is assumed"
	verdictOn(t, snapshotOf(racks), job, triage.Undecided, job.Doubt)
}

func TestALoggedErrorIsHeldAgainstItsOwnTwoPorts(t *testing.T) {
	broken := func() *api.Snapshot { return snapshotOf(racks, portDown) }
	onRail3 := loggedBetween(portOf(40, 3), portOf(17, 3))
	verdictOn(t, broken(), onRail3, triage.Network, "was down when the job failed between gpu0040 rail3 and gpu0017 rail3")
	verdictOn(t, snapshotOf(racks), onRail3, triage.NotNetwork, "a peer that crashed")
	verdictOn(t, broken(), loggedBetween(portOf(40, 1), portOf(17, 1)), triage.Undecided, "not between the ports")
	lossy := with(portDown, func(f *fleetsim.Fault) { f.Symptom, f.Severity = triage.Loss, 0.02 })
	verdictOn(t, snapshotOf(racks, lossy), onRail3, triage.Network, "gpu0017 rail3 lost packets")

	// The peer's socket is on rail0, and its port is on the rail of the local device.
	bySocket := loggedBetween(triage.JobEnd{Host: "gpu0040", Device: "mlx5_3"}, triage.JobEnd{Host: "2001:db8::11<5>"})
	verdictOn(t, broken(), bySocket, triage.Network, "between gpu0040 rail3 and gpu0017 rail3")

	inPod := loggedBetween(portOf(40, 3), portOf(17, 3))
	inPod.Error.Local.Host = "train-worker-3"
	verdictOn(t, snapshotOf(racks), inPod, triage.NotNetwork, "gpu0040 rail3")
	inPod.Error.Local = triage.JobEnd{Host: "gpu0040", Port: "gid=2001:db8:ffff::1"}
	verdictOn(t, snapshotOf(racks), inPod, triage.Undecided, "not watched")

	oneEnd := loggedBetween(triage.JobEnd{Device: "mlx5_3"}, portOf(17, 3))
	verdictOn(t, broken(), oneEnd, triage.Network, "failed at gpu0017 rail3")
	verdictOn(t, snapshotOf(racks), oneEnd, triage.Undecided, "only one end")
	oneEnd.Nodes = []string{"gpu0040"}
	verdictOn(t, snapshotOf(racks), oneEnd, triage.NotNetwork, "between gpu0040 rail3 and")

	onRail3.Error.Status, onRail3.Error.Unanswered = "remote access error", false
	verdictOn(t, broken(), onRail3, triage.Undecided, "not one that lost packets cause")
	verdictOn(t, snapshotOf(racks), onRail3, triage.NotNetwork, "remote access error")
}

func TestACableCountsOnlyForAJobThatLeavesItsLeafOverIt(t *testing.T) {
	shape := clos(fleetsim.Clos{Named: true, Spines: 16})
	members := map[string][]string{}
	for _, n := range snapshotOf(shape).Nodes {
		members[n.Group] = append(members[n.Group], n.Name)
	}
	behind, others := members["rack003"], slices.Concat(members["rack001"], members["rack005"])
	verdictOn(t, snapshotOf(shape, deadCable), jobOn(behind...), triage.NotNetwork, "healthy")
	verdictOn(t, snapshotOf(shape, deadCable), jobOn(others...), triage.NotNetwork, "healthy")
	everywhere := []string{}
	for _, names := range members {
		everywhere = append(everywhere, names...)
	}
	verdictOn(t, snapshotOf(shape, deadCable), jobOn(everywhere...), triage.Network, theCable+" was down")

	// Two nodes may cross it on a path that no probe takes.
	for _, node := range behind {
		job, snapshot := jobOn(node, others[0]), snapshotOf(shape, deadCable)
		snapshot.Window = job.Query().Window
		testkit.Check(t, snapshot.SetFocus(job.Nodes))
		if d := triage.DiagnoseJob(snapshot, job); d.Verdict == triage.NotNetwork {
			t.Errorf("%s: %s", node, d.Reason)
		}
	}
}

func TestDeadUplinksDoNotTouchAJobInsideTheirGroup(t *testing.T) {
	uplinks := fleetsim.Fault{Scope: triage.ScopeGroup, Symptom: triage.Down, Rail: 1, Uplinks: true, Age: time.Minute}
	verdictOn(t, snapshotOf(racks, uplinks), jobOn("gpu0001", "gpu0002"), triage.NotNetwork, "healthy")
	verdictOn(t, snapshotOf(racks, uplinks), jobOn("gpu0001", "gpu0064"), triage.Network, "group rack001 on rail1")
}
