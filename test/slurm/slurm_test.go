//go:build long

package slurm

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

// longEnough is longer than a failure must last to drain a node.
const longEnough = 15 * time.Second

type cluster struct {
	log        *systemLog
	stopDaemon map[string]func()
	earlyJob   string // failed before any daemon started
}

func TestSlurm(t *testing.T) {
	c := &cluster{log: openSystemLog(t), stopDaemon: map[string]func(){}}
	start(t, "slurmctld", "slurmctld", "-D")
	for _, node := range nodes {
		start(t, "slurmd on "+node, onNode(node, "slurmd", "-D")...)
	}
	testkit.Eventually(t, func() error {
		if states, _ := run(t, "sinfo", "--noheader", "--partition=all", "--format=%T %D"); states != "idle 6" {
			return fmt.Errorf("the nodes are: %s", states)
		}
		return nil
	})
	c.earlyJob = runJob(t, "exit 1")
	for _, node := range nodes {
		c.stopDaemon[node] = start(t, "rdmaprobed on "+node, onNode(node, "rdmaprobed")...)
	}

	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"a job from before the daemons started is unknown", c.testEarlyJob},
		{"a job that fails on a healthy fabric is not the network's", c.testInnocentFabric},
		{"a black hole fails a job and drains its node alone until that is clean", c.testBlackHole},
		{"a node that someone else drained is left alone", c.testDrainedByHand},
		{"a fault of a leaf, a spine or a rail drains nobody", c.testSharedFaults},
		{"no more nodes are drained than the cap allows", c.testCap},
		{"a stopped daemon drains nobody", c.testStoppedDaemon},
	} {
		awaitClean(t)
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

func (c *cluster) testEarlyJob(t *testing.T) { c.expectVerdict(t, c.earlyJob, "unknown") }

func (c *cluster) testInnocentFabric(t *testing.T) {
	passed := runJob(t, "true")
	c.expectVerdict(t, runJob(t, "sleep 3; exit 1"), "not_network")
	if lines := c.log.matching("job=" + passed + " "); len(lines) > 0 {
		t.Errorf("a job that passed has the record %q", lines)
	}
}

func (c *cluster) testBlackHole(t *testing.T) {
	// The job's script runs on node1. It cuts node2 off, and fails because it cannot reach it.
	job := runJob(t, "nsenter --net=/proc/1/ns/net ip link set r1node2 nomaster; "+
		"timeout 8 bash -c '</dev/tcp/198.51.100.2/14791'")
	diagnosis := c.expectVerdict(t, job, "network")
	if f := diagnosis.Findings; len(f) != 1 || f[0].Node != "node2" || f[0].Rail != "rail1" {
		t.Fatalf("the findings are %+v", f)
	}

	awaitDrained(t, map[string]string{"node2": "rdmaprobed: rail1 is down"})
	t.Logf("drained %.0f s after the fault began", time.Since(diagnosis.Findings[0].Began).Seconds())
	runHooks(t)
	expectDrained(t, map[string]string{"node2": "rdmaprobed: rail1 is down"})

	mended := time.Now()
	shell(t, "ip link set r1node2 master r1leaf1")
	awaitDrained(t, nil)
	if after := time.Since(mended); after < 20*time.Second {
		t.Errorf("it was resumed %v after the repair, which is before CLEAN_FOR", after)
	}
	if drains := c.log.matching(": drained "); len(drains) != 1 {
		t.Errorf("the drains are %q", drains)
	}
	shell(t, "srun --nodelist=node2 true")
}

func (c *cluster) testDrainedByHand(t *testing.T) {
	byHand := map[string]string{"node2": "new disk", "node4": "new fan"}
	shell(t, "scontrol update NodeName=node2 State=DRAIN Reason='new disk'")
	shell(t, "scontrol update NodeName=node4 State=DRAIN Reason='new fan'")
	shell(t, "ip link set r1node2 nomaster")
	awaitHealthcheck(t, "node2", 1)
	runHooks(t)
	expectDrained(t, byHand)

	shell(t, "ip link set r1node2 master r1leaf1")
	awaitHealthcheck(t, "node2", 0, "--clean-for=20s")
	runHooks(t)
	expectDrained(t, byHand)
	shell(t, "scontrol update NodeName=node[2,4] State=RESUME")
}

func (c *cluster) testSharedFaults(t *testing.T) {
	for _, fault := range []struct{ name, script string }{
		{"a leaf forwards nothing", "ip link set r0leaf1 STATE"},
		{"a leaf is off", "for n in 4 5 6; do ip link set r0node$n STATE; done"},
		{"a spine is dead", "ip link set r1spine STATE"},
		{"a rail is down everywhere", "for n in {1..6}; do ip -n node$n link set rail1 STATE; done"},
	} {
		t.Run(fault.name, func(t *testing.T) {
			awaitClean(t)
			before := len(c.log.matching(": drained "))
			shell(t, strings.ReplaceAll(fault.script, "STATE", "down"))
			awaitLastingFinding(t, func(f triage.Finding) bool { return f.Rail != "" })
			runHooks(t)
			shell(t, strings.ReplaceAll(fault.script, "STATE", "up"))
			awaitClean(t)
			if drains := c.log.matching(": drained ")[before:]; len(drains) > 0 {
				t.Errorf("the drains are %q", drains)
			}
			expectDrained(t, nil)
		})
	}
}

func (c *cluster) testCap(t *testing.T) {
	shell(t, "ip link set r0node1 nomaster; ip link set r1node5 nomaster")
	awaitHealthcheck(t, "node1", 1)
	awaitHealthcheck(t, "node5", 1)
	runHooks(t)
	c.log.await(t, "in service, since the cap of 1 drained is reached")
	runHooks(t)
	if got := slices.Collect(maps.Keys(drained(t))); len(got) != 1 || got[0] != "node1" && got[0] != "node5" {
		t.Errorf("the drained nodes are %q", got)
	}
	shell(t, "ip link set r0node1 master r0leaf1; ip link set r1node5 master r1leaf2")
	awaitClean(t)
	awaitDrained(t, nil)
}

func (c *cluster) testStoppedDaemon(t *testing.T) {
	c.stopDaemon["node3"]()
	awaitLastingFinding(t, func(f triage.Finding) bool { return f.Scope == triage.ScopeDaemon && f.Node == "node3" })
	runHooks(t)
	expectDrained(t, nil)
}

// runJob runs a script as a job of node1 and node2, and returns the job's ID once it has ended.
func runJob(t *testing.T, script string) (id string) {
	t.Helper()
	id, status := run(t, "sbatch", "--parsable", "--nodelist=node[1-2]", "--nodes=2", "--output=/dev/null", "--wrap", script)
	if status != 0 {
		t.Fatal(id)
	}
	testkit.Eventually(t, func() error {
		if state := shell(t, "squeue --noheader --format=%T --jobs="+id); state != "" {
			return fmt.Errorf("job %s is %s", id, state)
		}
		return nil
	})
	return id
}

// expectVerdict checks what the epilog recorded of a job, and what diagnose says of it now.
func (c *cluster) expectVerdict(t *testing.T, job, want string) (diagnosis triage.JobDiagnosis) {
	t.Helper()
	if line := c.log.await(t, "job="+job+" "); !strings.Contains(line, " verdict="+want+" ") {
		t.Errorf("the epilog recorded: %s", line)
	}
	output, _ := run(t, "rdmaprobed", "diagnose", "--url=node6", "--json", "--job", job)
	if err := json.Unmarshal([]byte(output), &diagnosis); err != nil || string(diagnosis.Verdict) != want {
		t.Errorf("diagnose says: %s", output)
	}
	return diagnosis
}

// runHooks runs the health check program on all nodes at once, as Slurm does, and waits for it.
func runHooks(t *testing.T) {
	t.Helper()
	var hooks sync.WaitGroup
	for _, node := range nodes {
		hooks.Go(func() {
			hook := onNode(node, "env", "-i", "SLURMD_NODENAME="+node, work+"/usr/libexec/rdmaprobed/slurm-healthcheck")
			if output, status := run(t, hook...); status != 0 {
				t.Errorf("on %s the hook ended with %d: %s", node, status, output)
			}
		})
	}
	hooks.Wait()
}

func awaitHealthcheck(t *testing.T, node string, want int, flags ...string) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if line, status := run(t, append([]string{"rdmaprobed", "healthcheck", "--url", node}, flags...)...); status != want {
			return fmt.Errorf("%s says: %s", node, line)
		}
		return nil
	})
}

