package web

import (
	"context"
	"fmt"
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
	maxParts    = 64 // rows, and columns
	maxPairs    = 12
	maxSwitches = 8 // in each tier of a drawing
	// maxTargets is for how many findings the rows are looked up, since each takes a pass over the fleet.
	maxTargets = 100
)

// pageView is all that the page shows, apart from one pair. static/types.js mirrors it.
type pageView struct {
	From      string           `json:"from"`
	Refresh   float64          `json:"refresh_seconds"`
	Window    api.Window       `json:"window,omitzero"` // as it was asked for, in absolute times
	Unplaced  []string         `json:"unplaced,omitempty"`
	Names     []string         `json:"names"` // of all nodes, for the search
	Node      *nodeView        `json:"node,omitempty"`
	Diagnosis triage.Diagnosis `json:"diagnosis"`
	RulesOut  string           `json:"rules_out,omitempty"`
	Targets   []target         `json:"targets"` // by finding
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

// target is where a finding leads: a span of rows, and a link that shows it.
type target struct {
	First string        `json:"first,omitempty"`
	Last  string        `json:"last,omitempty"`
	Link  *heatmap.Link `json:"link,omitempty"`
	// Around is drawn for a cable or a switch.
	Around *triage.Surroundings `json:"around,omitempty"`
}

type part struct {
	First   string `json:"first"`
	Last    string `json:"last"`
	Label   string `json:"label"`
	Nodes   int    `json:"nodes"`
	Notes   string `json:"notes,omitempty"`
	Text    string `json:"text"`
	Current bool   `json:"current,omitempty"` // it contains the open node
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
	query, err := parseQuestion(asked, time.Now())
	if err != nil {
		return nil, err
	}
	snapshot, err := fleet.Gather(ctx, query)
	if err != nil {
		return nil, err
	}
	verdict := triage.Judge(snapshot)
	v := &pageView{From: snapshot.From, Diagnosis: verdict.Diagnosis, Refresh: refresh(snapshot).Seconds()}
	v.Window = query.Window
	v.Unplaced = snapshot.Unplaced
	v.Names = each(snapshot.Nodes, func(n api.Node) string { return n.Name })
	filter := api.Filter{Rail: asked.Get("rail"), Probe: asked.Get("probe"), Kind: probe.Kind(asked.Get("kind"))}
	survey := heatmap.New(snapshot, verdict, filter)
	v.Rails, v.Probes = survey.Rails, survey.Probes
	v.RulesOut = view.RulesOut(verdict.Diagnosis)
	v.Total = survey.Total.String()
	v.Figures = survey.Figures()
	v.Targets = targetsOf(verdict, survey)
	if node := asked.Get("node"); node != "" {
		v.Node = newNodeView(node, snapshot, verdict, survey)
	}
	v.addMap(survey, asked)
	return v, nil
}

func (v *pageView) addMap(survey *heatmap.Fleet, asked url.Values) {
	partOf := func(p heatmap.Part) part {
		current := v.Node != nil && survey.Contains(p, v.Node.Name)
		return part{p.First, p.Last, p.Label, p.Nodes, p.Notes(), p.Describe(), current}
	}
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
}

// targetsOf gives each finding its rows and a link. A finding on a node may rest on no link, as when
// its daemon was down. It gets a pair that leads to the node.
func targetsOf(verdict triage.Verdict, survey *heatmap.Fleet) []target {
	targets := make([]target, len(verdict.Findings))
	for i, finding := range verdict.Findings {
		targets[i].Link = survey.Examples[i]
		if i >= maxTargets {
			continue
		}
		targets[i].Around = verdict.Surroundings(finding.Place, maxSwitches)
		rows := survey.RowsOf(finding.Place, maxParts)
		targets[i].First, targets[i].Last = rows.First, rows.Last
		if targets[i].Link == nil {
			targets[i].Link = pairTo(finding.Node, survey)
		}
	}
	return targets
}

func pairTo(node string, survey *heatmap.Fleet) *heatmap.Link {
	for _, peer := range survey.Peers(node) {
		if peer.In.Pairs > 0 {
			return &heatmap.Link{Src: peer.Name, Dst: node}
		}
	}
	return nil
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
