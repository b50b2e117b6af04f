package main

import (
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/table"
)

// Grafana's names of units.
const (
	share, seconds, plain = "percentunit", "s", "short"
	bitRate, perSecond    = "bps", "ops"
)

const rateWindow = "$__rate_interval"

// inCluster also matches a site that has one cluster, and no label for it.
const inCluster = `cluster=~"$cluster"`

// tenOf chooses ten series once, for the whole time range. A plain topk would choose anew at each step.
func tenOf(choose, series, matchers string) string {
	return sprintf("%s{%s}\nand %s(10, avg_over_time(%[1]s{%[2]s}[$__range] @ end()))", series, matchers, choose)
}

func findingsTable(findings, allClear string) *table.PanelBuilder {
	const columns = "symptom, place, cause, switch, port, node, src, dst, maintenance, cluster"
	none := setLabel(sprintf("group by (cluster) (%s)", allClear), "place", "No fault found")
	panel := listing("Findings", sprintf("group by (%s) (%s)\nor on (cluster) %s", columns, findings, none),
		strings.Split(columns, ", ")...).
		Description("What `rdmaprobed diagnose` finds now. No data means that the diagnosis is missing or incomplete.")
	linkColumn(panel, "node", rowToNode)
	linkColumn(panel, "src", rowToPair)
	return panel
}

// The fleet's panels read no series of a link, and so stay cheap.
func fleetDashboard(source string) board {
	const (
		chosen                    = inCluster + `, src_group=~"$group", src_rail=~"$rail"`
		groupSamples, nodeSamples = chosen + `, kind="latency"`, inCluster + `, src_group=~"$group", kind="latency"`
		ofGroup, ofProbe          = "{{src_group}} {{src_rail}}", "{{src_group}} {{src_rail}} {{probe}}"

		findings   = "rdmaprobe_finding{" + inCluster + "}"
		conclusive = "rdmaprobe_diagnosis_conclusive{" + inCluster + "}"
	)
	worst := func(series, matchers string) string { return tenOf("topk", series, matchers) }
	nodes := func(states string) string {
		return sprintf("sum(max by (cluster) (sum without (state) (rdmaprobe_diagnosis_nodes{%s, state=~%q})))", inCluster, states)
	}
	// One cluster's diagnosis must not speak for another that has none.
	allConclusive := sprintf("min(max by (cluster) (%s))\nunless on () (%s unless on (cluster) %[1]s)",
		conclusive, knownClusters("{"+inCluster+"}"))
	count := sprintf("count(group by (cluster, id) (%s))\nor 0 * ((%s) == 1)", findings, allConclusive)
	age := sprintf("max(min by (cluster) (rdmaprobe_diagnosis_age_seconds{%s}))", inCluster)
	return newBoard("fleet", "What is broken, and how each group and rail fares.", source).
		WithVariable(choices("group", "Group", groupFailures+"{"+inCluster+"}", "src_group")).
		WithVariable(choices("rail", "Rail", groupFailures+"{"+inCluster+"}", "src_rail")).
		WithPanel(figure("Findings", count, "green", 1, "red")).
		WithPanel(figure("Conclusive", allConclusive, "orange", 1, "green").Unit("bool_yes_no")).
		WithPanel(figure("Age of the diagnosis", age, "text", 300, "red").Unit(seconds)).
		WithPanel(figure("Nodes answering", nodes("steady|starting"), "red", 1, "text")).
		WithPanel(figure("Nodes silent", nodes("silent"), "text", 1, "orange")).
		WithPanel(figure("Nodes in maintenance", nodes("maintenance"), "text", 1, "blue")).
		WithPanel(findingsTable(findings, conclusive+" == 1")).
		WithPanel(graph("Findings over time", plain, "{{symptom}}: {{scope}}",
			sprintf("count by (symptom, scope) (group by (cluster, id, symptom, scope) (%s))", findings)).Span(fullWidth)).
		WithRow(row("Groups and rails: the ten worst")).
		WithPanel(graph("Failed samples", share, ofGroup, worst(groupFailures, groupSamples))).
		WithPanel(graph("Stalled samples", share, ofGroup, worst(groupStalls, groupSamples))).
		WithPanel(graph("Median round trip", seconds, ofProbe, worst(groupLatency, chosen))).
		WithPanel(graph("Median bandwidth", bitRate, ofProbe, "8 * "+tenOf("bottomk", groupBandwidth, chosen))).
		WithPanel(graph("Connection setup, lower quartile", seconds, ofProbe,
			worst(groupSetup, chosen)).Span(fullWidth)).
		WithRow(row("Nodes: the ten worst")).
		WithPanel(graph("Failed samples", share, "{{src}}",
			worst(nodeFailures, nodeSamples)).DataLinks(links(seriesToNode))).
		WithPanel(graph("Stalled samples", share, "{{src}}",
			worst(nodeStalls, nodeSamples)).DataLinks(links(seriesToNode))).
		WithPanel(graph("Median round trip", seconds, "{{src}} {{src_rail}} {{probe}}",
			worst(railLatency, chosen)).DataLinks(links(seriesToNode))).
		WithPanel(graph("Mean host delay", seconds, "{{node}}", worst(nodeHostDelay, inCluster)).
			DataLinks(links(linkTo("node", "var-node=${__field.labels.node}"))))
}

