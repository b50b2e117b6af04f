package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// The format of promtool's tests.
type (
	ruleTests struct {
		RuleFiles []string   `yaml:"rule_files"`
		Interval  string     `yaml:"evaluation_interval"`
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

// lastMinute ends every scenario.
const lastMinute = 20

const perMinute = int(time.Minute / evaluation)

// during has a value from one minute until another, with a sample at each evaluation.
func during(from, until int, value float64, series string) []inputSeries {
	values := strings.Repeat("_ ", from*perMinute) + strings.Repeat(sprintf("%g ", value), (until-from)*perMinute)
	return []inputSeries{{series, values + "stale"}}
}

// promtool evaluates a file of the shipped rules on some series.
func promtool(t *testing.T, rules string, input []inputSeries, queries ...queryTest) {
	t.Helper()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "rules.yml"), committed(t, "prometheus/rules/"+rules), 0o644))
	interval := promDuration(evaluation)
	file, err := yamlFile(ruleTests{[]string{"rules.yml"}, interval, []ruleTest{{interval, input, queries}}})
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "test.yml"), file, 0o644))
	run(t, "promtool", "test", "rules", filepath.Join(dir, "test.yml"))
}
