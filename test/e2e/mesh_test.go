//go:build lab

package e2e

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// persistentPerNode is the links that have queue pairs: three probes of the four.
const persistentPerNode = node.LinksPerNode / 4 * 3

// cmMeshConfig has a long timeout, since the race detector slows a first connection under emulation.
const cmMeshConfig = node.MeshConfig + `
defaults: {timeout: 10s}
rails: [{device: rxe0, connect: cm}, {device: rxe1, connect: cm}]`

type step struct {
	name string
	run  func(*testing.T, node.Nodes)
}

var meshSteps = []step{
	{"every pair on every rail has all three histograms", everyPairHasHistograms},
	{"queue pairs persist and nothing fails", queuePairsPersist},
	{"a frozen peer still answers writes and reads", frozenPeerStillAnswers},
	{"restarting each daemon in turn fails nothing", restartFailsNothing},
	{"a peer that is killed fails as peer_down, and recovers", killedPeerRecovers},
	{"a black hole fails its links with control up, and they recover", blackHoleFailsLinks},
}

// The steps share one running mesh, since starting it takes longer than most of them.
func TestDefaultMesh(t *testing.T) {
	steps := meshSteps
	withPrometheus := slices.Insert(slices.Clone(steps), 2,
		step{"promtool finds nothing to say", promtoolIsClean},
		step{"Prometheus ingests both kinds of histogram", prometheusIngestsBothKindsOfHistogram},
	)
	if !long { // the other mesh has these two, which hardly depend on how links connect
		steps = slices.Concat(steps[:2], steps[4:])
	}
	for _, mesh := range []struct {
		connect, config, program string
		steps                    []step
	}{
		{"exchange", node.MeshConfig, plain, withPrometheus},
		{"cm", cmMeshConfig, checked, steps},
	} {
		t.Run(mesh.connect, func(t *testing.T) {
			all := nodes(t, 3, mesh.program)
			testkit.Check(t, all[2:].Start(t.Context(), mesh.config)) // it has to wait for the others
			testkit.Check(t, all[:2].Start(t.Context(), mesh.config))
			if got := metricsOf(t, all[2]).sum("rdmaprobe_rail_info", labels{"connect": mesh.connect}); got != 2 {
				t.Fatalf("%v rails connect by %s, want 2", got, mesh.connect)
			}
			for _, step := range mesh.steps {
				if !t.Run(step.name, func(t *testing.T) { step.run(t, all) }) {
					return
				}
			}
		})
	}
}

func everyPairHasHistograms(t *testing.T, all node.Nodes) {
	began := time.Now()
	for _, src := range all {
		awaitLinks(t, src, node.LinksPerNode, anyLink, func(l probe.LinkStatus) bool {
			return isUp(l) && l.RecentLatency+l.LastBytesPerSecond+l.LastSetup > 0
		})
	}
	t.Logf("every link had a figure %v after the last start", time.Since(began).Round(100*time.Millisecond))
	for _, src := range all {
		scraped := metricsOf(t, src)
		for _, dst := range all {
			for _, rail := range []string{src.Device(0), src.Device(1)} {
				for name, histogram := range map[string]string{
					"small": "rdmaprobe_latency_seconds", "large": "rdmaprobe_latency_seconds",
					"bandwidth": "rdmaprobe_bandwidth_bytes_per_second", "cm": "rdmaprobe_cm_setup_seconds",
				} {
					link := labels{"src": src.Name, "dst": dst.Name, "src_rail": rail, "dst_rail": rail, "probe": name}
					if samples := scraped.sum(histogram, link); (samples > 0) != (src != dst) {
						t.Errorf("%s%v has %v samples", histogram, link, samples)
					}
				}
			}
		}
		for _, step := range setupSteps(src) {
			if samples := scraped.sum("rdmaprobe_cm_step_seconds", labels{"step": step}); samples < 4 {
				t.Errorf("%s timed %s %v times, for 4 links", src.Name, step, samples)
			}
		}
	}
}

func onIWARP(n *node.Node) bool { return n.Device(0) == "siw0" }

// setupSteps are what a cm probe times. On iWARP the driver makes the queue pair ready.
func setupSteps(n *node.Node) []string {
	steps := []string{
		"create_id", "bind", "resolve_addr", "resolve_route", "create_qp", "modify_init", "connect", "disconnect", "destroy",
	}
	if onIWARP(n) {
		return steps
	}
	return append(steps, "modify_rtr", "modify_rts", "establish")
}

