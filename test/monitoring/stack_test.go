//go:build lab && long

package monitoring

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

const longestAlertWait = 6 * time.Minute

// A stack is Prometheus and its companions on loopback. They run the shipped files, with other addresses and job names.
type stack struct {
	*testing.T
	dir        string
	prometheus string
	pager      *pager
	pagesSeen  int
}

// startStack scrapes the findings of the first three daemons, and the links of all. The URLs are those of node1 and on.
func startStack(t *testing.T, daemons []string, prometheusFlags ...string) *stack {
	s := &stack{T: t, dir: t.TempDir(), pager: startPager(t)}
	testkit.Check(t, os.CopyFS(s.dir, os.DirFS("../../configs")))
	s.edit("alertmanager.yml", "  - name: on-call\n",
		fmt.Sprintf("  - name: on-call\n    webhook_configs: [{url: %q}]\n", s.pager.url))
	s.edit("prometheus.yml", "localhost:9093", testkit.ServePrometheus(t, "prometheus-alertmanager",
		"--config.file="+s.path("alertmanager.yml"), "--storage.path="+s.path("silences"), "--cluster.listen-address="))

	// The guests' names and addresses mean nothing on the host. Like many sites, this one labels each target's node.
	var targets []string
	for i, daemon := range daemons {
		targets = append(targets, fmt.Sprintf("{targets: [%q], labels: {instance: 'node%d:14791', node: node%[2]d}}",
			strings.TrimPrefix(daemon, "http://"), i+1))
	}
	static := func(targets []string) string { return "static_configs: [" + strings.Join(targets, ", ") + "]" }
	const discovery, route = "http_sd_configs:\n      - url: http://node1:14791", "/api/v1/targets"
	s.edit("prometheus.yml", "static_configs:\n      - targets: [\"node1:14791\", \"node2:14791\", \"node3:14791\"]",
		static(targets[:min(3, len(targets))]))
	s.edit("prometheus.yml", discovery+route+"\n      - url: http://node2:14791"+route, static(targets))
	s.edit("prometheus.yml", discovery+route+"?port=9100",
		fmt.Sprintf("static_configs: [{targets: [%q], labels: {instance: 'node1:9100'}}]", s.serveNodeExporter()))
	s.edit("prometheus.yml", "job_name: rdmaprobed-fleet", "job_name: findings")
	s.edit("prometheus.yml", "job_name: rdmaprobed\n", "job_name: links\n")
	s.prometheus = testkit.ServePrometheus(t, "prometheus",
		append(prometheusFlags, "--config.file="+s.path("prometheus.yml"), "--storage.tsdb.path="+s.path("data"))...)
	t.Cleanup(s.logAlerts)
	return s
}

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
	return testkit.ServePrometheus(s.T, "prometheus-node-exporter", "--path.sysfs="+s.path("sys"),
		"--collector.disable-defaults", "--collector.infiniband")
}

func (s *stack) await(condition func() error) {
	s.Helper()
	testkit.EventuallyWithin(s.T, longestAlertWait, condition)
}

// askPrometheus decodes an answer of Prometheus's API.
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

func (s *stack) logAlerts() {
	if s.Failed() {
		series, err := s.query("count_over_time(ALERTS[1h])")
		s.Logf("alerts, pending and firing: %v (error %v)", series, err)
	}
}
