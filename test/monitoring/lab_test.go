//go:build lab && long

package monitoring

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

const (
	guests          = 4
	maintenanceFile = "/etc/rdmaprobed/maintenance"

	deadPort   = "RdmaDown: node2 rxe1 is down"
	lossyPort  = "RdmaLoss: node1 rxe0 loses packets"
	slowPort   = "RdmaBandwidth: node3 rxe1 is short of bandwidth"
	noFindings = "RdmaMonitoringDown: no fresh diagnosis of the RDMA fabric reaches Prometheus"
)

// startLab returns once Prometheus has every link up, and a conclusive diagnosis from three daemons.
// The latency probes are the built-in ones under other names, and the rest run more often.
func startLab(t *testing.T, scope, histograms string, prometheusFlags ...string) (*stack, node.Nodes) {
	cluster, nodes, err := node.BuildAndBoot(context.Background(), lab.Options{Guests: guests})
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, cluster.Close()) })
	testkit.Check(t, nodes.Each(func(n *node.Node) error { // the first use of these stalls a guest
		_, err := n.Run(t.Context(), "modprobe -a nf_tables sch_netem sch_tbf && nft list ruleset && tc qdisc show")
		return err
	}))
	listForMaintenance(t, nodes, "")
	testkit.Check(t, nodes.Start(t.Context(), fmt.Sprintf(`
peers: [{name: "node[1-2]", group: east}, {name: "node[3-4]", group: west}]
probes:
  - {name: ping, op: write}
  - {name: page, op: read, size: 4KiB, samples: 1}
  - {name: bulk, kind: bandwidth, interval: 30s}
  - {name: dial, kind: cm, interval: 30s}
metrics: {scope: %s, histograms: %s}
maintenance_files: %s
`, scope, histograms, maintenanceFile)))
	var urls []string
	for _, n := range nodes {
		urls = append(urls, n.URL())
	}
	s := startStack(t, urls, prometheusFlags...)
	s.awaitSeries("rdmaprobe_up == 1", guests*(guests-1)*lab.Rails*4)
	s.awaitSeries("rdmaprobe_diagnosis_conclusive == 1", 3)
	return s, nodes
}

func listForMaintenance(t *testing.T, nodes node.Nodes, hosts string) {
	for _, n := range nodes {
		testkit.Check(t, n.WriteFile(t.Context(), maintenanceFile, []byte(hosts+"\n")))
	}
}

// inject takes what a guest's fault returns, and gives a function that mends it.
func inject(t *testing.T) func(lab.Undo, error) func() {
	return func(undo lab.Undo, err error) func() {
		t.Helper()
		testkit.Check(t, err)
		return func() { testkit.Check(t, undo(t.Context())) }
	}
}

// awaitFindings returns when a daemon's diagnosis first had each symptom.
func (s *stack) awaitFindings(n *node.Node, symptoms ...triage.Symptom) map[triage.Symptom]time.Time {
	found := map[triage.Symptom]time.Time{}
	s.await(func() error {
		time.Sleep(2 * time.Second) // each question costs the guests CPU
		diagnosis, err := n.Diagnose(s.Context(), api.Query{})
		for _, f := range diagnosis.Findings {
			if slices.Contains(symptoms, f.Symptom) && found[f.Symptom].IsZero() {
				found[f.Symptom] = time.Now()
			}
		}
		if len(found) < len(symptoms) {
			return fmt.Errorf("the diagnosis is %+v (error %w)", diagnosis, err)
		}
		return nil
	})
	return found
}

func TestEachFaultPagesOnceUnderItsOwnKeyAndResolves(t *testing.T) {
	s, nodes := startLab(t, "peer", "classic")
	mendLoss := inject(t)(nodes[0].Lose(t.Context(), 0, 1))
	mendRate := inject(t)(nodes[2].Limit(t.Context(), 1, 6e6))
	found := s.awaitFindings(nodes[3], triage.Loss, triage.Bandwidth)
	weak := s.awaitPages("firing "+lossyPort, "firing "+slowPort)
	t.Logf("loss paged %v after its finding, and the slow port %v after",
		weak[0].at.Sub(found[triage.Loss]).Round(time.Second), weak[1].at.Sub(found[triage.Bandwidth]).Round(time.Second))
	mendLoss()
	mendRate()

	began := time.Now()
	mendPort := inject(t)(nodes[1].Drop(t.Context(), 1, ""))
	dead := s.awaitPages("firing " + deadPort)[0]
	t.Logf("the dead port paged %v after it died", dead.at.Sub(began).Round(time.Second))
	if dead.key == weak[0].key || dead.key == weak[1].key || weak[0].key == weak[1].key {
		t.Errorf("notifications share a key: %v, %v", weak, dead)
	}
	s.everyDashboardQueryHasData()

	mendPort()
	began = time.Now()
	resolved := s.awaitPages("resolved "+deadPort, "resolved "+lossyPort, "resolved "+slowPort)
	t.Logf("the dead port resolved %v after its repair", resolved[0].at.Sub(began).Round(time.Second))
}

func TestPlannedWorkPagesNobodyAndResolvesNothingAndLosingAllDaemonsPagesOnce(t *testing.T) {
	s, nodes := startLab(t, "peer", "classic")
	inject(t)(nodes[1].Drop(t.Context(), 1, ""))
	s.awaitPages("firing " + deadPort)

	for _, n := range nodes {
		testkit.Check(t, n.StopDaemon(t.Context()))
		s.awaitSeries(fmt.Sprintf(`up{job="links", node=%q} == 0`, n.Name), 1)
		testkit.Check(t, n.StartDaemon(t.Context()))
	}

	testkit.Check(t, nodes[0].KillDaemon(t.Context()))
	s.awaitSeries(`count_over_time(ALERTS{alertname="RdmaProberSilent", node="node1"}[30s]) >= 3`, 1)
	testkit.Check(t, nodes[0].StartDaemon(t.Context()))

	listForMaintenance(t, nodes, "node4")
	s.awaitSeries("rdmaprobe_diagnosis_maintenance", 3)
	nodes[3].CutPower()
	s.awaitSeries(`max(count_over_time(rdmaprobe_finding{scope="node", maintenance="true"}[1m])) >= 4`, 1)
	s.awaitPages()

	testkit.Check(t, nodes[:3].Each(func(n *node.Node) error { return n.KillDaemon(t.Context()) }))
	s.awaitPages("firing " + noFindings)
	s.awaitSeries(`ALERTS{alertstate="firing"}`, 2)
	s.awaitSeries(`count_over_time(ALERTS{alertstate="firing"}[1h])`, 2)
}
