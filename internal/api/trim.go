package api

import (
	"cmp"
	"slices"
)

// Trim keeps the gravest episodes, and of those the latest. It marks the report
// as cut unless it drops only stray stalls and the like.
func (r *Report) Trim(most int) {
	if len(r.Episodes) <= most {
		return
	}
	slices.SortFunc(r.Episodes, func(a, b Episode) int { return cmp.Or(a.rank()-b.rank(), b.Began.Compare(a.Began)) })
	r.Cut = r.Cut || r.Episodes[most].rank() < trifling
	r.Episodes = slices.Clone(r.Episodes[:most])
}

const trifling = 2

func (e *Episode) rank() int {
	switch {
	case e.State == Down, e.State == Absent, e.State == Late:
		return 0
	case e.State == Lossy && e.Count < 3, e.State == Unclear && !e.Open():
		return trifling
	default:
		return 1
	}
}
