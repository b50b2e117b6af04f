package main

import (
	"strconv"
	"strings"
)

// The causes are found in steps. Each blames some places for the bad pairs that
// are still unexplained, and hands the rest to the next. So an alert for a
// symptom of another's cause is never raised, in Prometheus or in Grafana.
//
// A bad pair is recorded once from each side, with that end as node, group and
// rail, and the other as peer, peer_group and peer_rail. A share is taken for
// each side apart, since a fault may be in one direction only.
const (
	pairSymptom = "pair:rdmaprobe_symptom:rank"
	groupPairs  = "group:rdmaprobe_pairs:count"
	unexplained = "step:rdmaprobe_unexplained:rank"
	blamed      = "step:rdmaprobe_blamed:rank"
	pairBlamed  = "pair:rdmaprobe_blamed:rank"
	pathBlamed  = "path:rdmaprobe_blamed:rank"
	cause       = "place:rdmaprobe_cause:rank"
)

// manyPairs is the most bad pairs on a rail that are reported one by one.
const manyPairs = 10

// A place is a kind of thing to blame.
type place struct {
	scope string
	// labels name one such place, and far pairs each with its name at a pair's other end.
	labels string
	far    []string
	// exists matches the pairs that have such a place.
	exists string
	// measured counts the pairs there.
	measured string
	// hubs is how many of its nodes must have two bad peers or more. Otherwise one
	// node, or one peer, explains as much.
	hubs int
}

var (
	fabric = place{"fabric", "rail", []string{"peer_rail", "rail"}, "", groupPairs, 2}
	leaf   = place{"group", "group, rail", []string{"peer_group", "group", "peer_rail", "rail"},
		`group!=""`, groupPairs, 2}
	port = place{"rail", "node, group, rail", []string{"peer", "node", "peer_group", "group", "peer_rail", "rail"},
		"", portPairs, 1}
)

func (p place) farLabels() string {
	var names []string
	for i := 0; i < len(p.far); i += 2 {
		names = append(names, p.far[i])
	}
	return strings.Join(names, ", ")
}

// A step blames places of one kind.
type step struct {
	place
	comment string
	// reach narrows the pairs that it looks at, and explains.
	reach string
	// guilty selects, from the bad pairs, those whose place is to blame.
	guilty func(s step, bad string) string
}

const anyReach, across = "", `reach="across"`

var steps = []step{
	{fabric, "Nearly every pair on a rail.", anyReach, mostOf(0.9)},
	{leaf, "Most pairs of a group's rail: its leaf switch.", anyReach, mostOf(0.8)},
	{fabric, "Nearly every pair between groups: the spines, or either of only two groups.", across, mostOf(0.9)},
	{leaf, "Most pairs that leave a group: its leaf's uplinks.", across, mostOf(0.8)},
	{port, "Most pairs of a port, or the port says that it is down.", anyReach, either(mostOf(0.75), reportsDown)},
	{port, "Only some pairs of a port, but most that are left on the rail.", anyReach, commonPort},
	{leaf, "Many scattered pairs with one group in common: one of its uplinks.", anyReach, commonGroup},
	{fabric, "Many scattered pairs: one of the spines.", anyReach, scattered},
}

func selector(name string, matchers ...string) string {
	var given []string
	for _, matcher := range matchers {
		if matcher != "" {
			given = append(given, matcher)
		}
	}
	if len(given) == 0 {
		return name
	}
	return name + "{" + strings.Join(given, ", ") + "}"
}

func (s step) pairs(bad string, matchers ...string) string {
	return selector(unexplained, append([]string{bad, s.exists, s.reach}, matchers...)...)
}

func (s step) spread(by, pairs string) string {
	return sprintf("count by (%s) (count by (%[1]s, node) (group by (%[1]s, node, peer) (%s)) >= 2) >= %d",
		by, pairs, s.hubs)
}

func mostOf(share float64) func(step, string) string {
	return func(s step, bad string) string {
		on := "kind, side, " + s.labels
		by, pairs := "symptom, "+on, s.pairs(bad)
		return sprintf("%s and on (%s) (\n%s\n)", pairs, by, indent(
			sprintf("count by (%s) (%s)", by, pairs),
			sprintf(">= on (%s) group_left () %g * sum by (%[1]s) (%[3]s)", on, share, selector(s.measured, s.reach)),
			"and "+s.spread(by, pairs)))
	}
}

func either(a, b func(step, string) string) func(step, string) string {
	return func(s step, bad string) string { return a(s, bad) + "\nor " + b(s, bad) }
}

func reportsDown(s step, bad string) string {
	return sprintf("%s and on (node, rail) %s", s.pairs(bad, `symptom="down"`), portDown)
}

// onRail counts the bad pairs of each symptom and rail.
func onRail(bad string) string {
	return sprintf("count by (symptom, rail) (%s)", selector(unexplained, bad, `side="src"`))
}

