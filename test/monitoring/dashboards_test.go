//go:build lab && long

package monitoring

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
)

// The test of paging covers peer scope with classic histograms.
func TestEveryDashboardQueryHasData(t *testing.T) {
	for _, c := range [][2]string{{"rail", "native"}, {"peer", "native"}, {"rail", "classic"}} {
		scope, histograms := c[0], c[1]
		t.Run(scope+" scope, "+histograms+" histograms", func(t *testing.T) {
			s, nodes := startLab(t, scope, histograms, "--enable-feature=native-histograms")
			inject(t)(nodes[1].Drop(t.Context(), 1, "")) // some panels show only faults
			s.everyDashboardQueryHasData()

			s.awaitSeries(`group(rdmaprobe_connects_total{dst=""})`, oneIf(scope == "rail"))
			s.awaitSeries(`group(rdmaprobe_latency_seconds_bucket{le!="+Inf"})`, oneIf(histograms == "classic"))
		})
	}
}

func oneIf(present bool) int {
	if present {
		return 1
	}
	return 0
}

type dashboard struct {
	Title  string
	Panels []struct {
		Title   string
		Targets []struct{ Expr string }
	}
	Templating struct {
		List []struct{ Name, Type, Query string }
	}
}

// A dashboardQuery must have a series, with the label if one is named.
type dashboardQuery struct{ title, expr, label string }

var labelValues = regexp.MustCompile(`^label_values\((.*), (\w+)\)$`)

// dashboardQueries returns those of the committed dashboards' panels and variables.
func dashboardQueries(t *testing.T) (queries []dashboardQuery) {
	for _, name := range []string{"fleet", "node", "pair"} {
		content, err := os.ReadFile(filepath.Join("../../configs/grafana/dashboards", name+".json"))
		testkit.Check(t, err)
		var d dashboard
		testkit.Check(t, json.Unmarshal(content, &d))
		for _, variable := range d.Templating.List {
			if parts := labelValues.FindStringSubmatch(variable.Query); parts != nil {
				if variable.Name == "cluster" { // a site with one cluster needs no such label
					parts[2] = ""
				}
				queries = append(queries, dashboardQuery{d.Title + ": $" + variable.Name, parts[1], parts[2]})
			} else if variable.Type != "datasource" {
				t.Fatalf("%s: cannot run the variable %+v", d.Title, variable)
			}
		}
		for _, panel := range d.Panels {
			for _, target := range panel.Targets {
				queries = append(queries, dashboardQuery{title: d.Title + ": " + panel.Title, expr: target.Expr})
			}
		}
	}
	return queries
}

// everyDashboardQueryHasData needs a fault to be in force.
func (s *stack) everyDashboardQueryHasData() {
	s.Helper()
	variables := strings.NewReplacer("$node", "node1", "$peer", "node3", "$group", ".*", "$rail", ".*",
		"$cluster", ".*", "$__rate_interval", "5m", "$__range", "3h")
	queries := dashboardQueries(s.T)
	for _, q := range queries {
		expr := variables.Replace(q.expr)
		s.await(func() error {
			series, err := s.query(expr)
			if err == nil && (len(series) == 0 || q.label != "" && series[0][q.label] == "") {
				err = errors.New(q.title + " has no data: " + expr)
			}
			return err
		})
		if strings.Contains(expr, "node_infiniband") {
			const counters = 5
			s.awaitSeries(expr, lab.Rails*counters)
		}
	}
	s.Logf("%d dashboard queries have data", len(queries))
	s.noRuleFails()
}
