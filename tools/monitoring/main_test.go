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

// long selects every scenario.
var long = os.Getenv("RDMAPROBED_TEST_LONG") != ""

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

func TestEachAlertIsTestedQuietAndFiring(t *testing.T) {
	const name = "prometheus/tests/alerts.yml"
	run(t, "promtool", "test", "rules", filepath.Join(shippedDir, name))

	var file struct {
		Tests []struct {
			Checks []struct {
				Alertname string
				Alerts    []yaml.Node `yaml:"exp_alerts"`
			} `yaml:"alert_rule_test"`
		}
	}
	must(t, yaml.Unmarshal(committed(t, name), &file))
	quiet, firing := map[string]bool{}, map[string]bool{}
	for _, test := range file.Tests {
		for _, check := range test.Checks {
			quiet[check.Alertname] = quiet[check.Alertname] || len(check.Alerts) == 0
			firing[check.Alertname] = firing[check.Alertname] || len(check.Alerts) > 0
		}
	}
	for _, a := range alerts(newTiming(1)) {
		if !quiet[a.name] || !firing[a.name] {
			t.Errorf("%s: tested quiet %v, firing %v", a.name, quiet[a.name], firing[a.name])
		}
	}
}

func TestEachAlertHasASectionInTheRunbook(t *testing.T) {
	runbook := committed(t, "../"+shipped.runbook)
	for _, a := range alerts(newTiming(1)) {
		if !bytes.Contains(runbook, []byte("\n### "+a.name+"\n")) {
			t.Errorf("%s has no heading %q", shipped.runbook, a.name)
		}
	}
}

func TestGrafanaRaisesTheSameAlerts(t *testing.T) {
	var fromGrafana struct {
		Groups []struct {
			Rules []struct {
				UID, Title, Condition, For string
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
	rules, want := fromGrafana.Groups[0].Rules, alertRules(newTiming(1), shipped.runbook)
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

// That is what lets the link rules run on each shard, and the others above them.
func TestOnlyLinkRulesReadTheDaemonsSeries(t *testing.T) {
	timing, raw := newTiming(1), regexp.MustCompile(`(^|[^:\w])(rdmaprobe_\w+|up\b)`)
	for _, group := range slices.Concat(fleetGroups(timing), alertGroups(timing, "")) {
		for _, r := range group.Rules {
			if series := raw.FindString(r.Expr); series != "" {
				t.Errorf("%s%s reads %s", r.Record, r.Alert, series)
			}
		}
	}
}

func TestASpeedupOutOfRangeIsRefused(t *testing.T) {
	for _, speedup := range []int{-1, 0, maxSpeedup + 1} {
		if _, err := generate(options{speedup: speedup}); err == nil || !strings.Contains(err.Error(), "want 1 to") {
			t.Errorf("speedup %d: %v", speedup, err)
		}
	}
}
