package main

import (
	"strings"
	"time"
)

// An alert is raised alike by Prometheus and by Grafana. Its templates say
// .Labels and not $labels, since Grafana's provisioning may expand a dollar sign.
type alert struct {
	name, severity string
	// expr has a positive value for each instance of the alert.
	expr    string
	pending time.Duration
	// reason is the template of a label of that name, if the alert has one.
	reason string
	// A notification says what is broken, what that does to jobs, and what to do.
	summary, impact, action string
}

const (
	critical, warning = "critical", "warning"

	// evaluation is the interval of the alerts, and that at which findings are scraped.
	evaluation = 10 * time.Second
	// confirm lets a new finding narrow to its place before it pages.
	confirm = 20 * time.Second
	// restart is how long a daemon may be away.
	restart = 5 * time.Minute
	// hold is how long an alert outlives its condition.
	hold = 2 * time.Minute

	monitoringDown, monitoringIncomplete = "RdmaMonitoringDown", "RdmaMonitoringIncomplete"
)

const (
	// findingLabels leave out those of the target, so that all daemons give one alert for one finding.
	findingLabels = "cluster, id, scope, symptom, cause, node, rail, group, src, dst, path, " +
		"switch, port, far_switch, far_port, place, remedy"
	freshDiagnosis = "rdmaprobe_diagnosis_age_seconds < 300"
	// lostDiagnosis has the clusters for which that alert is pending or firing.
	lostDiagnosis = `ALERTS{alertname="` + monitoringDown + `"}`

	place   = "{{ .Labels.place }}"
	plugged = `{{ if and (eq .Labels.scope "rail") .Labels.switch }}, on switch {{ .Labels.switch }}` +
		`{{ if .Labels.port }} port {{ .Labels.port }}{{ end }},{{ end }}`
	withCause = `{{ if .Labels.cause }} ({{ .Labels.cause }}){{ end }}`
	evidence  = ` Run: rdmaprobed diagnose{{ if .Labels.node }} --nodes {{ .Labels.node }}` +
		`{{ else if .Labels.src }} --nodes {{ .Labels.src }},{{ .Labels.dst }}{{ end }} --since 30m`
)

// findings selects those outside maintenance that fit any of the sets of matchers.
func findings(matchers ...string) string {
	selectors := make([]string, len(matchers))
	for i, m := range matchers {
		selectors[i] = sprintf(`rdmaprobe_finding{%s, maintenance=""}`, m)
	}
	return strings.Join(selectors, " or ")
}

func firing(name string) string { return sprintf(`ALERTS{alertname=%q, alertstate="firing"}`, name) }

// onFindings raises an alert for each selected finding. An alert that fires keeps its labels, whatever the daemons
// learn or forget. It goes on while any daemon has its finding, or none could tell that the fault is over.
// The latter holds only for a cluster that is still known, since no diagnosis will ever come of a renamed one.
func onFindings(name, selected string) string {
	return lines(
		sprintf("group by (%s) (", findingLabels),
		indent(
			firing(name)+" and on (cluster, id) rdmaprobe_finding",
			"or "+firing(name)+" and on (cluster) (rdmaprobe_diagnosis_age_seconds or "+lostDiagnosis+")",
			"unless on (cluster) rdmaprobe_diagnosis_settled == 1"),
		")",
		sprintf("or on (cluster, id) topk by (cluster, id) (1, group by (%s) (", findingLabels),
		indent(selected),
		"))")
}

// fault is an alert on faults of the fabric. Its action is for those whose cause is not known.
func fault(name, severity, selected, does, impact, action string) alert {
	return alert{
		name: name, severity: severity, expr: onFindings(name, selected), pending: confirm,
		summary: place + plugged + " " + does + withCause, impact: impact,
		action: `{{ if .Labels.remedy }}Remedy: {{ .Labels.remedy }}.{{ else }}` + action + `{{ end }}` + evidence,
	}
}

