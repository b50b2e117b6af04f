// Command monitoring writes the Prometheus rules, and Grafana's dashboards and alerts,
// from one description.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
)

const product = "rdmaprobed"

type options struct {
	runbook    string
	datasource string
}

// The Helm chart and the docs replace these two as text.
var shipped = options{runbook: "file:///usr/share/doc/rdmaprobed/docs/triage.md", datasource: "rdmaprobed-prometheus"}

const shippedDir = "../../configs"

func main() {
	o := shipped
	dir := flag.String("out", shippedDir, "the `directory` in which to write prometheus/ and grafana/")
	flag.StringVar(&o.runbook, "runbook", o.runbook, "the `URL` at which on-call reads the runbook")
	flag.StringVar(&o.datasource, "datasource", o.datasource,
		"the `UID` of the Prometheus data source that Grafana queries")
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
	files := map[string][]byte{}
	var errs []error
	add := func(name string) func([]byte, error) {
		return func(content []byte, err error) {
			if files[name] = content; err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", name, err))
			}
		}
	}
	add("prometheus/rules/links.yml")(ruleFile(linkGroups()))
	add("prometheus/rules/fleet.yml")(ruleFile(fleetGroups()))
	add("prometheus/rules/alerts.yml")(ruleFile(alertGroups(o.runbook)))
	add("grafana/provisioning/alerting/rdmaprobed.yml")(grafanaAlerts(o))
	add("grafana/dashboards/fleet.json")(dashboardFile(fleetDashboard(o.datasource)))
	add("grafana/dashboards/node.json")(dashboardFile(nodeDashboard(o.datasource)))
	add("grafana/dashboards/pair.json")(dashboardFile(pairDashboard(o.datasource)))
	return files, errors.Join(errs...)
}
