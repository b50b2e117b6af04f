package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

func (p *process) notes(texts ...string) *process {
	p.t.Helper()
	for _, text := range texts {
		if !strings.Contains(p.stderr.String(), text) || strings.Contains(p.stdout.String(), text) {
			p.fatal("to say %q on standard error alone", text)
		}
	}
	return p
}

func TestCheckConfigStatesTheCostAndWhatItAssumed(t *testing.T) {
	t.Parallel()
	file := writeConfig(t, "peers: n[1-1000]")
	execute(t, "check-config", file).exits(0).notes(
		"probes 16, is probed by 16", "locked memory", "in rail scope", "98: 48 to probe", "MiB/s", "every 2m\n",
		"8 on each node", "100 Gbit/s (--rate)", "RoCE")
	execute(t, "check-config", file, "--node=login", "--rails=1", "--rate=10Gbit", "--infiniband").exits(0).notes(
		"login, which is not among the peers", "On rail0:", "every 7m10s, not 2m, because of limits.bandwidth_share",
		"every 2m40s, not 1m")
	execute(t, "check-config", file, "--rate=fast").complains(2, "--rate")
}

func TestCheckConfigWarnsOfMoreQueuePairsThanTheLimit(t *testing.T) {
	t.Parallel()
	execute(t, "check-config", writeConfig(t, "peers: n[1-200]\nmesh: {fanout: all}")).exits(0).notes(
		"warning: rail0 needs 1196 queue pairs and limits.qps_per_rail allows 1024")
}

func TestCheckConfigShowsWhatThePeerAndMaintenanceFilesHold(t *testing.T) {
	t.Parallel()
	file := writeConfig(t, "peer_files: sd.json\nmaintenance_files: [drained, absent]")
	execute(t, "check-config", file).complains(1, "sd.json: no such file")
	testkit.Check(t, os.WriteFile(filepath.Dir(file)+"/sd.json",
		[]byte(`[{"targets": ["a:9100"], "labels": {"rack": "r"}}, {"targets": ["b", "c"]}]`), 0o600))
	testkit.Check(t, os.WriteFile(filepath.Dir(file)+"/drained", []byte("b.example\n"), 0o600))
	execute(t, "check-config", file).exits(0).prints("{name: a, group: r}").notes(
		"Nodes: 3. Groups: 1. Nodes without a group: 2.", "In maintenance: b\n", "absent does not exist")
}

func TestRunningDaemonsHoldTheQueuePairsThatCheckConfigCalculates(t *testing.T) {
	t.Parallel()
	nodes := newNodes(t, 4, oneRail, "mesh: {fanout: 2}\n",
		"probes: [{name: l, op: send, paths: 3}, {name: b, kind: bandwidth, op: send, qps: 2, bytes: 64KiB}]\n")
	for _, n := range nodes {
		n.run()
	}
	execute(t, "check-config", nodes[0].file, "--node=a").exits(0).notes("12: 6 to probe, 6 to answer")
	nodes[0].awaitQueuePairs(12)
}

func TestTheScalingPageShowsWhatCheckConfigPrints(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/reference/scaling.md")
	testkit.Check(t, err)
	p := execute(t, "check-config", writeConfig(t, `peers: ["gpu[0001-1000]"]`), "--rails=2", "--rate=25Gbit",
		"--infiniband").exits(0).notes("probe cm")
	for line := range strings.Lines(p.stderr.String()) {
		if !strings.Contains(string(page), line) && (os.Getpagesize() == 4096 || !strings.Contains(line, "locked")) {
			t.Errorf("docs/reference/scaling.md lacks the line %q", line)
		}
	}
}

func TestCheckConfigSaysWhoGetsWhichRailsAndStrictlyFailsOnAWarning(t *testing.T) {
	t.Parallel()
	file := writeConfig(t, `peers: ["gpu[001-500]", "io[1-2]", login]
rails:
- {device: "mlx5_[0-7]", nodes: "gpu[001-500]"}
- {name: mlx5_0, device: mlx5_2, nodes: "io[1-2]"}`)
	execute(t, "check-config", file).exits(0).notes("gpu[001-500] (500 nodes)  mlx5_[0-7]\n", "mlx5_0 (mlx5_2)\n",
		"warning: no rail applies to login")
	execute(t, "check-config", "--strict", file).exits(1).notes("warning: no rail applies to login")
	execute(t, "check-config", "--strict", writeConfig(t, "peers: n[1-2]")).exits(0).notes("every RDMA port")
}