// reliablePairs waits out any CM probe, and lists the guest's RC queue pairs.
func reliablePairs(t *testing.T, n *node.Node, want int) (pairs []lab.QueuePair) {
	t.Helper()
	testkit.Eventually(t, func() (err error) {
		pairs, err = n.QueuePairs(t.Context())
		pairs = slices.DeleteFunc(pairs, func(qp lab.QueuePair) bool { return qp.Type != "RC" })
		if err == nil && len(pairs) != want {
			err = fmt.Errorf("%s has %d RC queue pairs, not %d: %v", n.Name, len(pairs), want, pairs)
		}
		return err
	})
	return pairs
}

// awaitRuns waits until the matching links have each run a few more times, and
// returns how many of their attempts failed meanwhile.
func awaitRuns(t *testing.T, n *node.Node, runs uint64, match func(probe.LinkStatus) bool) (failures uint64) {
	t.Helper()
	before := map[probe.LinkID]probe.LinkStatus{}
	for _, l := range links(t, n, match) {
		before[l.LinkID] = l
	}
	if len(before) == 0 {
		t.Fatal("no link matches")
	}
	for _, l := range awaitLinks(t, n, len(before), match, func(l probe.LinkStatus) bool {
		if l.Probe == "small" {
			return l.Attempts >= before[l.LinkID].Attempts+5*runs
		}
		return l.Attempts >= before[l.LinkID].Attempts+runs
	}) {
		failures += l.Failures - before[l.LinkID].Failures
	}
	return failures
}

func isLatency(l probe.LinkStatus) bool { return l.Kind == probe.Latency }

func queuePairsPersist(t *testing.T, all node.Nodes) {
	var before [][]lab.QueuePair
	for _, n := range all {
		before = append(before, reliablePairs(t, n, 2*persistentPerNode))
	}
	if long {
		awaitRuns(t, all[0], 1, func(l probe.LinkStatus) bool { return l.Kind == probe.CM })
	} else { // the next scheduled one is up to a minute and a half away
		_, err := all[0].Probe(t.Context(), "node2 --kind cm")
		testkit.Check(t, err)
	}
	awaitRuns(t, all[0], 3, isLatency)

	for i, n := range all {
		if diff := cmp.Diff(before[i], reliablePairs(t, n, 2*persistentPerNode)); diff != "" {
			t.Errorf("the kernel's queue pairs on %s changed:\n%s", n.Name, diff)
		}
		scraped := metricsOf(t, n)
		connects, failures := scraped.sum("rdmaprobe_connects_total", nil), scraped.sum("rdmaprobe_failures_total", nil)
		if connects != persistentPerNode || failures != 0 {
			t.Errorf("%s has %v connects and %v failures, want %d and 0", n.Name, connects, failures, persistentPerNode)
		}
	}
}

func awaitControl(t *testing.T, n *node.Node, peer string, want float64) {
	t.Helper()
	testkit.Eventually(t, func() error {
		snapshot, err := n.Status(t.Context())
		if err == nil && !slices.ContainsFunc(snapshot.Peers,
			func(p api.PeerStatus) bool { return p.Name == peer && p.ControlUp == (want == 1) }) {
			err = fmt.Errorf("peers are %+v", snapshot.Peers)
		}
		return err
	})
	if got := metricsOf(t, n).values("rdmaprobe_control_up", labels{"dst": peer}); !slices.Equal(got, []float64{want}) {
		t.Fatalf("control_up to %s is %v, want %v", peer, got, want)
	}
}

func frozenPeerStillAnswers(t *testing.T, all node.Nodes) {
	toFrozen := func(l probe.LinkStatus) bool { return isLatency(l) && l.Dst == "node2" }
	before := links(t, all[0], toFrozen)
	testkit.Check(t, all[1].Daemon.Signal(t.Context(), syscall.SIGSTOP))
	awaitControl(t, all[0], "node2", 0)
	awaitRuns(t, all[0], 2, toFrozen)
	testkit.Check(t, all[1].Daemon.Signal(t.Context(), syscall.SIGCONT))
	awaitControl(t, all[0], "node2", 1)
	awaitRuns(t, all[0], 1, toFrozen)

	for i, l := range links(t, all[0], toFrozen) {
		if !isUp(l) || l.Failures != before[i].Failures || l.Connects != before[i].Connects {
			t.Errorf("the link was %+v and is %+v", before[i], l)
		}
	}
}

