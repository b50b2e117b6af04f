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
	// A folded table still has a row each for this many links that are not up, and
	// for this many of those that are up and have lost the most.
	mostNotUp, mostLossy = 24, 8
)

// row is the links that share a row of the table, worst first.
type row []nodeLink

func srcRailOf(l nodeLink) string { return l.SrcRail }
func peerOf(l nodeLink) string    { return l.Dst }

// fold takes links that are worst first. Those that are not up share rows by
// rail or by peer, whichever takes fewer, since that is the fault's pattern.
// Those that are up share a row for each probe.
func fold(links []nodeLink) []row {
	var notUp, lossy, rest row
	for _, l := range links {
		switch {
		case l.State != probe.Up:
			notUp = append(notUp, l)
		case l.pastLoss() > 0 && len(lossy) < mostLossy:
			lossy = append(lossy, l)
		default:
			rest = append(rest, l)
		}
	}
	rows := oneRowEach(notUp)
	if len(notUp) > mostNotUp {
		rows = nil
		faultOf := func(l nodeLink) string { return l.node + "\x00" + string(l.State) + string(l.Reason) }
		for _, sameFault := range groupBy(notUp, faultOf) {
			fewest := groupBy(sameFault, srcRailOf)
			if byPeer := groupBy(sameFault, peerOf); len(byPeer) < len(fewest) {
				fewest = byPeer
			}
			rows = append(rows, fewest...)
		}
	}
	byProbe := groupBy(rest, func(l nodeLink) string { return l.node + "\x00" + l.Probe })
	return slices.Concat(rows, oneRowEach(lossy), byProbe)
}

func oneRowEach(links row) []row { return slices.Collect(slices.Chunk(links, 1)) }

// names returns the first three cells. Each is what the links have in common, or
// else a count, as in "8 rails".
func (r row) names(showPaths bool) (from, to, probeName string) {
	common := func(noun string, of func(nodeLink) string) string {
		if distinct := len(groupBy(r, of)); distinct > 1 {
			return fmt.Sprintf("%d %ss", distinct, noun)
		}
		return of(r[0])
	}
	from = common("rail", srcRailOf)
	to = common("peer", peerOf)
	probeName = common("probe", func(l nodeLink) string { return l.Probe })
	if !slices.ContainsFunc(r, func(l nodeLink) bool { return l.DstRail != r[0].DstRail }) {
		to += "/" + r[0].DstRail
	}
	if showPaths && !slices.ContainsFunc(r, func(l nodeLink) bool { return l.Path != r[0].Path }) {
		probeName += fmt.Sprint("/", r[0].Path)
	}
	return from, to, probeName
}

// total is one link with the counters of all, the earliest change of state and the median figure.
func (r row) total() nodeLink {
	ranked := r.measured()
	if len(ranked) == 0 {
		ranked = r
	}
	sum := *ranked[len(ranked)/2].LinkStatus
	sum.Attempts, sum.Failures, sum.Stalls = 0, 0, 0
	for _, l := range r {
		sum.Attempts += l.Attempts
		sum.Failures += l.Failures
		sum.Stalls += l.Stalls
		if l.Since.Before(sum.Since) {
			sum.Since = l.Since
		}
		if l.Kind == probe.Latency {
			sum.Kind = l.Kind // so that its stalls show
		}
	}
	return nodeLink{LinkStatus: &sum, node: r[0].node, now: r[0].now}
}

// measured returns the links that have a figure, the worst first.
func (r row) measured() row {
	ranked := slices.DeleteFunc(slices.Clone(r), func(l nodeLink) bool { return l.level() == 0 })
	slices.SortStableFunc(ranked, func(a, b nodeLink) int {
		if a.Kind == probe.Bandwidth {
			a, b = b, a
		}
		return cmp.Compare(b.level(), a.level())
	})
	return ranked
}

// foldNotes name the worst link of each row, which its median would hide.
func foldNotes(rows []row, links int) (notes []string) {
	for _, r := range rows {
		if ranked := r.measured(); len(ranked) > 1 {
			worst := ranked[0]
			notes = append(notes, fmt.Sprintf("The worst of probe %s is %s, from %s to %s/%s.",
				worst.Probe, worst.figure(), worst.SrcRail, worst.Dst, worst.DstRail))
		}
	}
	return append(notes, fmt.Sprintf("%d links are folded into %d lines, with their median result; --all shows each.",
		links, len(rows)))
}
