package main

import "strings"

// Grafana's names of units.
const (
	share, seconds, plain = "percentunit", "s", "short"
	bitRate, perSecond    = "bps", "ops"
)

const rateWindow = "$__rate_interval"

var causeColumns = []string{"symptom", "scope", "group", "node", "rail", "src", "dst", "dst_rail", "path"}

// The fleet's queries read only recorded series, and so stay cheap.
func fleetDashboard() board {
	const chosen = `src_group=~"$group", src_rail=~"$rail"`
	const byGroup, byProbe = "{{src_group}} {{src_rail}}", "{{src_group}} {{src_rail}} {{probe}}"
	worst := func(series, matchers string) string { return sprintf("topk(10, %s{%s})", series, matchers) }
	const groupSamples, nodeSamples = chosen + `, kind="latency"`, `src_group=~"$group", kind="latency"`
	troubled := sprintf("%s\nor %s\nor %s",
		cause, setLabel(nodeDown, "symptom", "node down"), setLabel(nodeSilent, "symptom", "silent"))
	return newBoard("fleet", "What is broken, and how each group and rail fares.").
		WithVariable(choices("group", "Group", groupFailures, "src_group")).
		WithVariable(choices("rail", "Rail", groupFailures, "src_rail")).
		WithPanel(counter("Nodes reporting", "green", nodeScraped+" == 1")).
		WithPanel(counter("Fabric faults", "red", cause)).
		WithPanel(counter("Nodes down or silent", "red", nodeDown+" or "+nodeSilent)).
		WithPanel(counter("Nodes in maintenance", "blue", nodeMaintained)).
		WithPanel(listing("What is wrong now", troubled, causeColumns...).NoValue("-").
			Description("Each is shown at once, before it has lasted long enough to alert.").
			DataLinks(links(rowToNode, linkTo("pair", "var-node=${__data.fields.src}&var-peer=${__data.fields.dst}")))).
		WithPanel(graph("Faults", plain, "{{symptom}}: {{scope}}", sprintf("count by (symptom, scope) (%s)", cause))).
		WithPanel(graph("Bad pairs", plain, "{{symptom}} {{src_rail}}",
			sprintf("count by (symptom, src_rail) (%s{%s})", pairSymptom, chosen))).
		WithRow(row("Groups and rails: the ten worst")).
		WithPanel(graph("Failed samples", share, byGroup, worst(groupFailures, groupSamples))).
		WithPanel(graph("Stalled samples", share, byGroup, worst(groupStalls, groupSamples))).
		WithPanel(graph("Median round trip", seconds, byProbe, worst(groupLatency, chosen))).
		WithPanel(graph("Median bandwidth", bitRate, byProbe,
			sprintf("8 * bottomk(10, %s{%s})", groupBandwidth, chosen))).
		WithPanel(graph("Connection setup, lower quartile", seconds, byProbe,
			worst(groupSetup, chosen)).Span(fullWidth)).
		WithRow(row("Nodes: the ten worst")).
		WithPanel(graph("Failed samples", share, "{{src}}",
			worst(nodeFailures, nodeSamples)).DataLinks(links(seriesToNode))).
		WithPanel(graph("Stalled samples", share, "{{src}}",
			worst(nodeStalls, nodeSamples)).DataLinks(links(seriesToNode))).
		WithPanel(graph("Median round trip", seconds, "{{src}} {{src_rail}} {{probe}}",
			worst(railLatency, chosen)).DataLinks(links(seriesToNode))).
		WithPanel(graph("Mean host delay", seconds, "{{node}}", sprintf("topk(10, %s)", nodeHostDelay)).
			DataLinks(links(linkTo("node", "var-node=${__field.labels.node}"))))
}

func eventShare(counter, matchers, by string) string {
	return sprintf("sum by (%s) (rate(rdmaprobe_%s_total{%s}[%s]))\n/ (sum by (%[1]s) (rate(rdmaprobe_attempts_total{%[3]s}[%[4]s])) > 0)",
		by, counter, matchers, rateWindow)
}

// portCounters joins a node's rails to node_exporter's counters of their ports.
// A node is the same host in both jobs' instance labels.
func portCounters(rails string) string {
	var rates []string
	for _, name := range []string{"symbol_error", "link_error_recovery", "link_downed",
		"port_errors_received", "port_discards_transmitted"} {
		counter := withHost(sprintf("rate(node_infiniband_%s_total[%s])", name, rateWindow), "host")
		joined := sprintf("%s\n  * on (host, device, port) group_left () %s",
			withHost(sprintf("rdmaprobe_rail_info{%s}", rails), "host"), counter)
		rates = append(rates, setLabel(joined, "counter", name))
	}
	return sprintf("sum by (src, src_rail, counter) (\n%s\n)", indent(strings.Join(rates, "\nor ")))
}

func nodeDashboard() board {
	const (
		from, to = `src="$node", src_rail=~"$rail"`, `dst="$node", dst_rail=~"$rail"`
		samples  = `, kind="latency"`
		toPeer   = "{{src_rail}} to {{dst}}"
	)
	over := func(name string) histogram { return histogram{"rdmaprobe_" + name, from, rateWindow} }
	reasons := func(counter string) string {
		return sprintf("sum by (reason) (rate(rdmaprobe_%s_total{%s}[%s]))", counter, from, rateWindow)
	}
	return newBoard("node", "One node's rails, and its links from and to each peer.").
		WithVariable(choice("node", "Node", nodeScraped, "node")).
		WithVariable(choices("rail", "Rail", `rdmaprobe_rail_up{src="$node"}`, "src_rail")).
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
func pairDashboard() board {
	const (
		pair   = `src="$node", dst="$peer", src_rail=~"$rail"`
		link   = "src, dst, src_rail, dst_rail, probe, path"
		legend = "{{src_rail}} {{probe}} path {{path}}"
	)
	return newBoard("pair", "Every link from one node to one peer.").
		WithVariable(choice("node", "Node", nodeScraped, "node")).
		WithVariable(choice("peer", "Peer", `rdmaprobe_control_up{src="$node"}`, "dst")).
		WithVariable(choices("rail", "Rail", `rdmaprobe_rail_up{src="$node"}`, "src_rail")).
		Link(linkTo("node", "var-node=${peer}").Title("The peer's node")).
		WithPanel(graph("Link up", plain, legend, sprintf("rdmaprobe_up{%s}", pair)).Max(1).Decimals(0)).
		WithPanel(graph("The peer's daemon answers", plain, "{{dst}}",
			`rdmaprobe_control_up{src="$node", dst="$peer"}`).Max(1).Decimals(0)).
		WithPanel(graph("Failed attempts", share, legend, eventShare("failures", pair, link))).
		WithPanel(graph("Stalled samples", share, legend, eventShare("stalls", pair+`, kind="latency"`, link))).
		WithPanel(graph("Median round trip", seconds, legend, sprintf("rdmaprobe_recent_latency_seconds{%s}", pair))).
		WithPanel(graph("Bandwidth", bitRate, legend,
			sprintf("8 * rdmaprobe_last_bandwidth_bytes_per_second{%s}", pair)))
}