func nodeChoice() *dashboard.QueryVariableBuilder {
	return choice("node", "Node", "rdmaprobe_rail_up{"+inCluster+"}", "src")
}

func eventShare(counter, matchers, by string) string {
	return sprintf("sum by (%s) (rate(rdmaprobe_%s_total{%s}[%s]))\n/ (sum by (%[1]s) (rate(rdmaprobe_attempts_total{%[3]s}[%[4]s])) > 0)",
		by, counter, matchers, rateWindow)
}

// portCounters joins a node's rails to node_exporter's counters of their ports.
// A node is the same host in both jobs' instance labels. The window is fixed,
// since node_exporter may be scraped less often than the data source assumes.
func portCounters(rails string) string {
	var rates []string
	for _, name := range []string{"symbol_error", "link_error_recovery", "link_downed",
		"port_errors_received", "port_discards_transmitted"} {
		counter := withHost(sprintf("rate(node_infiniband_%s_total{%s}[5m])", name, inCluster), "host")
		joined := sprintf("%s\n  * on (cluster, host, device, port) group_left () %s",
			withHost(sprintf("rdmaprobe_rail_info{%s}", rails), "host"), counter)
		rates = append(rates, setLabel(joined, "counter", name))
	}
	return sprintf("sum by (src, src_rail, counter) (\n%s\n)", indent(strings.Join(rates, "\nor ")))
}