func awaitClean(t *testing.T) {
	t.Helper()
	for _, node := range nodes {
		awaitHealthcheck(t, node, 0, "--clean-for=5s")
	}
}

// awaitLastingFinding waits until a fault that has just been made is found, and old enough to drain a node.
func awaitLastingFinding(t *testing.T, chosen func(triage.Finding) bool) {
	t.Helper()
	began := time.Now() // a finding may also stand for an earlier outage
	testkit.Eventually(t, func() error {
		d, err := api.FetchFleet[triage.Diagnosis](t.Context(), "node6", api.DiagnosisPath, api.Query{})
		for _, f := range d.Findings {
			if chosen(f) && f.Symptom == triage.Down && time.Since(began) > longEnough {
				return nil
			}
		}
		return fmt.Errorf("the findings are %+v (%w)", d.Findings, err)
	})
}

// drained returns the reason of each node that is drained or has a reason.
func drained(t *testing.T) map[string]string {
	t.Helper()
	reasons := map[string]string{}
	for line := range strings.Lines(shell(t, "sinfo --noheader --Node --format='%N|%T|%E'")) {
		if f := strings.Split(strings.TrimSpace(line), "|"); strings.HasPrefix(f[1], "drain") || f[2] != "none" {
			reasons[f[0]] = f[2]
		}
	}
	return reasons
}

func checkDrained(t *testing.T, want map[string]string) error {
	t.Helper()
	if got := drained(t); !maps.Equal(got, want) {
		return fmt.Errorf("the drained nodes are %q, want %q", got, want)
	}
	return nil
}

func expectDrained(t *testing.T, want map[string]string) {
	t.Helper()
	testkit.Check(t, checkDrained(t, want))
}

func awaitDrained(t *testing.T, want map[string]string) {
	t.Helper()
	testkit.Eventually(t, func() error { return checkDrained(t, want) })
}
