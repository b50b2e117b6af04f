//go:build lab

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
)

// quickRules is the speedup of the rules' durations at which a scrape comes each second.
const quickRules = 15

// longestAlertWait bounds a wait at the shipped durations.
const longestAlertWait = 6 * time.Minute

const maintenanceFile = "/etc/rdmaprobed/maintenance"

// monitoredNodes runs a mesh of two groups until the test ends. Its probes do not have the
// built-in names, and run often enough to give every rate a value. A pause of an emulated
// guest is too short to count as a stall, so it raises no alert.
func monitoredNodes(t *testing.T, scope, histograms string) node.Nodes {
	all := nodes(t, 3, plain)
	listForMaintenance(t, all, "")
	testkit.Check(t, all.Start(t.Context(), fmt.Sprintf(`
peers: [{name: "node[1-2]", group: east}, {name: node3, group: west}]
probes:
  - {name: ping, kind: latency, samples: 2, stall_threshold: 1s}
  - {name: bulk, kind: bandwidth, bytes: 128KiB, interval: 5s}
  - {name: dial, kind: cm, interval: 5s}
metrics: {scope: %s, histograms: %s}
maintenance_files: %s
`, scope, histograms, maintenanceFile)))
	return all
}

func listForMaintenance(t *testing.T, all node.Nodes, hosts string) {
	for _, n := range all {
		testkit.Check(t, n.WriteFile(t.Context(), maintenanceFile, []byte(hosts+"\n")))
	}
}

// A stack is Prometheus and its companions on loopback. They run the generated
// files, with no change but addresses.
type stack struct {
	*testing.T
	nodes      node.Nodes
	dir        string
	speedup    int
	prometheus string
	pager      *pager
}

// generate writes the files of a stack, and starts nothing.
func generate(t *testing.T, speedup int) *stack {
	s := &stack{T: t, dir: t.TempDir(), speedup: speedup}
	generator := exec.CommandContext(t.Context(), "go", "run", "-C", "../../tools/monitoring",
		".", "-out", s.dir, "-speedup", strconv.Itoa(speedup))
	if output, err := generator.CombinedOutput(); err != nil {
		t.Fatalf("generate: %v\n%s", err, output)
	}
	return s
}

func (s *stack) serveAlertmanager() (address string) {
	s.pager = startPager(s.T)
	s.edit("alertmanager.yml", "  - name: on-call\n",
		fmt.Sprintf("  - name: on-call\n    webhook_configs: [{url: %q}]\n", s.pager.url))
	return serveOnHost(s.T, "prometheus-alertmanager", "--config.file="+s.path("alertmanager.yml"),
		"--storage.path="+s.path("silences"), "--cluster.listen-address=")
}

func startStack(t *testing.T, all node.Nodes, speedup int, prometheusFlags ...string) *stack {
	s := generate(t, speedup)
	s.nodes = all
	s.edit("prometheus.yml", "localhost:9093", s.serveAlertmanager())
	s.write("targets/rdmaprobed.yml", s.daemonTargets())
	s.write("targets/node.yml", target(s.serveNodeExporter(), "node1:9100"))
	s.prometheus = serveOnHost(s.T, "prometheus",
		append(prometheusFlags, "--config.file="+s.path("prometheus.yml"), "--storage.tsdb.path="+s.path("data"),
			// An alert is sent anew this often, and expires if it is not.
			"--rules.alert.resend-delay="+fmt.Sprintf("%.0fs", s.scaled(time.Minute).Seconds()))...)
	t.Cleanup(s.logAlerts)
	return s
}

func (s *stack) daemonTargets() (targets string) {
	var urls []string
	if s.speedup > 1 {
		urls = s.startRelay()
	} else {
		for _, n := range s.nodes {
			urls = append(urls, n.URL())
		}
	}
	for i, n := range s.nodes {
		targets += target(strings.TrimPrefix(urls[i], "http://"), n.Name+":14791")
	}
	return targets
}

func target(address, instance string) string {
	return fmt.Sprintf("- {targets: [%q], labels: {instance: %q}}\n", address, instance)
}

