package view

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// foldAbove is the longest table that is shown link by link.
	foldAbove = 100
	// A folded one still has a line each for this many links that are not up, and
	// for this many of those that are up and have lost the most.
	mostNotUp, mostLossy = 24, 8
)

// line is the links that share a line of the table, worst first.
type line []row

// fold takes rows that are worst first. Those that are not up share lines by
// rail or by peer, whichever takes fewer, since that is the fault's pattern.
// Those that are up share a line for each probe.
func fold(rows []row) []line {
	var notUp, lossy, rest []row
	for _, r := range rows {
		switch {
		case r.State != probe.Up:
			notUp = append(notUp, r)
		case r.pastLoss() > 0 && len(lossy) < mostLossy:
			lossy = append(lossy, r)
		default:
			rest = append(rest, r)
		}
	}
	lines := apart(notUp)
	if len(notUp) > mostNotUp {
		lines = nil
		for _, alike := range gather(notUp, func(r row) string { return r.node + "\x00" + string(r.State) + string(r.Reason) }) {
			byRail, byPeer := gather(alike, func(r row) string { return r.SrcRail }), gather(alike, func(r row) string { return r.Dst })
			if len(byPeer) < len(byRail) {
				byRail = byPeer
			}
			lines = append(lines, byRail...)
		}
	}
	return slices.Concat(lines, apart(lossy), gather(rest, func(r row) string { return r.node + "\x00" + r.Probe }))
}

func apart(rows []row) []line {
	lines := make([]line, len(rows))
	for i := range rows {
		lines[i] = rows[i : i+1]
	}
	return lines
}

// gather keeps the order in which keys first appear.
func gather(rows []row, key func(row) string) (lines []line) {
	index := map[string]int{}
	for _, r := range rows {
		i, known := index[key(r)]
		if !known {
			i, lines = len(lines), append(lines, nil)
			index[key(r)] = i
		}
		lines[i] = append(lines[i], r)
	}
	return lines
}

// name is what the links have in common, or how many things they differ in.
func (l line) name(thing string, of func(row) string) string {
	if distinct := len(gather(l, of)); distinct > 1 {
		return fmt.Sprintf("%d %ss", distinct, thing)
	}
	return of(l[0])
}

// total is one link with the counters of all, the earliest change of state and the median figure.
func (l line) total() row {
	ranked := l.measured()
	if len(ranked) == 0 {
		ranked = l
	}
	sum := *ranked[len(ranked)/2].LinkStatus
	sum.Attempts, sum.Failures, sum.Stalls = 0, 0, 0
	for _, r := range l {
		sum.Attempts, sum.Failures, sum.Stalls = sum.Attempts+r.Attempts, sum.Failures+r.Failures, sum.Stalls+r.Stalls
		if r.Since.Before(sum.Since) {
			sum.Since = r.Since
		}
		if r.Kind == probe.Latency {
			sum.Kind = r.Kind // so that its stalls show
		}
	}
	return row{LinkStatus: &sum, node: l[0].node, now: l[0].now}
}

// measured are the links that have a figure, the worst first.
func (l line) measured() line {
	ranked := slices.DeleteFunc(slices.Clone(l), func(r row) bool { return r.level() == 0 })
	slices.SortStableFunc(ranked, func(a, b row) int {
		if a.Kind == probe.Bandwidth {
			a, b = b, a
		}
		return cmp.Compare(b.level(), a.level())
	})
	return ranked
}

// foldNotes name the worst link of each line, which its median would hide.
func foldNotes(lines []line, links int) (notes []string) {
	for _, l := range lines {
		if ranked := l.measured(); len(ranked) > 1 {
			worst := ranked[0]
			notes = append(notes, fmt.Sprintf("The worst of probe %s is %s, from %s to %s/%s.", worst.Probe, worst.figure(), worst.SrcRail, worst.Dst, worst.DstRail))
		}
	}
	return append(notes, fmt.Sprintf("%d links are folded into %d lines, with their median result; --all shows each.", links, len(lines)))
}