func alerts() []alert {
	const (
		down     = `symptom="down", scope!~"node|daemon"`
		flapping = "rdmaprobe_finding_outages >= 3"
		drain    = `{{ if .Labels.node }}Drain {{ .Labels.node }}, and have its NIC, cable and switch port checked.` +
			`{{ else }}Call the network team.{{ end }}`
	)
	return []alert{
		fault("RdmaNodeDown", critical, findings(`symptom="down", scope="node", cause!="shutdown"`),
			"is down on every rail", "Jobs on it fail.", "Drain it, and check its power, console and RDMA driver."),
		fault("RdmaDown", critical,
			lines(findings(down)+" unless on (cluster, id) "+flapping,
				"or "+findings(`symptom="config", scope!="daemon", cause!="mtu"`)),
			"is down", "Jobs that use it fail with retry errors.", drain),
		fault("RdmaPartlyDown", critical, findings(`symptom="large_only"`, `symptom="config", cause="mtu"`),
			"drops large packets", "Jobs connect, and hang at their first large transfer.",
			"Have the network team compare the MTU of the hosts and the switch ports."),
		fault("RdmaFlapping", warning,
			lines(findings(down)+" and on (cluster, id) "+flapping, "unless on (cluster, id) "+firing("RdmaDown"),
				"or "+repeatedOutages()),
			"keeps going down and coming back", "Each outage can end a job.", drain),
		fault("RdmaLoss", warning, findings(`symptom="loss"`),
			"loses packets", "Jobs that use it stall on retransmissions.", drain),
		fault("RdmaLatency", warning, findings(`symptom="latency"`),
			"is slow", "Collectives that use it wait for its round trips.", drain),
		fault("RdmaBandwidth", warning, findings(`symptom="bandwidth"`),
			"is short of bandwidth", "Collectives that use it run at its pace.", drain),
		fault("RdmaCMSetup", warning, findings(`symptom="cm"`),
			"has trouble with rdma_cm", "Running jobs go on, and new ones that use rdma_cm hang as they start.",
			"Have the network team check ARP, routes and the subnet manager."),
		{
			name: "RdmaProberSilent", severity: warning, pending: restart,
			expr:   onFindings("RdmaProberSilent", findings(`scope="daemon"`, `cause="shutdown"`)),
			reason: `{{ if eq .Labels.symptom "down" }}daemon{{ else }}control{{ end }}`,
			summary: place + ` {{ if eq .Labels.symptom "down" }}is not running{{ else }}cannot work with its peers{{ end }}` +
				withCause,
			impact: "Jobs do not need the daemon, but faults of its node can go unseen.",
			action: `{{ if .Labels.remedy }}Remedy: {{ .Labels.remedy }}.` +
				`{{ else }}Read its log: journalctl -u rdmaprobed.{{ end }}` + evidence,
		},
		{
			name: "RdmaReloadFailed", severity: warning, pending: restart, expr: failedReloads(),
			summary: "{{ .Labels.node }}: rdmaprobed refused its new config, and runs the old one",
			impact:  "Jobs are unharmed, but the daemon will not start again.",
			action:  "Run there: rdmaprobed check-config /etc/rdmaprobed/rdmaprobed.yaml",
		},
		{
			name: monitoringDown, severity: critical, pending: 2 * time.Minute, expr: missingDiagnoses(),
			summary: "no fresh diagnosis of the RDMA fabric reaches Prometheus",
			impact:  "No fault can page, and firing alerts cannot resolve.",
			action:  "Check that a job scrapes /metrics/fleet on two or three nodes, and that their daemons run.",
		},
		{
			name: monitoringIncomplete, severity: warning, pending: 10 * time.Minute, expr: incompleteDiagnoses(),
			summary: "the diagnosis of the RDMA fabric is incomplete",
			impact:  "Some faults cannot page.",
			action:  `Look for daemons that keep restarting, and read the findings and "Not seen" lines of: rdmaprobed diagnose`,
		},
	}
}

