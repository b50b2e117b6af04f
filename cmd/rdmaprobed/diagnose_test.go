package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/fleetsim"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func (n *node) diagnose(flags ...string) *process {
	n.t.Helper()
	return execute(n.t, append([]string{"diagnose", "--url", n.web}, flags...)...)
}

// findsDown leaves out hosts, which a loaded machine makes late.
func findsDown(p *process) (summaries []string) {
	var diagnosis triage.Diagnosis
	p.decode(&diagnosis)
	for _, finding := range diagnosis.Findings {
		if finding.Symptom == triage.Down {
			summaries = append(summaries, finding.Summary)
		}
	}
	return summaries
}

func TestACrashIsFoundNowInASavedSnapshotAndAfterwards(t *testing.T) {
	t.Parallel()
	nodes := newNodes(t, 3, oneRail, onlyPing)
	a, c := nodes[0], nodes[2]
	for _, n := range nodes {
		n.run()
	}
	for _, n := range nodes {
		n.awaitLinks(2, probe.Up)
	}
	c.signal(syscall.SIGKILL).wait()
	a.await("find the crash", func() bool {
		return strings.Contains(a.diagnose().stdout.String(), "missed by 2 peers")
	})
	a.diagnose().exits(1).prints("1. the daemon on c is down", "next: ssh c journalctl")
	a.diagnose("--nodes", "c", "--wait", "1s").exits(1).prints("Unproven: c: it gave no report")
	saved := filepath.Join(t.TempDir(), "night.json")
	testkit.Check(t, os.WriteFile(saved, []byte(execute(t, "matrix", "--json", "--url", a.web).stdout.String()), 0o644))

	waiting := prepare(t, "diagnose", "--url", a.web, "--nodes", "c", "--wait", "40s").start()
	c.run()
	waiting.exits(0).prints("No fault found")
	for flag, want := range map[string]string{
		"--snapshot=" + saved: "the daemon on c is down",
		"--since=10m":         "the daemon on c was down",
	} {
		a.await("find "+want, func() bool { return strings.Join(findsDown(a.diagnose(flag, "--json")), ";") == want })
	}
	a.diagnose("--snapshot", saved, "--since", "1h").complains(2, "does not hold that time")
}

func TestAQuestionThatCannotBeAnsweredIsOneLine(t *testing.T) {
	t.Parallel()
	n := newNode(t, oneRail, onlyPing)
	n.diagnose().complains(2, "start rdmaprobed")
	n.run()
	n.diagnose("--nodes", "gpu9", "--wait", "1h").complains(2, `"gpu9" is neither in the peer list`)
	n.diagnose("--nodes", "").complains(2, "--nodes is empty")
	n.diagnose("--since", "lately").complains(2, "--since", "03:10")
	n.diagnose("--since", "5m", "--wait", "5s").complains(2, "--wait is for the present")
	n.diagnose("--snapshot", n.file).complains(2, "no snapshot", "matrix --json")
}

func saveSnapshot(t *testing.T, snapshot *api.Snapshot) string {
	file := filepath.Join(t.TempDir(), "saved.json")
	testkit.Check(t, os.WriteFile(file, testkit.Must(json.Marshal(snapshot)), 0o644))
	return file
}

func TestRankPutsASlowPortFirstAgainstItsLikeAndAgainstItsPast(t *testing.T) {
	t.Parallel()
	run := fleetsim.Start(1, fleetsim.Shape{Nodes: 12, Rails: 2}, fleetsim.Quiet)
	run.Advance(10 * time.Minute)
	before := saveSnapshot(t, run.Snapshot(api.Window{}))
	run.Port(4, 1).Rate *= 0.92
	run.Advance(10 * time.Minute)
	after := saveSnapshot(t, run.Snapshot(api.Window{}))

	for _, flags := range [][]string{{}, {"--against", before}} {
		var ranking struct{ Ports []object }
		execute(t, append([]string{"rank", "--json", "--snapshot", after}, flags...)...).exits(0).decode(&ranking)
		first := ranking.Ports[0]
		if ratio, _ := first["bandwidth_ratio"].(float64); first["node"] != "gpu0005" || first["rail"] != "rail1" ||
			ratio < 0.9 || ratio > 0.95 || first["latency_ratio"] == nil || first["loss"] == nil {
			t.Errorf("with %q the first is %v", flags, first)
		}
	}
	execute(t, "rank", "--snapshot", after, "--nodes", "gpu0005").exits(0).prints("2 ports at", "gpu0005  rail1", "No fault found")
	execute(t, "rank", "--snapshot", before, "--against", after).complains(2, "swap them")
	execute(t, "rank", "--snapshot", after, "--against", "nowhere").complains(2, "--against", "a file or a time")
}

func TestAnAnswerNamesWhatItCouldNotPlaceAndIsNoAllClear(t *testing.T) {
	t.Parallel()
	run := fleetsim.Start(1, fleetsim.Shape{Nodes: 12, Rails: 2}, fleetsim.Quiet)
	run.Advance(10 * time.Minute)
	gathered := run.Snapshot(api.Window{})
	saved, url := saveSnapshot(t, gathered), standIn(t, api.Status{}, gathered)
	const some, named = "gpu0001,login1", "login1: neither in the peer list"

	execute(t, "diagnose", "--snapshot", saved, "--nodes", "gpu0001").exits(0).prints("No fault found")
	execute(t, "diagnose", "--snapshot", saved, "--nodes", some).exits(2).prints("Too little is known", named)
	var diagnosis struct{ Focus map[string]json.RawMessage }
	asJSON := execute(t, "diagnose", "--url", url, "--nodes", some, "--json").exits(2)
	asJSON.decode(&diagnosis)
	if !strings.Contains(string(diagnosis.Focus["unplaced"]), `"login1"`) {
		asJSON.fatal("to list login1 as unplaced")
	}
	execute(t, "matrix", "--url", url, "--nodes", some).exits(2).prints(named)
	execute(t, "diagnose", "--url", url, "--nodes", "gpu0001", "--wait", "1ms").exits(0)
	execute(t, "diagnose", "--url", url, "--nodes", some, "--wait", "1ms").exits(2).prints(named)
}

func TestAWaitThatEndsUnprovenSaysSoInItsTextAsInItsStatus(t *testing.T) {
	t.Parallel()
	a, b := newPair(t, oneRail, onlyPing)
	a.run()
	b.run()
	a.awaitLinks(1, probe.Up)
	waited := a.diagnose("--nodes", "a", "--wait", "1ms", "--json")
	var diagnosis triage.Diagnosis
	waited.exits(1).decode(&diagnosis)
	if len(diagnosis.Findings) == 0 && diagnosis.Conclusive {
		t.Errorf("it exits with 1, and its answer is an all-clear: %+v", diagnosis)
	}
}

func TestADaemonOutOfDescriptorsIsNamedWithItsCause(t *testing.T) {
	t.Parallel()
	const probes = "probes: [{name: ping, op: send, wait: event, samples: 1}, {name: setup, kind: cm, interval: 200ms}]\n"
	nodes := newNodes(t, 3, oneRail, probes, noLimits)
	for _, n := range nodes {
		n.run()
	}
	starved := nodes[2]
	starved.awaitLinks(4, probe.Up)
	testkit.Check(t, unix.Prlimit(starved.cmd.Process.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: 3}, nil))
	starved.awaitLog("too many open files")
	nodes[0].diagnose().exits(1).prints("1. the daemon on c is out of descriptors or memory", "too many open files")
}
