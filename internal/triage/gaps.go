package triage

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// ranAt reports whether a node's daemon is known to have run at a time. Its peers
// may miss it a moment before its own record ends.
func (g *graph) ranAt(node int32, at float64) bool {
	return slices.ContainsFunc(g.nodes[node].watched, func(s span) bool { return s.began <= at && at <= s.ended-settle })
}

// startAfter is when a node's record next begins, or open.
func (g *graph) startAfter(node int32, at float64) float64 {
	for _, s := range g.nodes[node].watched {
		if s.began > at {
			return s.began
		}
	}
	return open
}

// beganWithRecord reports whether an episode is as old as a record of the node that saw it.
func (g *graph) beganWithRecord(e *episode) bool {
	return slices.ContainsFunc(g.nodes[e.node].watched, func(s span) bool { return math.Abs(e.began-s.began) < atOnce })
}

// gapsSince returns the times, from one on, of which a node has no record.
func (g *graph) gapsSince(node int32, from float64) (gaps []span) {
	for _, s := range g.nodes[node].watched {
		if s.began > from+settle {
			gaps = append(gaps, span{from, s.began})
		}
		from = max(from, s.ended)
	}
	return gaps
}

// measuredAt is when the levels of a node's bundles were taken.
func (g *graph) measuredAt(n *node) float64 {
	return g.offset(cmp.Or(n.Report.Measured, g.Time))
}

// standing is the time of what a node's levels show. Nothing says when that began, or if it has ended since.
func (g *graph) standing(n *node) span {
	standing := g.spanOf(n.Report.Started, n.Report.Measured)
	if !n.Report.Measured.IsZero() {
		standing = span{g.measuredAt(n), g.measuredAt(n)}
	}
	for _, s := range n.watched {
		if s.began <= g.measuredAt(n) {
			standing.began = s.began
		}
	}
	return standing
}

// holdsAt reports whether an episode had begun by a time, and had not ended before it.
func (e *episode) holdsAt(at float64) bool { return e.isOpen() || e.overlaps(span{at, at}) }

// describeGaps says how much of the window some gaps take.
func (j *judge) describeGaps(gaps []span) string {
	missing := 0.0
	for _, gap := range gaps {
		missing += gap.length()
	}
	first := j.timeAt(gaps[0].began).UTC().Format("Jan 02 15:04:05 MST")
	length := format.Age(duration(math.Ceil(missing)))
	if len(gaps) > 1 {
		return fmt.Sprintf("%s in %d gaps, the first at %s", length, len(gaps), first)
	}
	return length + " from " + first
}

// nodeGaps are the parts of the window of which a node has no record.
func (j *judge) nodeGaps(n *node) (gaps []span) {
	for _, gap := range n.Report.Gaps(api.Window{Since: j.Window.Since, Until: j.timeAt(j.asked.ended)}) {
		gaps = append(gaps, j.spanOf(gap.Since, gap.Until))
	}
	return gaps
}

// devicePort is a port under any of the names that it has had.
type devicePort struct {
	node int32
	id   string
}

func (j *judge) devicePortOf(port int32) devicePort {
	described := cmp.Or(j.ports[port].described, &api.Rail{})
	return devicePort{j.ports[port].node, cmp.Or(described.ID, j.railAt(port))}
}

// portGaps returns the parts of the window in which no latency probe measured a port, from it or to it.
func (j *judge) portGaps(planned []measured) map[devicePort][]span {
	type link struct {
		route
		bundle *api.Bundle
	}
	type change struct {
		at    float64
		links int32
	}
	changes, links := map[devicePort][]change{}, map[devicePort]int32{}
	for i := range j.nodes {
		unmeasured := map[link][]span{}
		for _, e := range j.nodes[i].episodes {
			ran := e.State != api.Unclear && (e.State != api.Down || e.shows != "")
			if !ran && e.bundle.Kind == probe.Latency && e.overlaps(j.asked) {
				unmeasured[link{e.route, e.bundle}] = append(unmeasured[link{e.route, e.bundle}], e.span)
			}
		}
		for l, spans := range unmeasured {
			for _, s := range union(spans) {
				for _, end := range [...]devicePort{j.devicePortOf(l.from), j.devicePortOf(l.to)} {
					changes[end] = append(changes[end],
						change{max(s.began, j.asked.began), 1}, change{min(s.ended, j.asked.ended), -1})
				}
			}
		}
	}
	for port := range int32(len(j.ports)) {
		links[j.devicePortOf(port)] += planned[port].latency
	}
	gaps := map[devicePort][]span{}
	for port, changes := range changes {
		slices.SortFunc(changes, func(a, b change) int { return cmp.Or(cmp.Compare(a.at, b.at), int(b.links-a.links)) })
		var blind []span
		unmeasured := int32(0)
		for i, c := range changes {
			unmeasured += c.links
			if unmeasured >= links[port] && i+1 < len(changes) {
				blind = append(blind, span{c.at, changes[i+1].at})
			}
		}
		gaps[port] = slices.DeleteFunc(union(blind), func(s span) bool { return s.length() <= api.LeastGap.Seconds() })
	}
	return gaps
}
