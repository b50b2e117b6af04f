package health

import (
	"math"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Fill adds the evidence to a report that lists the node's bundles: their figures,
// and the episodes that bear on the present.
func (n *Node) Fill(report *api.Report, now time.Time) {
	n.markStale(now)
	report.Episodes = n.list(now)
	byBundle := map[[2]string][]*link{}
	for subject, l := range n.links {
		key := [2]string{subject.Rail, subject.Probe}
		byBundle[key] = append(byBundle[key], l)
		if !l.overdueFrom.IsZero() && !l.state.Open() {
			overdue := api.Episode{Subject: subject, State: api.Down, Reason: probe.Timeout, Began: l.overdueFrom, Overdue: true}
			report.Episodes = append(report.Episodes, byWallClock(&overdue, now))
		}
	}
	for i := range report.Bundles {
		b := &report.Bundles[i]
		links := byBundle[[2]string{b.Rail, b.Probe}]
		addTotals(b, links, now)
		b.Inside, b.InsideBest = addLevels(report, b, links, false, now)
		b.Across, b.AcrossBest = addLevels(report, b, links, true, now)
	}
}

// addTotals replaces the rate of the schedule by the one that was reached.
func addTotals(b *api.Bundle, links []*link, now time.Time) {
	var attempts, watched, lately float64
	for _, l := range links {
		attempts += l.attempts
		watched += l.watched
		lately += l.watched * math.Exp(-now.Sub(l.ranAt).Seconds()/WatchedTime.Seconds())
		b.Spread = float32(l.spread.share)
	}
	if watched > 0 {
		b.Watched = float32(lately / float64(len(links)))
	}
	if watched > 0 && b.Kind == probe.Latency {
		b.PerSecond = float32(attempts / watched)
	}
}

// addLevels returns the medians of the baselines and of the best recent readings, over the
// links to this node's own group or to others. It adds an episode for each link far from that.
func addLevels(report *api.Report, b *api.Bundle, links []*link, across bool, now time.Time) (baseline, best float32) {
	links = slices.DeleteFunc(slices.Clone(links), func(l *link) bool {
		return l.Across != across || l.count < Confirmed || l.isStale(now)
	})
	var baselines, bests []float64
	for _, l := range links {
		baselines = append(baselines, l.baseline)
		bests = append(bests, l.bestReading())
	}
	median := BetterMedian(b.Kind, bests)
	limit := math.Sqrt(Tolerance(b.Kind, b.Software, float64(b.Spread), median))
	for _, l := range links {
		ratio := l.bestReading() / median
		if max(ratio, 1/ratio) > limit && !l.state.Open() && !l.isSlow() {
			apart := api.Episode{
				Subject: l.subject, State: api.Apart, Began: l.learnedFrom, Count: l.count,
				Level: float32(l.bestReading()), Usual: float32(l.baseline),
			}
			report.Episodes = append(report.Episodes, byWallClock(&apart, now))
		}
	}
	return float32(BetterMedian(b.Kind, baselines)), float32(median)
}

// BetterMedian sorts levels, and returns the better of the middle two, so that of
// two links the bad one does not set the median. It is 0 for no levels.
func BetterMedian(kind probe.Kind, levels []float64) float64 {
	if len(levels) == 0 {
		return 0
	}
	slices.Sort(levels)
	if kind == probe.Bandwidth {
		return levels[len(levels)/2]
	}
	return levels[(len(levels)-1)/2]
}
