package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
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
	n.diagnose("--since", "yesterday").complains(2, "--since", "03:10")
	n.diagnose("--since", "5m", "--wait", "5s").complains(2, "--wait is for the present")
	n.diagnose("--snapshot", n.file).complains(2, "no snapshot", "matrix --json")
}
