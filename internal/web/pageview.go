package web

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/internal/view"
	"github.com/rdmaprobed/rdmaprobed/internal/view/heatmap"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	maxParts = 64 // rows, and columns
	maxPairs = 12

	// Each refresh asks every node, so an open page makes at most this many
	// requests a second of the fleet. The past is larger and changes less.
	maxAskedPerSecond = 100
	minRefresh        = 2 * time.Second
	pastRefresh       = 30 * time.Second
)

// pageView is all that the page shows, apart from one pair. static/types.js mirrors it.
type pageView struct {
	From      string           `json:"from"`
	Refresh   float64          `json:"refresh_seconds"`
	Diagnosis triage.Diagnosis `json:"diagnosis"`
	RulesOut  string           `json:"rules_out,omitempty"`
	Examples  []*heatmap.Link  `json:"examples"` // by finding
	Rails     []string         `json:"rails"`
	Probes    []string         `json:"probes"`
	Total     string           `json:"total"`
	Figures   string           `json:"figures"`
	RowsOf    part             `json:"rows_of"`
	ColumnsOf part             `json:"columns_of"`
	Rows      []part           `json:"rows"`
	Columns   []part           `json:"columns"`
	Cells     [][]*cell        `json:"cells"` // null where nothing is probed
	Bad       []badPair        `json:"bad"`
	BadPairs  int              `json:"bad_pairs"`
}

type part struct {
	First string `json:"first"`
	Last  string `json:"last"`
	Label string `json:"label"`
	Nodes int    `json:"nodes"`
	Notes string `json:"notes,omitempty"`
	Text  string `json:"text"`
}

type cell struct {
	State  string        `json:"state"`
	Shade  int           `json:"shade,omitempty"`
	Figure string        `json:"figure,omitempty"`
	Text   string        `json:"text"`
	Only   *heatmap.Link `json:"only,omitempty"` // if it has just one pair
}

type badPair struct {
	heatmap.Link
	State string `json:"state"`
	Share string `json:"share"`
	Worst string `json:"worst"`
}

func newPageView(ctx context.Context, fleet Fleet, asked url.Values) (*pageView, error) {
	window, err := windowOf(asked.Get("past"))
	if err != nil {
		return nil, err
	}
	snapshot, err := fleet.Gather(ctx, api.Query{Window: window})
	if err != nil {
		return nil, err
	}
	verdict := triage.Judge(snapshot)
	v := &pageView{From: snapshot.From, Diagnosis: verdict.Diagnosis, Refresh: refresh(snapshot).Seconds()}
	filter := api.Filter{Rail: asked.Get("rail"), Probe: asked.Get("probe"), Kind: probe.Kind(asked.Get("kind"))}
	survey := heatmap.New(snapshot, verdict, filter)
	v.Rails, v.Probes = survey.Rails, survey.Probes
	v.RulesOut = view.RulesOut(verdict.Diagnosis)
	v.Total = survey.Total.String()
	v.Figures = survey.Figures()
	v.Examples = survey.Examples

	span := func(axis string) heatmap.Span {
		return heatmap.Span{First: asked.Get(axis + "_first"), Last: asked.Get(axis + "_last")}
	}
	m := survey.Fold(span("rows"), span("columns"), maxParts)
	v.RowsOf, v.ColumnsOf = partOf(m.From), partOf(m.To)
	v.Rows, v.Columns = each(m.Rows, partOf), each(m.Columns, partOf)
	v.Cells = each(m.Cells, func(row []heatmap.Cell) []*cell { return each(row, cellOf) })
	v.BadPairs = len(m.Bad)
	v.Bad = each(m.Worst(maxPairs), func(p *heatmap.Pair) badPair {
		share := fmt.Sprintf("%d of %s", p.Bad(), format.Plural(p.Links, "link"))
		return badPair{*p.Link(p.Worst), p.State().String(), share, p.Worst.String()}
	})
	return v, nil
}

// pairView is a pair, with the states that the map gives its links.
type pairView struct {
	*api.Pair
	States []string `json:"states"` // by link
}

func newPairView(ctx context.Context, fleet Fleet, src, dst string) (*pairView, error) {
	pair, err := fleet.Pair(ctx, src, dst, api.Window{})
	if err != nil {
		return nil, err
	}
	snapshot, err := fleet.Gather(ctx, api.Query{})
	if err != nil {
		return nil, err
	}
	survey := heatmap.New(snapshot, triage.Judge(snapshot), api.Filter{})
	stateOf := func(l api.PairLink) string {
		link := heatmap.Link{Src: pair.Src, Dst: l.Dst, Rail: l.SrcRail, Probe: l.Probe, Path: l.Path}
		return survey.StateOf(link).String()
	}
	return &pairView{pair, each(pair.Links, stateOf)}, nil
}

// windowOf returns the window of that duration up to now, or the present for "".
func windowOf(past string) (api.Window, error) {
	if past == "" {
		return api.Window{}, nil
	}
	length, err := time.ParseDuration(past)
	if err != nil || length <= 0 {
		err := fmt.Errorf("bad question: past is %q, and not a duration", past)
		return api.Window{}, statusError{err, http.StatusBadRequest}
	}
	// Rounded, so that pages which are open at once share a cached answer.
	return api.Window{Since: time.Now().Add(-length).Truncate(pastRefresh)}, nil
}

func refresh(snapshot *api.Snapshot) time.Duration {
	least := minRefresh
	if !snapshot.Window.IsZero() {
		least = pastRefresh
	}
	return max(least, time.Duration(len(snapshot.Nodes))*time.Second/maxAskedPerSecond)
}

func partOf(p heatmap.Part) part {
	return part{p.First, p.Last, p.Label, p.Nodes, p.Notes(), p.Describe()}
}

func cellOf(c heatmap.Cell) *cell {
	if c.State == heatmap.NotProbed {
		return nil
	}
	shown := &cell{State: c.State.String(), Shade: c.Shade, Figure: c.Figure, Text: c.Describe()}
	if c.Pairs == 1 {
		shown.Only = c.Worst.Link(c.Worst.Worst)
	}
	return shown
}

// each converts every item. It never returns nil, which would be null in JSON.
func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