func nodeDashboard(source string) board {
	const (
		from, to = inCluster + `, src="$node", src_rail=~"$rail"`, inCluster + `, dst="$node", dst_rail=~"$rail"`
		samples  = `, kind="latency"`
		toPeer   = "{{src_rail}} to {{dst}}"
	)
	ofNode := sprintf(`rdmaprobe_finding{%s, node="$node"} or rdmaprobe_finding{%[1]s, src="$node"}`+
		` or rdmaprobe_finding{%[1]s, dst="$node"} or rdmaprobe_finding{%[1]s, node="", src=""}`, inCluster)
	over := func(name string) histogram { return histogram{"rdmaprobe_" + name, from, rateWindow} }
	reasons := func(counter string) string {
		return sprintf("sum by (reason) (rate(rdmaprobe_%s_total{%s}[%s]))", counter, from, rateWindow)
	}
	return newBoard("node", "One node's rails, and its links from and to each peer.", source).
		WithVariable(nodeChoice()).
		WithVariable(choices("rail", "Rail", `rdmaprobe_rail_up{`+inCluster+`, src="$node"}`, "src_rail")).
		WithPanel(findingsTable(ofNode, "rdmaprobe_diagnosis_conclusive{"+inCluster+"} == 1")).
		WithPanel(listing("Rails", sprintf("group by (src_rail, transport, device, port, interface, address, link_layer, mtu) (rdmaprobe_rail_info{%s})", from),
			"src_rail", "transport", "device", "port", "interface", "address").Span(halfWidth)).
		WithPanel(graph("Rail up", plain, "{{src_rail}}", sprintf("rdmaprobe_rail_up{%s}", from)).Max(1).Decimals(0)).
		WithRow(row("Errors")).
		WithPanel(graph("Failed samples to each peer", share, toPeer,
			eventShare("failures", from+samples, "src, src_rail, dst")).DataLinks(links(seriesToPair))).
		WithPanel(graph("Failed samples from each prober", share, "{{dst_rail}} from {{src}}",
			eventShare("failures", to+samples, "src, dst, dst_rail")).
			DataLinks(links(seriesToPair))).
		WithPanel(graph("Stalled samples to each peer", share, toPeer,
			eventShare("stalls", from+samples, "src, src_rail, dst")).DataLinks(links(seriesToPair))).
		WithPanel(graph("Why attempts fail or are skipped", perSecond, "{{reason}}",
			reasons("failure_reasons")+"\nor "+reasons("skips"))).
		WithPanel(graph("Port errors", perSecond, "{{src_rail}} {{counter}}",
			portCounters(from)).Description("From node_exporter's infiniband collector.")).
		WithPanel(graph("Reconnections", perSecond, "{{src_rail}}",
			sprintf("sum by (src_rail) (rate(rdmaprobe_connects_total{%s}[%s]))", from, rateWindow))).
		WithRow(row("Speed")).
		WithPanel(graph("Median round trip to each peer", seconds, toPeer+" {{probe}}",
			sprintf("max by (src, src_rail, dst, probe) (rdmaprobe_recent_latency_seconds{%s})",
				from)).DataLinks(links(seriesToPair))).
		WithPanel(graph("Round trip, 99th percentile", seconds, "{{src_rail}} {{probe}}",
			over("latency_seconds").quantile(0.99, "src_rail, probe"))).
		WithPanel(graph("Bandwidth to each peer", bitRate, toPeer+" {{probe}}",
			sprintf("8 * min by (src, src_rail, dst, probe) (rdmaprobe_last_bandwidth_bytes_per_second{%s})",
				from)).DataLinks(links(seriesToPair))).
		WithPanel(graph("Host delay, 99th percentile", seconds, "{{src_rail}}",
			over("host_delay_seconds").quantile(0.99, "src_rail")).
			Description("How late this node's own timers fire. While it is high, slowness is the host's and not the fabric's.")).
		WithPanel(graph("Mean connection setup", seconds, "{{src_rail}} {{probe}}",
			over("cm_setup_seconds").mean("src_rail, probe"))).
		WithPanel(graph("Mean time in each step of setup", seconds, "{{step}}", over("cm_step_seconds").mean("step")))
}

// A pair's queries read only the series that name the peer in both scopes.
func pairDashboard(source string) board {
	const (
		pair   = inCluster + `, src="$node", dst="$peer", src_rail=~"$rail"`
		link   = "src, dst, src_rail, dst_rail, probe, path"
		legend = "{{src_rail}} {{probe}} path {{path}}"
	)
	return newBoard("pair", "Every link from one node to one peer.", source).
		WithVariable(nodeChoice()).
		WithVariable(choice("peer", "Peer", `rdmaprobe_control_up{`+inCluster+`, src="$node"}`, "dst")).
		WithVariable(choices("rail", "Rail", `rdmaprobe_rail_up{`+inCluster+`, src="$node"}`, "src_rail")).
		Link(linkTo("node", "var-node=${peer}").Title("The peer's node")).
		WithPanel(graph("Link up", plain, legend, sprintf("rdmaprobe_up{%s}", pair)).Max(1).Decimals(0)).
		WithPanel(graph("The peer's daemon answers", plain, "{{dst}}",
			`rdmaprobe_control_up{`+inCluster+`, src="$node", dst="$peer"}`).Max(1).Decimals(0)).
		WithPanel(graph("Failed attempts", share, legend, eventShare("failures", pair, link))).
		WithPanel(graph("Stalled samples", share, legend, eventShare("stalls", pair+`, kind="latency"`, link))).
		WithPanel(graph("Median round trip", seconds, legend, sprintf("rdmaprobe_recent_latency_seconds{%s}", pair))).
		WithPanel(graph("Bandwidth", bitRate, legend,
			sprintf("8 * rdmaprobe_last_bandwidth_bytes_per_second{%s}", pair)))
}
