package main

// The series that reduce links to rails, nodes and groups, for dashboards.
const (
	railAttempts  = "rail:rdmaprobe_attempts:rate5m"
	railFailures  = "rail:rdmaprobe_failures:rate5m"
	railStalls    = "rail:rdmaprobe_stalls:rate5m"
	railLatency   = "rail:rdmaprobe_recent_latency_seconds:median"
	railBandwidth = "rail:rdmaprobe_last_bandwidth_bytes_per_second:median"

	nodeFailures   = "node:rdmaprobe_failures:ratio_rate5m"
	nodeStalls     = "node:rdmaprobe_stalls:ratio_rate5m"
	groupFailures  = "group:rdmaprobe_failures:ratio_rate5m"
	groupStalls    = "group:rdmaprobe_stalls:ratio_rate5m"
	groupLatency   = "group:rdmaprobe_recent_latency_seconds:median"
	groupBandwidth = "group:rdmaprobe_last_bandwidth_bytes_per_second:median"
	groupSetup     = "group:rdmaprobe_cm_setup_seconds:median"
)

func railSummaryRules(t timing) []rule {
	rate := func(name, selector string) rule {
		return record(name, sprintf("sum by (%s, kind) (rate(%s[%s]))", railLabels, selector, t.rate))
	}
	median := func(name, gauge string) rule {
		return record(name, sprintf("quantile by (%s, probe) (0.5, %s)", railLabels, gauge))
	}
	return []rule{
		rate(railAttempts, "rdmaprobe_attempts_total"),
		rate(railFailures, "rdmaprobe_failures_total"),
		rate(railStalls, `rdmaprobe_stalls_total{kind="latency"}`),
		median(railLatency, "rdmaprobe_recent_latency_seconds"),
		median(railBandwidth, "rdmaprobe_last_bandwidth_bytes_per_second"),
	}
}

func fleetSummaryRules() []rule {
	const node, group = "src, src_group", "src_group, src_rail"
	share := func(name, by, events string) rule {
		return record(name,
			sprintf("sum by (%s, kind) (%s) / (sum by (%[1]s, kind) (%[3]s) > 0)", by, events, railAttempts))
	}
	median := func(name, figure string) rule {
		return record(name, sprintf("quantile by (%s, probe) (0.5, %s)", group, figure))
	}
	return []rule{
		share(nodeFailures, node, railFailures), share(nodeStalls, node, railStalls),
		share(groupFailures, group, railFailures), share(groupStalls, group, railStalls),
		median(groupLatency, railLatency), median(groupBandwidth, railBandwidth), median(groupSetup, railSetup),
	}
}
