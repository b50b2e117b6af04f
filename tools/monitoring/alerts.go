package main

import "strings"

// An alert is raised alike by Prometheus and by Grafana. Its templates say
// .Labels and not $labels, since Grafana's provisioning may expand a dollar sign.
type alert struct {
	name, severity string
	// expr has a positive value for each instance of the alert.
	expr          string
	pending, hold string
	summary, next string
}

const (
	critical, warning = "critical", "warning"

	nodeName = "{{ .Labels.node }}"
	// where names the place of a cause in words.
	where = `{{ if eq .Labels.scope "rail" }}{{ .Labels.node }} {{ .Labels.rail }}` +
		`{{ else if eq .Labels.scope "group" }}{{ .Labels.rail }} of group {{ .Labels.group }}` +
		`{{ else if eq .Labels.scope "fabric" }}{{ .Labels.rail }} across the fabric` +
		`{{ else }}{{ .Labels.src }} {{ .Labels.rail }} to {{ .Labels.dst }} {{ .Labels.dst_rail }}` +
		`{{ if .Labels.path }}, path {{ .Labels.path }}{{ end }}{{ end }}`
	diagnose = `rdmaprobed diagnose{{ if .Labels.node }} --nodes {{ .Labels.node }}` +
		`{{ else if .Labels.src }} --nodes {{ .Labels.src }},{{ .Labels.dst }}{{ end }}`
)

func alerts(t timing) []alert {
	located := func(name string, s symptom, severity, pending, hold, what string) alert {
		return alert{name, severity, sprintf("%s{symptom=%q}", cause, s), pending,
			hold, where + ": " + what, diagnose + " --since 30m"}
	}
	unlessMaintained := func(nodes string) string {
		return sprintf("%s unless on (node) max_over_time(%s[%s])", nodes, nodeMaintained, t.maintenanceGrace)
	}
	return []alert{
		{
			"RdmaNodeDown", critical, unlessMaintained(nodeDown), t.confirm, t.shortHold,
			nodeName + " is down: it answers neither probes, nor its peers over TCP, nor scrapes", diagnose + " --since 30m",
		},
		located("RdmaDown", down, critical, t.confirm, t.shortHold, "probes fail"),
		located("RdmaPartlyDown", partial, critical, t.tolerate, t.shortHold,
			"some probes fail while others pass, as when large packets are dropped"),
		located("RdmaFlapping", flapping, warning, t.sustain, t.longHold, "links keep going down and coming back"),
		located("RdmaLoss", loss, warning, t.sustain, t.longHold, "packets are lost or paused"),
		located("RdmaLatency", latency, warning, t.sustain, t.longHold, "round trips are far slower than usual"),
		located("RdmaBandwidth", bandwidth, warning, t.sustain, t.longHold,
			"transfers fail, or are far slower than usual"),
		located("RdmaCMSetup", cm, warning, t.sustain, t.longHold,
			"new connections fail, or are far slower than usual"),
		{
			"RdmaProberSilent", warning, unlessMaintained(nodeSilent), t.tolerate, t.shortHold,
			nodeName + `: {{ if eq .Labels.reason "daemon" }}rdmaprobed is not running` +
				`{{ else if eq .Labels.reason "scrape" }}Prometheus cannot scrape rdmaprobed` +
				`{{ else if eq .Labels.reason "control" }}no peer reaches rdmaprobed` +
				`{{ else }}rdmaprobed probes nothing{{ end }}`,
			diagnose,
		},
		{
			"RdmaReloadFailed", warning, unlessMaintained(sprintf("group by (node) (%s)",
				nodeBadConfig)), t.tolerate, t.shortHold,
			nodeName + ": rdmaprobed refused its new config, and runs the old one", "rdmaprobed status --url http://" + nodeName + ":14791",
		},
	}
}

func (a alert) labels() map[string]string {
	return map[string]string{"severity": a.severity, "service": jobName}
}

func (a alert) annotations(runbook string) map[string]string {
	return map[string]string{
		"summary":     a.summary,
		"description": "Run: " + a.next,
		"runbook_url": runbook + "#" + strings.ToLower(a.name),
	}
}

func alertRules(t timing, runbook string) []rule {
	var rules []rule
	for _, a := range alerts(t) {
		rules = append(rules, rule{
			Alert: a.name, Expr: a.expr, For: a.pending, KeepFiringFor: a.hold,
			Labels: a.labels(), Annotations: a.annotations(runbook),
		})
	}
	return rules
}