// repeatedOutages selects what has gone down three times in ten minutes, each time too briefly to page.
// A finding counts only the outages that are within a minute of each other.
func repeatedOutages() string {
	down := findings(`symptom="down", scope!="daemon", cause!="shutdown"`)
	step := promDuration(evaluation)
	return lines(
		sprintf("last_over_time(%s[10m])", down),
		"and on (cluster, id) count_over_time(group by (cluster, id) (",
		indent(down, sprintf("unless on (cluster, id) %s offset %s", down, step)),
		sprintf(")[10m:%s]) >= 3", step),
		`unless on (cluster, id) last_over_time(ALERTS{alertname=~"RdmaDown|RdmaNodeDown", alertstate="firing"}[10m])`)
}

// incompleteDiagnoses leaves out a cluster that is wholly in maintenance, which is never conclusive or settled.
// One rolling restart cannot keep a diagnosis unsettled for 50 minutes, and daemons that keep crashing can.
func incompleteDiagnoses() string {
	const settled = "rdmaprobe_diagnosis_settled"
	return lines("group by (cluster) (", indent(
		"max by (cluster) (rdmaprobe_diagnosis_conclusive) == 0",
		"or min by (cluster) (rdmaprobe_diagnosis_omitted_findings) > 0",
		sprintf("or max by (cluster) (max_over_time(%s[50m])) == 0", settled),
		sprintf("and on (cluster) last_over_time(%s[2m])", settled),
		sprintf("and on (cluster) last_over_time(%s[5m] offset 45m)", settled),
		"or "+firing(monitoringIncomplete)+" and on (cluster) "+lostDiagnosis), ")",
		`unless on (cluster) max by (cluster) (rdmaprobe_diagnosis_nodes{state!="maintenance"}) == 0`)
}

// failedReloads takes each daemon's name from the label src, since a site may give every target a label node.
func failedReloads() string {
	const failed = "group by (cluster, src) (" +
		"rdmaprobe_maintenance and on (cluster, job, instance) rdmaprobe_config_last_reload_successful == 0)"
	return lines("group by (cluster, node) (", indent(
		copyLabel(failed, "node", "src"),
		"unless on (cluster, node) "+copyLabel("rdmaprobe_diagnosis_maintenance", "node", "name")), ")")
}

// knownClusters has each cluster that has daemons, or had a diagnosis in the last day. The selector may be empty.
func knownClusters(selector string) string {
	return sprintf("group by (cluster) (rdmaprobe_build_info%s or last_over_time(rdmaprobe_diagnosis_age_seconds%[1]s[1d]))",
		selector)
}

// missingDiagnoses has each known cluster that lacks a fresh one, or else one series if there is none at all.
func missingDiagnoses() string {
	return lines(
		knownClusters(""),
		"unless on (cluster) "+freshDiagnosis,
		sprintf("or on () absent(%s)", freshDiagnosis))
}

func (a alert) labels() map[string]string {
	labels := map[string]string{"severity": a.severity, "service": product}
	if a.reason != "" {
		labels["reason"] = a.reason
	}
	return labels
}

func (a alert) annotations(runbook string) map[string]string {
	return map[string]string{
		"summary":     "{{ if .Labels.cluster }}{{ .Labels.cluster }}: {{ end }}" + a.summary,
		"description": a.impact + " " + a.action,
		"runbook_url": runbook + "#" + strings.ToLower(a.name),
	}
}

func alertRules(runbook string) []rule {
	var rules []rule
	for _, a := range alerts() {
		rules = append(rules, rule{
			Alert: a.name, Expr: a.expr, For: promDuration(a.pending), KeepFiringFor: promDuration(hold),
			Labels: a.labels(), Annotations: a.annotations(runbook),
		})
	}
	return rules
}
