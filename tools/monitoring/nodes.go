package main

// What the link rules record about nodes. Each has the label node.
const (
	instanceNode  = "instance:rdmaprobe_node:info"
	nodeScraped   = "node:rdmaprobe_scraped:max"
	nodeReached   = "node:rdmaprobe_control_up:max"
	nodeListed    = "node:rdmaprobe_maintenance:max"
	nodeAnswers   = "node:rdmaprobe_answers:max"
	nodeIdle      = "node:rdmaprobe_idle:info"
	nodeBadConfig = "node:rdmaprobe_reload_failed:info"
	nodeHostDelay = "node:rdmaprobe_host_delay_seconds:mean5m"
	nodeLate      = "node:rdmaprobe_late:info"
	portDown      = "port:rdmaprobe_down:info"
	peerGone      = "peer:rdmaprobe_daemon_gone:info"
)

// What the fleet rules conclude about nodes.
const (
	nodeMaintained = "node:rdmaprobe_maintained:info"
	nodeAbsent     = "node:rdmaprobe_absent:info"
	nodeExcused    = "node:rdmaprobe_excused:info"
	nodeDown       = "node:rdmaprobe_down:info"
	nodeSilent     = "node:rdmaprobe_silent:info"
)

const (
	jobName = "rdmaprobed"
	scrapes = `up{job="` + jobName + `"}`
)

func nodeFactRules(t timing) []rule {
	const refused = `rdmaprobe_failure_reasons_total{kind="latency", reason=~"peer_down|no_reply"}`
	named := copyLabels("group by (instance, src) (rdmaprobe_control_up)", "node", "src")
	answers := sprintf(`max by (dst, dst_group) (rdmaprobe_up{kind="latency"} unless on (src, dst) %s unless on (src) %[1]s{dst=""})`, peerGone)
	return []rule{
		record(instanceNode,
			sprintf("group by (instance, node) (%s)", named),
			sprintf("or on (instance) (%s and on (instance) %s)", instanceNode, scrapes),
		).explained("The node behind each target, remembered while the target is down."),
		record(nodeScraped, "max by (node) (",
			indent(sprintf("%s * on (instance) group_left (node) %s", scrapes, instanceNode),
				"or on (instance) "+withHost(scrapes, "node")), ")"),
		record(nodeReached,
			sprintf("max by (node) (%s)", copyLabels("max by (dst) (rdmaprobe_control_up)", "node", "dst"))),
		record(nodeListed, "max by (node) (rdmaprobe_maintenance)"),
		record(peerGone, "group by (src, dst) (",
			indent(sprintf("rate(%s[%s]) > 0", refused, t.rate),
				sprintf("or (%s unless %[1]s offset %s)", refused, t.rate)), ")",
		).explained("The peer's host answers, and its daemon does not. These counters begin at their first use, which no rate shows."),
		record(nodeAnswers, "max by (node, group) (",
			indent(copyLabels(answers, "node", "dst", "group", "dst_group")), ")").
			explained("0 if every probe of the node fails, and not for want of its daemon alone."),
		record(portDown, sprintf("group by (node, rail) (%s)",
			copyLabels("rdmaprobe_rail_up == 0", "node", "src", "rail", "src_rail"))),
		record(nodeBadConfig, sprintf("group by (node) (%s and on (instance) rdmaprobe_config_last_reload_successful == 0)", instanceNode)),
	}
}

func nodeTrendRules(t timing) []rule {
	delays := histogram{name: "rdmaprobe_host_delay_seconds", window: t.rate}
	standard, usualRules := usual(t, "rdmaprobe_host_delay_seconds", "", nodeHostDelay, "min")
	idle := "group by (src) (rdmaprobe_control_up == 1)\n" +
		"unless on (src) (rdmaprobe_rail_up unless on (src) rdmaprobe_probe_info{kind=\"latency\"})\n" +
		sprintf(`unless on (src) %s{kind="latency"} > 0`, railAttempts)
	rules := []rule{
		record(nodeIdle, "group by (node) (", indent(copyLabels(idle, "node", "src")), ")").
			explained("It has a peer and probes nothing, though it has a latency probe, or no rail at all."),
		record(nodeHostDelay, "max by (node) (", indent(copyLabels(delays.mean("src"), "node", "src")), ")"),
	}
	return append(append(rules, usualRules...),
		record(nodeLate,
			sprintf("group by (node) (%s > on () group_left () %d * %s)", nodeHostDelay, hostDelayFactor, standard)))
}

func nodeVerdictRules(t timing) []rule {
	unscraped, unreached := sprintf("max by (node) (%s) == 0",
		nodeScraped), sprintf("max by (node) (%s) == 0", nodeReached)
	silent := func(reason, expr string) string { return setLabel(expr, "reason", reason) }
	return []rule{
		record(nodeMaintained,
			sprintf("max by (node) (%s) == 1", nodeListed),
			sprintf("or (%s and on (node) %s unless on (node) %s)", nodeMaintained, unscraped, nodeListed),
		).explained("A node stays listed while it, and all that probe it, are switched off."),
		record(nodeAbsent, sprintf("group by (node) (%s unless on (node) %s == 1)", unreached, nodeScraped)).
			explained("Neither its peers nor Prometheus reach its daemon."),
		record(nodeExcused,
			sprintf("max_over_time(%s[%s]) or max_over_time(%s[%s])",
				nodeMaintained, t.maintenanceGrace, nodeAbsent, t.absenceGrace),
		).explained("Links from and to these nodes say nothing about the fabric."),
		record(nodeDown,
			"group by (node, group) (",
			indent(sprintf("max by (node, group) (%s) == 0", nodeAnswers),
				sprintf("or (%s and %[1]s offset %s)", nodeDown, t.confirm)),
			") and on (node) "+nodeAbsent,
		).explained("Once confirmed, it is down until its daemon is back: probers that restart have no links to it."),
		record(nodeSilent, "group by (node, reason) (",
			indent(silent("daemon", nodeAbsent),
				"or on (node) "+silent("scrape", unscraped),
				"or on (node) "+silent("control", unreached),
				"or on (node) "+silent("idle", nodeIdle)),
			") unless on (node) "+nodeDown),
	}
}
