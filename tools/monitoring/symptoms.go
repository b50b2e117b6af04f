package main

import "strings"

// A symptom is what is wrong with a path. Its value is its rank, and that of the
// series which carry it: a higher one explains a lower one at the same place.
type symptom int

const (
	cm symptom = iota + 1
	bandwidth
	latency
	loss
	flapping
	partial
	down
)

func (s symptom) String() string {
	return [...]string{cm: "cm", bandwidth: "bandwidth", latency: "latency", loss: "loss",
		flapping: "flapping", partial: "partial", down: "down"}[s]
}

const (
	// A healthy link's median drifts by up to three times on a software device.
	latencyFactor   = 4
	bandwidthFactor = 2
	// Setup includes the time to wake at both ends, and so is noisier.
	setupFactor     = 10
	hostDelayFactor = 4
	// pastFactor is by how much a figure must also differ from its own past.
	pastFactor = 2

	lossShare   = 0.01
	lossEvents  = 5
	flapChanges = 4
)

// The series that the link rules record.
const (
	pathSymptom  = "path:rdmaprobe_symptom:rank"
	pathPassing  = "path:rdmaprobe_passing:ratio"
	pathLost     = "path:rdmaprobe_lost:increase5m"
	pairPaths    = "pair:rdmaprobe_paths:count"
	portPairs    = "port:rdmaprobe_pairs:count"
	groupsLinked = "groups:rdmaprobe_linked:info"
	groupsReach  = "groups:rdmaprobe_reach:info"
	railSetup    = "rail:rdmaprobe_cm_setup_seconds:p25"
)

// observed records the paths in an expression as having the symptom. evidence is
// "slow" if a late host could account for it, and else "errors".
func (s symptom) observed(evidence string, lines ...string) rule {
	r := record(pathSymptom, sprintf("%d * group by (%s, kind) (", s, pathLabels), indent(lines...), ")")
	r.Labels = map[string]string{"symptom": s.String(), "evidence": evidence}
	return r
}

func indent(lines ...string) string {
	return "  " + strings.ReplaceAll(strings.Join(lines, "\n"), "\n", "\n  ")
}

// withReach adds the label reach, which is "inside" a group or "across" two.
func withReach(expr string) string {
	return sprintf("%s * on (src_group, dst_group) group_left (reach) group by (src_group, dst_group, reach) (%s)",
		expr, groupsReach)
}

func outageRules(t timing) []rule {
	// Or each short outage would interrupt the wait of the flapping alert.
	unlessFlapping := sprintf(`unless on (%s) (%s{symptom="flapping"} unless on (%[1]s) %[3]s offset %s)`,
		pathLabels, pathSymptom, pathPassing, t.confirm)
	return []rule{
		record(pathPassing,
			sprintf(`avg by (%s, kind) (max_over_time(rdmaprobe_up{kind="latency"}[%s])) < 1`, pathLabels, t.outage)).
			explained("The share of a path's latency probes that pass, where some do not."),
		down.observed("errors", pathPassing+" == 0", unlessFlapping),
		partial.observed("errors", pathPassing+" > 0", unlessFlapping),
		record(pairPaths,
			sprintf("1 + count by (%s, kind) (", pairLabels),
			sprintf(`  group by (%s, kind) (rdmaprobe_attempts_total{path!="0"} and on (%s) %s)`,
				pathLabels, pairLabels, pathSymptom),
			")").explained("How many paths a troubled pair has, if several."),
	}
}

func topologyRules(t timing) []rule {
	diagonal := copyLabels(sprintf("group by (src_group) (%s)", groupsLinked), "dst_group", "src_group")
	rules := []rule{
		record(groupsLinked, `group by (src_group, dst_group) (rdmaprobe_attempts_total{path="0"})`),
		record(groupsReach,
			setLabel(groupsLinked+" and on (src_group, dst_group) "+diagonal, "reach", "inside"),
			"or on (src_group, dst_group) "+setLabel(groupsLinked, "reach", "across"),
		).explained("PromQL cannot compare two labels, so links look their reach up here."),
	}
	pairs := withReach(sprintf(`group by (%s, kind) (present_over_time(rdmaprobe_up{path="0"}[%s]))`,
		pairLabels, t.measured))
	for _, side := range []string{"src", "dst"} {
		counted := sprintf("count by (%s, %[1]s_group, %[1]s_rail, kind, reach) (%s)", side, pairs)
		rules = append(rules, record(portPairs,
			"sum by (node, group, rail, kind, reach) (", indent(copyLabels(counted,
				"node", side, "group", side+"_group", "rail", side+"_rail")), ")",
		).labelled("side", side).explained(sprintf("The measured pairs of which a port is the %s.", side)))
	}
	return rules
}

