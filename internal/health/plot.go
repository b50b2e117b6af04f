package health

import (
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	pointEvery    = 10 * time.Second
	pointsKept    = 60
	episodesShown = 20
)

// plot is a link's recent levels, for the page's chart.
type plot struct {
	origin time.Time
	points []point
}

type point struct {
	second uint32  // since the origin
	level  float32 // 0 for a failure
}

// addPoint keeps the worst level of each ten seconds.
func (p *plot) addPoint(kind probe.Kind, level float64, now time.Time) {
	added := point{uint32(now.Sub(p.origin) / time.Second), float32(level)}
	last := len(p.points) - 1
	switch {
	case last >= 0 && time.Duration(added.second-p.points[last].second)*time.Second < pointEvery:
		if level == 0 || Worse(kind, level, float64(p.points[last].level)) > 1 {
			p.points[last].level = added.level
		}
	case len(p.points) == pointsKept:
		copy(p.points, p.points[1:])
		p.points[last] = added
	default:
		p.points = append(p.points, added)
	}
}

// Detail fills in what the page shows of a link.
func (n *Node) Detail(detail *api.PairLink, subject api.Subject, now time.Time) {
	l := n.links[subject]
	if l.count >= Confirmed {
		detail.Usual, detail.Tolerance = float32(l.baseline), float32(l.tolerance())
	}
	for _, p := range l.points {
		ago := now.Sub(l.origin).Seconds() - float64(p.second)
		detail.History = append(detail.History, api.Point{Ago: float32(ago), Level: p.level})
	}
	for _, e := range n.episodes[subject] {
		if e.IsAbnormal() {
			detail.Episodes = append(detail.Episodes, byWallClock(e, now))
		}
	}
	slices.SortStableFunc(detail.Episodes, func(a, b api.Episode) int { return a.Began.Compare(b.Began) })
	detail.Episodes = detail.Episodes[max(0, len(detail.Episodes)-episodesShown):]
}
