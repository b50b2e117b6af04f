package api

import (
	"cmp"
	"slices"
)

// Trim keeps at most limit episodes: the most severe, and among equals the latest.
// It marks the report as cut unless it drops only minor ones, such as a single stall.
func (r *Report) Trim(limit int) {
	if len(r.Episodes) <= limit {
		return
	}
	slices.SortFunc(r.Episodes, func(a, b Episode) int { return cmp.Or(a.rank()-b.rank(), b.Began.Compare(a.Began)) })
	r.Cut = r.Cut || r.Episodes[limit].rank() < minorRank
	r.Episodes = slices.Clone(r.Episodes[:limit])
}

const minorRank = 2

func (e *Episode) rank() int {
	switch {
	case e.State == Down, e.State == Absent, e.State == Late:
		return 0
	case e.State == Lossy && e.Count < 3, e.State == Unclear && !e.Open():
		return minorRank
	default:
		return 1
	}
}
