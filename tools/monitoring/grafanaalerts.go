package main

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/grafana/grafana-foundation-sdk/go/alerting"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"gopkg.in/yaml.v3"
)

// The SDK describes alerts as Grafana's HTTP API takes them. A provisioning file
// has the same queries, in groups and rules of its own shape.
type (
	provisionedAlerts struct {
		APIVersion int                `json:"apiVersion"`
		Groups     []provisionedGroup `json:"groups"`
	}
	provisionedGroup struct {
		Name     string            `json:"name"`
		Folder   string            `json:"folder"`
		Interval string            `json:"interval"`
		Rules    []provisionedRule `json:"rules"`
	}
	provisionedRule struct {
		UID           string                    `json:"uid"`
		Title         string                    `json:"title"`
		Condition     string                    `json:"condition"`
		Data          []alerting.Query          `json:"data"`
		For           string                    `json:"for"`
		KeepFiringFor string                    `json:"keepFiringFor"`
		MissingEvals  int                       `json:"missing_series_evals_to_resolve"`
		NoDataState   alerting.RuleNoDataState  `json:"noDataState"`
		ExecErrState  alerting.RuleExecErrState `json:"execErrState"`
		Labels        map[string]string         `json:"labels"`
		Annotations   map[string]string         `json:"annotations"`
	}
)

// grafanaHold is longer than hold, so that it spans a restart. Grafana writes no ALERTS series, which
// is how the expressions hold an alert while the diagnosis is not settled.
const grafanaHold = 5 * time.Minute

func grafanaAlerts(o options) ([]byte, error) {
	const refID, lookBackSeconds = "A", 600
	group := provisionedGroup{Name: "rdmaprobed-alerts", Folder: product, Interval: promDuration(evaluation)}
	for _, a := range alerts() {
		// An instant query can be the condition: each series that is not 0 fires.
		query, err := alerting.NewQueryBuilder(refID).
			DatasourceUid(o.datasource).
			RelativeTimeRange(lookBackSeconds, 0).
			Model(prometheus.NewDataqueryBuilder().RefId(refID).Expr(a.expr).Instant()).
			Build()
		if err != nil {
			return nil, err
		}
		// A Prometheus that does not answer raises one alert, and leaves the others as they are.
		onError := alerting.RuleExecErrState("KeepLast")
		if a.name == monitoringDown {
			onError = alerting.RuleExecErrStateAlerting
		}
		group.Rules = append(group.Rules, provisionedRule{
			UID: "rdmaprobed-" + strings.ToLower(a.name), Title: a.name,
			Condition: refID, Data: []alerting.Query{query}, For: promDuration(a.pending),
			// Grafana holds an alert by the first if the query gives nothing, and by the second if it gives other series.
			KeepFiringFor: promDuration(grafanaHold), MissingEvals: int(grafanaHold / evaluation),
			// A healthy fleet gives no series at all.
			NoDataState: alerting.RuleNoDataStateOK, ExecErrState: onError,
			Labels: a.labels(), Annotations: a.annotations(o.runbook),
		})
	}
	return yamlByJSONNames(provisionedAlerts{APIVersion: 1, Groups: []provisionedGroup{group}})
}

// yamlByJSONNames is for the SDK's types, which have no YAML tags.
func yamlByJSONNames(document provisionedAlerts) ([]byte, error) {
	encoded, err := json.Marshal(document)
	if err != nil {
		return nil, err
	}
	var node yaml.Node
	if err := yaml.Unmarshal(encoded, &node); err != nil {
		return nil, err
	}
	clearStyle(&node)
	return yamlFile(&node)
}

func clearStyle(node *yaml.Node) {
	node.Style = 0
	for _, child := range node.Content {
		clearStyle(child)
	}
}
