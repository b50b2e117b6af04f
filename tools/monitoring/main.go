// Command monitoring writes the Prometheus rules, the Alertmanager config, and
// Grafana's dashboards and alerts, from one description.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
)

// maxSpeedup leaves a second between scrapes.
const maxSpeedup = 15

type options struct {
	speedup    int
	runbook    string
	datasource string
}

var shipped = options{speedup: 1, runbook: "docs/triage.md", datasource: "prometheus"}

const shippedDir = "../../configs"

func main() {
	o := shipped
	dir := flag.String("out", shippedDir, "the `directory` in which to write prometheus/ and grafana/")
	flag.StringVar(&o.runbook, "runbook", o.runbook, "the `URL` at which on-call reads the runbook")
	flag.StringVar(&o.datasource, "datasource", o.datasource,
		"the `UID` of the Prometheus data source that Grafana's alerts query")
	flag.IntVar(&o.speedup, "speedup", o.speedup, "divide every duration by `N`, for tests")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := write(*dir, o); err != nil {
		fmt.Fprintln(os.Stderr, "monitoring:", err)
		os.Exit(1)
	}
}

func write(dir string, o options) error {
	files, err := generate(o)
	if err != nil {
		return err
	}
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, content, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// generate returns the content of each file by its path.
func generate(o options) (map[string][]byte, error) {
	if o.speedup < 1 || o.speedup > maxSpeedup {
		return nil, fmt.Errorf("-speedup is %d: want 1 to %d", o.speedup, maxSpeedup)
	}
	t := newTiming(o.speedup)
	files := map[string][]byte{
		"prometheus/prometheus.yml":   prometheusConfig(t),
		"prometheus/alertmanager.yml": alertmanagerConfig(t),
	}
	var errs []error
	add := func(name string) func([]byte, error) {
		return func(content []byte, err error) {
			if files[name] = content; err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", name, err))
			}
		}
	}
	add("prometheus/rules/links.yml")(ruleFile(linkGroups(t)))
	add("prometheus/rules/fleet.yml")(ruleFile(fleetGroups(t)))
	add("prometheus/rules/alerts.yml")(ruleFile(alertGroups(t, o.runbook)))
	add("grafana/provisioning/alerting/rdmaprobed.yml")(grafanaAlerts(t, o))
	add("grafana/dashboards/fleet.json")(dashboardFile(fleetDashboard()))
	add("grafana/dashboards/node.json")(dashboardFile(nodeDashboard()))
	add("grafana/dashboards/pair.json")(dashboardFile(pairDashboard()))
	return files, errors.Join(errs...)
}
