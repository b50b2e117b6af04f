package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/fleetsim"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// inEpilog runs diagnose for job 7, with no Slurm command on the path.
func inEpilog(t *testing.T, nodes string, start, end time.Time, flags ...string) *process {
	p := prepare(t, append([]string{"diagnose", "--job", "7"}, flags...)...)
	p.cmd.Env = append(p.cmd.Env, "SLURM_JOB_ID=7", "SLURM_JOB_NODELIST="+nodes,
		fmt.Sprint("SLURM_JOB_START_TIME=", start.Unix()), fmt.Sprint("SLURM_JOB_END_TIME=", end.Unix()))
	return p.start()
}

func TestAJobsVerdictIsItsFirstLineItsStatusAndAKeyOfItsJSON(t *testing.T) {
	t.Parallel()
	fleet := fleetsim.New(1, fleetsim.Shape{Nodes: 8, Rails: 2, Paths: 1})
	fleet.Break(fleetsim.Fault{Scope: triage.ScopeRail, Symptom: triage.Down, Node: 2, Rail: 1, Age: time.Minute})
	snapshot, saved := fleet.Snapshot(), filepath.Join(t.TempDir(), "night.json")
	snapshot.Window = api.Window{Since: fleetsim.Now.Add(-time.Hour), Until: fleetsim.Now}
	testkit.Check(t, os.WriteFile(saved, testkit.Must(json.Marshal(snapshot)), 0o644))
	start, end := fleetsim.Now.Add(-10*time.Minute), fleetsim.Now.Add(-10*time.Second)

	inEpilog(t, "gpu[0001-0004]", start, end, "--snapshot", saved).exits(1).
		prints("The network is the likely cause: gpu0003 rail1 was down when job 7 ended.\nJob 7: gpu[0001-0004], from")
	var d triage.JobDiagnosis
	inEpilog(t, "gpu[0005-0008]", start, end, "--snapshot", saved, "--json").exits(0).decode(&d)
	if d.Verdict != "not_network" || len(d.Findings) > 0 || len(d.Job.Nodes) != 4 {
		t.Errorf("got %+v", d)
	}
	inEpilog(t, "gpu0005", start, end.Add(time.Hour), "--snapshot", saved).complains(2, "before the job ended")
	inEpilog(t, "cpu1", start, end, "--snapshot", saved).exits(2).prints("Cannot tell", "cpu1")

	withLog := func(text string, flags ...string) *process {
		p := prepare(t, append([]string{"diagnose", "--log", "-", "--snapshot", saved}, flags...)...)
		p.cmd.Stdin, p.cmd.Env = strings.NewReader(text), append(p.cmd.Env, "TZ=UTC")
		return p.start()
	}
	const failed = "[2026-01-02 03:14:50] gpu0001:1:2 [0] net_ib.cc:1 NCCL WARN NET/IB: Got completion from peer " +
		"192.0.2.3<5> with status=12 opcode=0 len=0 vendor err 129 (Send) localGid 2001:db8:1::1 remoteGids2001:db8:1::3\n"
	withLog(failed).exits(1).prints("failed between gpu0001 rail1 and gpu0003 rail1", "taken as UTC")
	withLog(failed, "--log-zone", "-01:00").exits(2).prints("yet to come")
	withLog("all is well\n", "--json").exits(2).prints(`"verdict": "unknown"`, "the log has no RDMA error")
	withLog(failed, "--log-zone", "Mars").complains(2, "--log-zone", "Europe/Berlin")
	execute(t, "diagnose", "--job", "7").complains(2, "sacct: not installed", "--nodes")
	execute(t, "diagnose", "--job", "7", "--since", "1h").complains(2, "leave out")
}

func TestAJobFromBeforeTheDaemonsStartedGetsNoVerdict(t *testing.T) {
	t.Parallel()
	a, b := newPair(t, oneRail, onlyPing)
	b.run()
	a.run().awaitLinks(1, probe.Up)
	end := time.Now().Add(-time.Hour)
	inEpilog(t, "a,b", end.Add(-time.Minute), end, "--url", a.web).exits(2).prints("not watched throughout", "no record")
}