func (s *stack) scaled(d time.Duration) time.Duration { return d / time.Duration(s.speedup) }

func (s *stack) path(name string) string { return filepath.Join(s.dir, "prometheus", name) }

func (s *stack) write(name, content string) {
	testkit.Check(s.T, os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
	testkit.Check(s.T, os.WriteFile(s.path(name), []byte(content), 0o644))
}

func (s *stack) edit(name, old, replacement string) {
	content, err := os.ReadFile(s.path(name))
	testkit.Check(s.T, err)
	if !bytes.Contains(content, []byte(old)) {
		s.Fatalf("%s lacks %q", name, old)
	}
	s.write(name, strings.Replace(string(content), old, replacement, 1))
}

// serveNodeExporter stands for node1's. Soft-RoCE has no port counters, so it reads a
// made-up sysfs, with node1's devices and one that is no rail.
func (s *stack) serveNodeExporter() (address string) {
	for _, device := range []string{"rxe0", "rxe1", "other"} {
		files := map[string]string{
			"fw_ver": "0", "board_id": "0", "hca_type": "0",
			"ports/1/state": "4: ACTIVE", "ports/1/phys_state": "5: LinkUp", "ports/1/rate": "2.5 Gb/sec (1X SDR)",
		}
		for _, counter := range []string{"symbol_error", "link_error_recovery",
			"link_downed", "port_rcv_errors", "port_xmit_discards"} {
			files["ports/1/counters/"+counter] = "0"
		}
		for name, content := range files {
			s.write(filepath.Join("sys/class/infiniband", device, name), content+"\n")
		}
	}
	return serveOnHost(s.T, "prometheus-node-exporter", "--path.sysfs="+s.path("sys"),
		"--collector.disable-defaults", "--collector.infiniband")
}

func (s *stack) await(condition func() error) {
	s.Helper()
	testkit.EventuallyWithin(s.T, max(s.scaled(longestAlertWait), testkit.Patience), condition)
}

// get decodes an answer of Prometheus's API.
func askPrometheus[T any](s *stack, path string) (data T, err error) {
	client := http.Client{Timeout: 30 * time.Second}
	response, err := client.Get("http://" + s.prometheus + "/api/v1/" + path)
	if err != nil {
		return data, err
	}
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  T
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || answer.Error != "" {
		return data, fmt.Errorf("%s: %s: %s", path, response.Status, answer.Error)
	}
	return answer.Data, nil
}

// query returns the labels of each series.
func (s *stack) query(expr string) (series []map[string]string, err error) {
	data, err := askPrometheus[struct {
		Result []struct{ Metric map[string]string }
	}](s, "query?query="+url.QueryEscape(expr))
	for _, result := range data.Result {
		series = append(series, result.Metric)
	}
	return series, err
}

func (s *stack) noRuleFails() {
	s.Helper()
	data, err := askPrometheus[struct {
		Groups []struct {
			Rules []struct{ Name, LastError string }
		}
	}](s, "rules")
	testkit.Check(s.T, err)
	for _, group := range data.Groups {
		for _, rule := range group.Rules {
			if rule.LastError != "" {
				s.Errorf("%s: %s", rule.Name, rule.LastError)
			}
		}
	}
}

func (s *stack) awaitSeries(expr string, want int) {
	s.Helper()
	s.await(func() error {
		series, err := s.query(expr)
		if err == nil && len(series) != want {
			err = fmt.Errorf("%s has %d series, not %d: %v", expr, len(series), want, series)
		}
		return err
	})
}

// awaitMesh waits until Prometheus has seen every link up.
func (s *stack) awaitMesh() {
	s.Helper()
	s.awaitSeries("rdmaprobe_up == 1", len(s.nodes)*2*lab.Rails*3)
}

func (s *stack) logAlerts() {
	if s.Failed() {
		series, err := s.query("count_over_time(ALERTS[1h])")
		s.Logf("alerts, pending and firing: %v (error %v)", series, err)
	}
}
