package web

import (
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rdmaprobed/rdmaprobed/exporter"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("rdmaprobe_"+name, help, labels, nil)
}

// The metrics of /metrics/fleet.
var (
	findingMetric = describe("finding", "A fault that the diagnosis names. Always 1.",
		"id", "scope", "symptom", "cause", "node", "rail", "group", "src", "dst", "path",
		"switch", "port", "far_switch", "far_port", "place", "remedy", "maintenance")
	outagesMetric = describe("finding_outages",
		"How many times the fault has come, each within a minute of the last.", "id")
	omittedMetric = describe("diagnosis_omitted_findings",
		"Findings outside maintenance that are left out to bound the series.")
	ageMetric = describe("diagnosis_age_seconds",
		"Time since the gathering for the latest diagnosis began.")
	conclusiveMetric = describe("diagnosis_conclusive",
		"Whether enough was seen for no finding to mean no fault.")
	settledMetric = describe("diagnosis_settled",
		"Whether the diagnosis is fresh, most nodes answered, and under a tenth of those have just started.")
	nodesMetric = describe("diagnosis_nodes", "Listed nodes, by state.", "state")
	linksMetric = describe("diagnosis_links", "Links that are measured.")
	cpuMetric   = describe("diagnosis_cpu_seconds", "CPU time of the daemon during the latest diagnosis.")
	// Its label is not called node, which many sites give to every target.
	maintainedMetric = describe("diagnosis_maintenance", "A node that a maintenance file lists. Always 1.", "name")
)

// Describe sends nothing, which registers the watcher as an unchecked [prometheus.Collector].
func (*Watcher) Describe(chan<- *prometheus.Desc) {}

// Collect never waits for a diagnosis. It sends nothing before the first, and only the age of a stale one.
func (w *Watcher) Collect(metrics chan<- prometheus.Metric) {
	emit := func(desc *prometheus.Desc, value float64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	s := w.read()
	if s == nil {
		return
	}
	emit(ageMetric, time.Since(s.taken).Seconds())
	if s.isStale() {
		return
	}
	emit(conclusiveMetric, oneIf(s.conclusive))
	emit(settledMetric, oneIf(s.isSettled()))
	emit(omittedMetric, float64(s.omitted))
	emit(linksMetric, float64(s.links))
	emit(cpuMetric, s.cpu.Seconds())
	emit(nodesMetric, float64(s.steady), "steady")
	emit(nodesMetric, float64(s.starting), "starting")
	emit(nodesMetric, float64(s.silent), "silent")
	emit(nodesMetric, float64(len(s.maintained)), "maintenance")
	for _, name := range s.maintained {
		emit(maintainedMetric, 1, printable(name))
	}
	for _, f := range s.findings {
		emit(findingMetric, 1, findingLabels(f.Finding)...)
		emit(outagesMetric, float64(max(1, f.Outages)), f.ID)
	}
}

// findingLabels gives the values of findingMetric's labels. A port's switch and port are those it is plugged into.
func findingLabels(f triage.Finding) []string {
	p := f.Place
	if p.Scope == triage.ScopeRail && len(f.Ends) > 0 {
		p.Switch, p.Port = f.Ends[0].Switch, f.Ends[0].Port
	}
	for _, name := range []*string{&p.Node, &p.Rail, &p.Group, &p.Src, &p.Dst, &p.Switch, &p.Port, &p.FarSwitch, &p.FarPort} {
		*name = printable(*name)
	}
	var path, maintenance string
	if p.Path != nil {
		path = strconv.Itoa(*p.Path)
	}
	if f.Maintenance {
		maintenance = "true"
	}
	return []string{
		f.ID, string(p.Scope), string(f.Symptom), string(f.Cause), p.Node, p.Rail, p.Group, p.Src, p.Dst, path,
		p.Switch, p.Port, p.FarSwitch, p.FarPort, p.String(), f.Cause.Remedy(), maintenance,
	}
}

// maxNameBytes holds any host name.
const maxNameBytes = 253

// printable makes one short line of a name that a switch or a peer chose. It ends up in chat and on terminals.
func printable(name string) string {
	line := format.Clean(exporter.LabelValue(name))
	if len(line) > maxNameBytes {
		return strings.ToValidUTF8(line[:maxNameBytes], "") + "..."
	}
	return line
}

func oneIf(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