func errorRules(t timing) []rule {
	increase := func(counter, kind string) string {
		return sprintf(`increase(rdmaprobe_%s_total{kind=%q}[%s])`, counter, kind, t.rate)
	}
	// One failure can stay in rdmaprobe_up for as long as the port is too busy to try again.
	keepsFailing := func(kind string) string {
		return sprintf(`rdmaprobe_up{kind=%q} == 0 and %s > 1`, kind, increase("failures", kind))
	}
	return []rule{
		flapping.observed("errors", sprintf(`changes(rdmaprobe_up{kind="latency"}[%s]) >= %d`, t.history, flapChanges)),
		record(pathLost, sprintf("sum by (%s, kind) (", pathLabels),
			indent(increase("stalls", "latency"), "+ "+increase("failures", "latency")), ") > 0").
			explained("RC turns a lost packet into a stall, and only a run of them into a failure."),
		loss.observed("errors",
			sprintf("(%s >= %d)", pathLost, lossEvents),
			sprintf("> %g * sum by (%s, kind) (%s)", lossShare, pathLabels, increase("attempts", "latency"))),
		bandwidth.observed("errors", keepsFailing("bandwidth")),
		cm.observed("errors", keepsFailing("cm")),
	}
}

// usual records what is usual for each class of like things: its median now, or
// its median over the last day if that is better. So a class that worsens as a
// whole does not take its standard with it. best is min or max.
func usual(t timing, figure, class, values, best string) (string, []rule) {
	median, name := "class:"+figure+":median", "class:"+figure+":usual"
	return name, []rule{
		record(median, sprintf("quantile by (%s) (0.5, %s)", class, values)),
		record(name,
			sprintf("%s by (%s) (", best, class),
			indent(median,
				"or "+setLabel(sprintf("quantile_over_time(0.5, %s[%s])", median, t.yesterday), "when", "past")),
			")"),
	}
}

// ownPast is the series as it was. One that has no past yet is not judged: it may be slower by design.
func ownPast(t timing, series string) string {
	return sprintf("(%s offset %s or %[1]s offset %[3]s)", series, t.yesterday, t.lately)
}

const likeLinks = "probe, src_rail, dst_rail, reach"

func latencyRules(t timing) []rule {
	const figure = "rdmaprobe_recent_latency_seconds"
	standard, rules := usual(t, figure, likeLinks, withReach(figure), "min")
	return append(rules, latency.observed("slow",
		withReach(sprintf("(%s > %d * %s)", figure, pastFactor, ownPast(t, figure))),
		sprintf("> on (%s) group_left () %d * %s", likeLinks, latencyFactor, standard)))
}

func bandwidthRules(t timing) []rule {
	const figure = "rdmaprobe_last_bandwidth_bytes_per_second"
	standard, rules := usual(t, figure, likeLinks, withReach(figure), "max")
	return append(rules, bandwidth.observed("slow",
		withReach(sprintf("(max_over_time(%s[%s]) < %s / %d)", figure, t.history, ownPast(t, figure), pastFactor)),
		sprintf("< on (%s) group_left () %s / %d", likeLinks, standard, bandwidthFactor),
		sprintf("and ignoring (reach) changes(%s[%s]) >= 2", figure, t.history),
	).explained("Three transfers at least, all slow: the gauge keeps one bad figure while the port is busy."))
}

func setupRules(t timing) []rule {
	const likeRails = "probe, src_rail"
	setups := histogram{name: "rdmaprobe_cm_setup_seconds", window: t.rate}
	standard, rules := usual(t, "rdmaprobe_cm_setup_seconds", likeRails, railSetup, "min")
	quartile := record(railSetup, setups.quantile(0.25, railLabels+", probe")).
		explained("In rail scope this histogram names no peer. Its lower quartile is not raised by one slow peer.")
	return append(append([]rule{quartile}, rules...), cm.observed("slow",
		`rdmaprobe_up{kind="cm"} and on (src, src_rail, probe) (`,
		indent(
			sprintf("(%s > %d * %s)", railSetup, pastFactor, ownPast(t, railSetup)),
			sprintf("> on (%s) group_left () %d * %s", likeRails, setupFactor, standard)),
		")"))
}