func blackHoleFailsLinks(t *testing.T, all node.Nodes) {
	rail, reason := all[0].Device(0), "retry_exceeded"
	if onIWARP(all[0]) { // TCP tries for minutes
		reason = "timeout"
	}
	cut := func(l probe.LinkStatus) bool { return isLatency(l) && l.Dst == "node2" && l.SrcRail == rail }
	spared := func(l probe.LinkStatus) bool { return isLatency(l) && !cut(l) }
	sparedBefore := links(t, all[0], spared)
	mend := fault(t)(all[1].Drop(t.Context(), 0, ""))

	awaitLinks(t, all[0], 2, cut, func(l probe.LinkStatus) bool { return l.State == probe.Down })
	if failures := awaitRuns(t, all[0], 3, cut); failures < 3*(5+1) {
		t.Errorf("only %d attempts failed in three runs of each link, want all", failures)
	}
	scraped, link := metricsOf(t, all[0]), labels{"dst": "node2", "src_rail": rail, "kind": "latency"}
	if up := scraped.values("rdmaprobe_up", link); !slices.Equal(up, []float64{0, 0}) {
		t.Errorf("rdmaprobe_up is %v", up)
	}
	link["reason"] = reason
	if scraped.sum("rdmaprobe_failure_reasons_total", link) == 0 {
		t.Errorf("no failure has the reason %s", reason)
	}
	if up := scraped.values("rdmaprobe_control_up", nil); !slices.Equal(up, []float64{1, 1}) {
		t.Errorf("rdmaprobe_control_up is %v", up)
	}
	for i, l := range links(t, all[0], spared) {
		if l.Failures != sparedBefore[i].Failures {
			t.Errorf("a link beside the black hole failed: %+v", l)
		}
	}

	mend()
	awaitLinks(t, all[0], 2, cut, isUp)
	if long { // the other kinds run again only after many seconds
		awaitWholeMesh(t, all)
	}
}

func awaitWholeMesh(t *testing.T, all node.Nodes) {
	t.Helper()
	testkit.Check(t, all.AwaitMesh(t.Context(), func(int, int) {}))
}

func toNode3(l probe.LinkStatus) bool { return isLatency(l) && l.Dst == "node3" }

func restartFailsNothing(t *testing.T, all node.Nodes) {
	failures := func(n *node.Node) float64 { return metricsOf(t, n).sum("rdmaprobe_failures_total", nil) }
	before := map[*node.Node]float64{}
	for _, n := range all {
		before[n] = failures(n)
	}
	for i, restarted := range all {
		witness := all[(i+1)%len(all)]
		testkit.Check(t, restarted.StopDaemon(t.Context()))
		reliablePairs(t, restarted, 0)
		awaitLinks(t, witness, 4, func(l probe.LinkStatus) bool { return isLatency(l) && l.Dst == restarted.Name },
			func(l probe.LinkStatus) bool { return l.State == probe.Skipped && l.Reason == probe.PeerStopped })
		reliablePairs(t, witness, persistentPerNode) // half of what it had

		testkit.Check(t, restarted.StartDaemon(t.Context()))
		before[restarted] = 0
		for _, n := range all {
			awaitLinks(t, n, node.LinksPerNode/2, isLatency, isUp)
			if after := failures(n); after != before[n] {
				t.Errorf("restarting %s failed %v attempts on %s", restarted.Name, after-before[n], n.Name)
			}
		}
	}
	awaitWholeMesh(t, all)
}

func killedPeerRecovers(t *testing.T, all node.Nodes) {
	testkit.Check(t, all[2].KillDaemon(t.Context()))
	awaitLinks(t, all[0], 4, toNode3,
		func(l probe.LinkStatus) bool { return l.State == probe.Down && l.Reason == probe.PeerDown })
	testkit.Check(t, all[2].StartDaemon(t.Context()))
	for _, n := range all {
		awaitLinks(t, n, node.LinksPerNode/2, isLatency, isUp)
	}
	reliablePairs(t, all[0], 2*persistentPerNode) // none is left over from the old process
}
