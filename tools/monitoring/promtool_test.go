package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// The format of promtool's tests.
type (
	ruleTests struct {
		RuleFiles []string   `yaml:"rule_files"`
		Interval  string     `yaml:"evaluation_interval"`
		Order     []string   `yaml:"group_eval_order"`
		Tests     []ruleTest `yaml:"tests"`
	}
	ruleTest struct {
		Interval string        `yaml:"interval"`
		Input    []inputSeries `yaml:"input_series"`
		Queries  []queryTest   `yaml:"promql_expr_test"`
	}
	inputSeries struct{ Series, Values string }
	queryTest   struct {
		Expr    string   `yaml:"expr"`
		Time    string   `yaml:"eval_time"`
		Samples []sample `yaml:"exp_samples"`
	}
	sample struct {
		Labels string
		Value  float64
	}
)

// runScenarios runs the shipped rules while the fleet is healthy, and then with
// the faults. Only the first few run, unless the tests are long.
func runScenarios(t *testing.T, healthy, faulty time.Duration, few int, scenarios []scenario) {
	if !long {
		scenarios = scenarios[:few]
	}
	rules := t.TempDir()
	must(t, write(rules, shipped))
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			file, err := yamlFile(s.promtoolTest(rules, healthy+faulty, healthy))
			must(t, err)
			path := filepath.Join(t.TempDir(), "test.yml")
			must(t, os.WriteFile(path, file, 0o644))
			run(t, "promtool", "test", "rules", path)
		})
	}
}

func (s scenario) promtoolTest(dir string, length, onset time.Duration) ruleTests {
	test := ruleTest{Interval: promDuration(scrapeInterval)}
	for series, values := range s.fleet.record(length, onset, s.faults) {
		test.Input = append(test.Input, inputSeries{series, strings.Join(values, " ")})
	}
	fired := queryTest{
		Expr: sprintf(`group without (alertstate, severity, service, symptom) (present_over_time(ALERTS{alertstate="firing"}[%s]))`, promDuration(length)),
		Time: promDuration(length),
	}
	for _, alert := range s.want {
		name, place, _ := strings.Cut(alert, " ")
		fired.Samples = append(fired.Samples, sample{sprintf("{alertname=%q,%s}", name, place), 1})
	}
	test.Queries = []queryTest{fired}
	// The worst order: each group reads what those that it depends on recorded last time.
	var order []string
	t := newTiming(1)
	for _, group := range slices.Backward(slices.Concat(linkGroups(t), fleetGroups(t), alertGroups(t, ""))) {
		order = append(order, group.Name)
	}
	return ruleTests{[]string{filepath.Join(dir, "prometheus/rules/*.yml")}, t.fast, order, []ruleTest{test}}
}
