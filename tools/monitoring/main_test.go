package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, program string, args ...string) {
	t.Helper()
	if output, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput(); err != nil {
		t.Errorf("%s: %v\n%s", program, err, output)
	}
}

func committed(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(shippedDir, name))
	must(t, err)
	return content
}

func generated(t *testing.T) map[string][]byte {
	t.Helper()
	files, err := generate(shipped)
	must(t, err)
	return files
}

func TestCommittedFilesAreCurrent(t *testing.T) {
	for name, content := range generated(t) {
		if !bytes.Equal(committed(t, name), content) {
			t.Errorf("configs/%s is out of date: run make generate", name)
		}
	}
}

func TestPrometheusAndAlertmanagerAcceptTheirConfigs(t *testing.T) {
	run(t, "promtool", "check", "config", "--lint-fatal", shippedDir+"/prometheus/prometheus.yml")
	run(t, "amtool", "check-config", shippedDir+"/prometheus/alertmanager.yml")
}

func TestGrafanasDataSourceStandsBesideASitesOwn(t *testing.T) {
	var file struct {
		Datasources []struct {
			Name, UID string
			IsDefault bool `yaml:"isDefault"`
		}
		Deleted []struct{} `yaml:"deleteDatasources"`
	}
	must(t, yaml.Unmarshal(committed(t, "grafana/provisioning/datasources/rdmaprobed.yml"), &file))
	if len(file.Datasources) != 1 || len(file.Deleted) > 0 {
		t.Fatalf("it provisions %+v", file)
	}
	source := file.Datasources[0]
	if !strings.HasPrefix(source.Name, "rdmaprobed") || !strings.HasPrefix(source.UID, "rdmaprobed") || source.IsDefault {
		t.Errorf("%+v could replace a site's own", source)
	}
}

func TestEachAlertHasASectionInTheRunbook(t *testing.T) {
	runbook := committed(t, "../docs/triage.md")
	for _, a := range alerts() {
		if !bytes.Contains(runbook, []byte("\n### "+a.name+"\n")) {
			t.Errorf("the runbook has no heading %q", a.name)
		}
	}
}

func TestGrafanaRaisesTheSameAlerts(t *testing.T) {
	var fromGrafana struct {
		Groups []struct {
			Rules []struct {
				UID, Title, Condition, For string
				ExecErrState               string `yaml:"execErrState"`
				KeepFiringFor              string `yaml:"keepFiringFor"`
				MissingEvals               int    `yaml:"missing_series_evals_to_resolve"`
				Labels, Annotations        map[string]string
				Data                       []struct {
					RefID string `yaml:"refId"`
					Model struct {
						Expr    string
						Instant bool
					}
				}
			}
		}
	}
	files := generated(t)
	provisioning := files["grafana/provisioning/alerting/rdmaprobed.yml"]
	must(t, yaml.Unmarshal(provisioning, &fromGrafana))
	if bytes.Contains(provisioning, []byte("$")) {
		t.Error("Grafana may take a dollar sign for an environment variable")
	}
	rules, want := fromGrafana.Groups[0].Rules, alertRules(shipped.runbook)
	if len(rules) != len(want) {
		t.Fatalf("Grafana has %d alerts, and Prometheus %d", len(rules), len(want))
	}
	const longestUID = 40
	for i, got := range rules {
		query, w := got.Data[0], want[i]
		if sprintf("%v", []any{got.Title, query.Model.Expr, got.For, got.Labels, got.Annotations}) != sprintf("%v",
			[]any{w.Alert, w.Expr, w.For, w.Labels, w.Annotations}) {
			t.Errorf("Grafana has %+v, and Prometheus %+v", got, w)
		}
		if (got.ExecErrState != "KeepLast") != (got.Title == monitoringDown) {
			t.Errorf("without Prometheus, %s goes to %s", got.Title, got.ExecErrState)
		}
		if got.KeepFiringFor != "5m" || got.MissingEvals != 5*perMinute {
			t.Errorf("%s is held for %q if it is the last, and else for %d evaluations", got.Title, got.KeepFiringFor, got.MissingEvals)
		}
		if got.Condition != query.RefID || !query.Model.Instant || len(got.UID) > longestUID {
			t.Errorf("Grafana cannot evaluate %+v", got)
		}
	}
}

func TestDashboardLinksLeadToDashboardsAndTheirVariables(t *testing.T) {
	files, found := generated(t), 0
	link, variable := regexp.MustCompile(`"/d/rdmaprobed-(\w+)\?([^"]*)"`), regexp.MustCompile(`var-(\w+)=`)
	for name, content := range files {
		for _, parts := range link.FindAllSubmatch(content, -1) {
			found++
			target := files["grafana/dashboards/"+string(parts[1])+".json"]
			for _, set := range variable.FindAllSubmatch(parts[2], -1) {
				if !bytes.Contains(target, []byte(sprintf(`"name": %q`, set[1]))) {
					t.Errorf("%s links to %s, which has no variable %s", name, parts[1], set[1])
				}
			}
		}
	}
	if found == 0 {
		t.Error("no dashboard links to another")
	}
}

// Mimir refuses larger groups, and rulers that write remotely delay a rule that reads another.
func TestRulesAreFewAndNoneReadsARecordedSeriesOrAJobName(t *testing.T) {
	recorded := 0
	for _, group := range slices.Concat(linkGroups(), fleetGroups(), alertGroups("")) {
		if len(group.Rules) > 20 {
			t.Errorf("%s has %d rules", group.Name, len(group.Rules))
		}
		for _, r := range group.Rules {
			if r.Record != "" {
				recorded++
			}
			if strings.Contains(r.Expr, ":rdmaprobe_") || strings.Contains(r.Expr, "job=") {
				t.Errorf("%s%s is %s", r.Record, r.Alert, r.Expr)
			}
		}
	}
	if recorded > 30 {
		t.Errorf("there are %d recording rules", recorded)
	}
}
