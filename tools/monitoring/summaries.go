package main

// The series that reduce links to rails, nodes and groups, for dashboards.
const (
	railAttempts  = "rail:rdmaprobe_attempts:rate5m"
	railFailures  = "rail:rdmaprobe_failures:rate5m"
	railStalls    = "rail:rdmaprobe_stalls:rate5m"
	railLatency   = "rail:rdmaprobe_recent_latency_seconds:median"
	railBandwidth = "rail:rdmaprobe_last_bandwidth_bytes_per_second:median"
	railSetup     = "rail:rdmaprobe_cm_setup_seconds:p25"

	nodeFailures  = "node:rdmaprobe_failures:ratio_rate5m"
	nodeStalls    = "node:rdmaprobe_stalls:ratio_rate5m"
	nodeHostDelay = "node:rdmaprobe_host_delay_seconds:mean5m"

	groupFailures  = "group:rdmaprobe_failures:ratio_rate5m"
	groupStalls    = "group:rdmaprobe_stalls:ratio_rate5m"
	groupLatency   = "group:rdmaprobe_recent_latency_seconds:median"
	groupBandwidth = "group:rdmaprobe_last_bandwidth_bytes_per_second:median"
	groupSetup     = "group:rdmaprobe_cm_setup_seconds:median"
)

const (
	summaryInterval, summaryWindow = "1m", "5m"

	byRail  = "cluster, src, src_group, src_rail"
	byNode  = "cluster, src, src_group"
	byGroup = "cluster, src_group, src_rail"

	attempts  = "rdmaprobe_attempts_total"
	failures  = "rdmaprobe_failures_total"
	stalls    = `rdmaprobe_stalls_total{kind="latency"}`
	latency   = "rdmaprobe_recent_latency_seconds"
	bandwidth = "rdmaprobe_last_bandwidth_bytes_per_second"
)

func rateBy(by, counter string) string {
	return sprintf("sum by (%s, kind) (rate(%s[%s]))", by, counter, summaryWindow)
}

func shareBy(by, counter string) string {
	return sprintf("%s\n/ (%s > 0)", rateBy(by, counter), rateBy(by, attempts))
}

func medianBy(by, figure string) string {
	return sprintf("quantile by (%s, probe) (0.5, %s)", by, figure)
}

// setupQuartile is not raised by one slow peer, which this histogram does not name in rail scope.
func setupQuartile() string {
	return histogram{name: "rdmaprobe_cm_setup_seconds", window: summaryWindow}.quantile(0.25, byRail+", probe")
}

// linkGroups work on any share of the nodes. They are two because Prometheus gives each group one core.
func linkGroups() []ruleGroup {
	delay := histogram{name: "rdmaprobe_host_delay_seconds", window: summaryWindow}.mean("cluster, src")
	return []ruleGroup{
		{"rdmaprobed-rails", summaryInterval, []rule{
			{Record: railAttempts, Expr: rateBy(byRail, attempts)},
			{Record: railFailures, Expr: rateBy(byRail, failures)},
			{Record: railStalls, Expr: rateBy(byRail, stalls)},
			{Record: railLatency, Expr: medianBy(byRail, latency)},
			{Record: railBandwidth, Expr: medianBy(byRail, bandwidth)},
			{Record: railSetup, Expr: setupQuartile()},
		}},
		{"rdmaprobed-nodes", summaryInterval, []rule{
			{Record: nodeFailures, Expr: shareBy(byNode, failures)},
			{Record: nodeStalls, Expr: shareBy(byNode, stalls)},
			{Record: nodeHostDelay, Expr: sprintf("max by (cluster, node) (%s)", copyLabel(delay, "node", "src"))},
		}},
	}
}

// fleetGroups must see every node of a group.
func fleetGroups() []ruleGroup {
	return []ruleGroup{{"rdmaprobed-summaries", summaryInterval, []rule{
		{Record: groupFailures, Expr: shareBy(byGroup, failures)},
		{Record: groupStalls, Expr: shareBy(byGroup, stalls)},
		{Record: groupLatency, Expr: medianBy(byGroup, medianBy(byRail, latency))},
		{Record: groupBandwidth, Expr: medianBy(byGroup, medianBy(byRail, bandwidth))},
		{Record: groupSetup, Expr: medianBy(byGroup, setupQuartile())},
	}}}
}
