//go:build lab

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
)

func promtoolIsClean(t *testing.T, all node.Nodes) {
	for _, n := range all {
		check := exec.CommandContext(t.Context(), "promtool", "check", "metrics")
		check.Stdin = bytes.NewReader(metricsOf(t, n).text)
		if output, err := check.CombinedOutput(); err != nil || len(output) > 0 {
			t.Errorf("promtool on %s: %v\n%s", n.Name, err, output)
		}
	}
}

// Debian's Prometheus keeps one form of a histogram, so it takes two of them.
func prometheusIngestsBothKindsOfHistogram(t *testing.T, all node.Nodes) {
	classic := startPrometheus(t, all)
	native := startPrometheus(t, all, "--enable-feature=native-histograms")
	const pairs = 3 * 2 * 2
	for name, series := range map[string]int{
		"rdmaprobe_latency_seconds":            2 * pairs,
		"rdmaprobe_bandwidth_bytes_per_second": pairs,
		"rdmaprobe_cm_setup_seconds":           pairs,
	} {
		awaitSeries(t, classic, fmt.Sprintf("histogram_quantile(0.5, %s_bucket) > 0", name), series)
		awaitSeries(t, native, fmt.Sprintf("histogram_quantile(0.5, %s) > 0 and histogram_count(%[1]s) > 0", name),
			series)
	}
}

func startPrometheus(t *testing.T, all node.Nodes, flags ...string) (address string) {
	dir := t.TempDir()
	var targets []string
	for _, n := range all {
		targets = append(targets, strings.TrimPrefix(n.URL(), "http://"))
	}
	const format = `scrape_configs: [{job_name: rdmaprobed, scrape_interval: 4s, static_configs: [{targets: ['%s']}]}]`
	config := filepath.Join(dir, "config.yaml")
	testkit.Check(t, os.WriteFile(config, fmt.Appendf(nil, format, strings.Join(targets, "', '")), 0o644))
	return testkit.ServePrometheus(t, "prometheus", append(flags, "--config.file="+config, "--storage.tsdb.path="+dir+"/data")...)
}

func awaitSeries(t *testing.T, prometheus, query string, want int) {
	t.Helper()
	testkit.Eventually(t, func() error {
		body, err := get(t.Context(), "http://"+prometheus+"/api/v1/query?query="+url.QueryEscape(query))
		if err != nil {
			return err
		}
		var answer struct {
			Data struct{ Result []json.RawMessage }
		}
		if err := json.Unmarshal(body, &answer); err != nil || len(answer.Data.Result) != want {
			return fmt.Errorf("%s has %d series, not %d: %s", query, len(answer.Data.Result), want, body)
		}
		return nil
	})
}