func commonPort(s step, bad string) string {
	by, pairs := "symptom, "+s.labels, s.pairs(bad)
	return sprintf("%s and on (%s) (\n%s\n)", pairs, by, indent(
		sprintf("count by (%s) (%s)", by, pairs),
		">= on (symptom, rail) group_left () 0.75 * "+onRail(bad),
		"and "+s.spread(by, pairs)))
}

func commonGroup(s step, bad string) string {
	by := "symptom, " + s.labels
	common := sprintf("count by (%s) (%s or %s)\n>= on (symptom, rail) group_left () 0.9 * (%s > %d)",
		by, s.pairs(bad, `side="src"`), s.pairs(bad, across), onRail(bad), manyPairs)
	return sprintf("%s and on (%s) (\n%s\n) and on (symptom, rail) count by (symptom, rail) (\n%[3]s\n) == 1",
		s.pairs(bad), by, indent(common))
}

func scattered(s step, bad string) string {
	return sprintf("%s and on (symptom, rail) %s > %d", s.pairs(bad), onRail(bad), manyPairs)
}

func stepMatcher(number int) string { return sprintf(`step="%d"`, number) }

func (s step) rules(number int) []rule {
	bad := stepMatcher(number)
	blame := record(blamed, sprintf("max by (symptom, %s) (", s.labels),
		indent(s.guilty(s, bad)), ")").explained(s.comment)
	blame.Labels = map[string]string{"step": strconv.Itoa(number), "scope": s.scope}

	worst := sprintf("max by (%s) (%s)", s.labels, selector(blamed, bad))
	covered := selector(unexplained, bad, s.reach)
	rest := record(unexplained, selector(unexplained, bad),
		sprintf("unless %s <= on (%s) group_left () %s", covered, s.labels, worst),
		sprintf("unless %s <= on (%s) group_left () %s", covered, s.farLabels(), copyLabels(worst, s.far...)))
	return []rule{blame, rest.labelled("step", strconv.Itoa(number+1))}
}

func unlessEitherEnd(expr, nodes string) string {
	return sprintf("%s\nunless on (src) %s\nunless on (dst) %s",
		expr, copyLabels(nodes, "src", "node"), copyLabels(nodes, "dst", "node"))
}

func seenFrom(near, far string) string {
	ends := copyLabels(pairSymptom, "node", near, "group", near+"_group", "rail", near+"_rail",
		"peer", far, "peer_group", far+"_group", "peer_rail", far+"_rail")
	return setLabel(ends, "side", near)
}

func causeRules(t timing) []rule {
	late := sprintf("max_over_time(%s[%s])", nodeLate, t.absenceGrace)
	trusted := sprintf("%s{evidence=\"errors\"} or (\n%s\n)",
		pathSymptom, indent(unlessEitherEnd(pathSymptom+`{evidence="slow"}`, late)))
	worst := sprintf("topk by (%s) (1, max by (%[1]s, kind, symptom) (\n%s\n))", pairLabels, indent(trusted))
	rules := []rule{
		record(groupPairs, sprintf("sum by (group, rail, kind, reach, side) (%s)", portPairs)),
		record(pairSymptom, unlessEitherEnd(withReach(worst), nodeExcused)).
			explained("The worst symptom of each pair, less what an absent, maintained or late node accounts for."),
		record(unexplained, seenFrom("src", "dst"), "or "+seenFrom("dst", "src")).labelled("step", "1"),
	}
	for i, s := range steps {
		rules = append(rules, s.rules(i+1)...)
	}
	return append(rules, leftoverRules(stepMatcher(len(steps)+1))...)
}

// leftoverRules blame the pairs and paths that no step explained, and gather all causes.
func leftoverRules(bad string) []rule {
	const (
		ends  = "node, rail, peer, peer_rail"
		pair  = "symptom, kind, " + pairLabels
		named = "scope, group, node, rail, src, dst, dst_rail, path"
	)
	paths := sprintf("max by (%s, path) (%s and on (%[1]s) %[3]s)", pair, pathSymptom, pairBlamed)
	causes := sprintf("%s\nor %s\nor %s", blamed,
		setLabel(sprintf("%s unless on (%s) %s", pairBlamed, pair, pathBlamed), "scope", "pair"),
		setLabel(copyLabels(pathBlamed, "rail", "src_rail"), "scope", "path"))
	return []rule{
		record(pairBlamed, sprintf("max by (%s, rail) (", pair),
			sprintf("  %s >= on (%s) group_left () max by (%[2]s) (%s)",
				selector(unexplained, bad, `side="src"`), ends, selector(unexplained, bad)), ")",
		).explained("What is left, unless the other direction has a worse symptom."),
		record(pathBlamed, paths, sprintf("and on (%s) (", pair),
			indent(sprintf("count by (%s) (%s)", pair, paths),
				sprintf("< on (kind, %s) group_left () max by (kind, %[1]s) (%s)", pairLabels, pairPaths)), ")",
		).explained("The bad paths of a pair that has good ones too."),
		record(cause, sprintf("topk by (%s) (1, max by (symptom, %[1]s) (", named), indent(causes), "))").
			explained("Each place to blame, with its worst symptom."),
	}
}
