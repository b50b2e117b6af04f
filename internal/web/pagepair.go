package web

import (
	"context"
	"net/url"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/internal/view/heatmap"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// pairView is a pair, with the states that the map gives its links. static/types.js mirrors it.
type pairView struct {
	*api.Pair
	Refresh float64  `json:"refresh_seconds"`
	States  []string `json:"states"` // by link
	// Gaps are the parts of the pair's window of which its source has no record.
	Gaps []api.Window `json:"gaps,omitempty"`
	// Reverse is set if the destination is known to probe the source.
	Reverse bool `json:"reverse"`
	// PresentOnly is set if the source answered a question about the past with the present, as older releases do.
	PresentOnly bool `json:"present_only,omitempty"`
}

func newPairView(ctx context.Context, fleet Fleet, asked url.Values) (*pairView, error) {
	query, err := parseQuestion(asked, time.Now())
	if err != nil {
		return nil, err
	}
	pair, err := fleet.Pair(ctx, asked.Get("src"), asked.Get("dst"), query.Window)
	if err != nil {
		return nil, err
	}
	v := &pairView{Pair: pair, Gaps: gaps(pair), PresentOnly: pair.Window.IsZero() && !query.Window.IsZero()}
	if v.PresentOnly {
		query.Window = api.Window{}
	}
	if len(query.Nodes) > 0 { // the pair need not be among the page's nodes
		query.Nodes = []string{pair.Src, pair.Dst}
	}
	snapshot, err := fleet.Gather(ctx, query)
	if err != nil {
		return nil, err
	}
	survey := heatmap.New(snapshot, triage.Judge(snapshot), api.Filter{})
	v.Refresh = refresh(snapshot).Seconds()
	v.Reverse = survey.HasPair(pair.Dst, pair.Src)
	v.States = each(pair.Links, func(l api.PairLink) string {
		state := survey.StateOf(heatmap.Link{Src: pair.Src, Dst: l.Dst, Rail: l.SrcRail, Probe: l.Probe, Path: l.Path})
		if state == heatmap.Healthy && (len(v.Gaps) > 0 || l.State != probe.Up) {
			state = heatmap.Unmeasured
		}
		return state.String()
	})
	return v, nil
}

// gaps returns the parts of a pair's window that were not watched. A second or less is rounding, and no gap.
func gaps(pair *api.Pair) (found []api.Window) {
	from := pair.Window.Since
	addUntil := func(to time.Time) {
		if to.After(pair.Window.Until) {
			to = pair.Window.Until
		}
		if to.Sub(from) > time.Second {
			found = append(found, api.Window{Since: from, Until: to})
		}
	}
	oldestFirst := func(a, b api.Window) int { return a.Since.Compare(b.Since) }
	for _, watched := range slices.SortedFunc(slices.Values(pair.Watched), oldestFirst) {
		addUntil(watched.Since)
		if watched.Until.IsZero() { // the record goes on
			return found
		}
		if watched.Until.After(from) {
			from = watched.Until
		}
	}
	addUntil(pair.Window.Until)
	return found
}
