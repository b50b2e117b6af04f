package view

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Past is what one node remembers of a window.
type Past struct {
	node     string
	window   api.Window
	kinds    map[string]probe.Kind
	gap      string // why episodes may be missing
	Episodes []api.Episode
}

// PastOf takes from a gathered fleet the episodes of the links and peers that
// own has, and those of its host. They are worst first, and then oldest first.
func PastOf(own api.Status, gathered *api.Snapshot) (Past, error) {
	i := slices.IndexFunc(gathered.Nodes, func(n api.Node) bool { return n.Name == own.Node && n.Report != nil })
	if i < 0 {
		return Past{}, fmt.Errorf("%s gave no report of its past; try again", own.Node)
	}
	told := gathered.Nodes[i].Report
	past := Past{node: own.Node, window: gathered.Window, kinds: map[string]probe.Kind{}, Episodes: []api.Episode{}}
	switch {
	case told.Cut:
		past.gap = "there are too many episodes for one report; narrow --since and --until"
	case told.Started.After(past.window.Since):
		past.gap = "the daemon started at " + told.Started.Local().Format(time.DateTime) + ", and knows nothing earlier"
	case gathered.Time.Sub(past.window.Since) > api.Kept+time.Minute:
		past.gap = "the daemon remembers only a day"
	}

	chosen := map[api.Subject]bool{{}: true}
	for _, peer := range own.Peers {
		chosen[api.Subject{Peer: peer.Name}] = true
	}
	for _, link := range own.Links {
		chosen[api.Subject{Peer: link.Dst, Rail: link.SrcRail, PeerRail: link.DstRail, Probe: link.Probe, Path: link.Path}] = true
		past.kinds[link.Probe] = link.Kind
	}
	for _, e := range told.Episodes {
		awaitsFirstRun := e.State == api.Unclear && e.Reason == ""
		if chosen[e.Subject] && !awaitsFirstRun && e.Overlaps(past.window.Since, past.window.Until) {
			past.Episodes = append(past.Episodes, e)
		}
	}
	slices.SortStableFunc(past.Episodes, func(a, b api.Episode) int {
		return cmp.Or(cmp.Compare(slices.Index(mildestFirst, b.State), slices.Index(mildestFirst, a.State)), a.Began.Compare(b.Began))
	})
	return past, nil
}

var mildestFirst = []api.State{api.Unclear, api.Apart, api.Late, api.Slow, api.Lossy, api.Absent, api.Down}

// Health is as for the present: stalls and slowness are left to triage.
func (p Past) Health() api.Verdict {
	switch {
	case slices.ContainsFunc(p.Episodes, isFailure):
		return api.Unhealthy
	case p.gap != "" || len(p.kinds) == 0:
		return api.Unknown
	default:
		return api.Healthy
	}
}

func isFailure(e api.Episode) bool {
	return e.State == api.Down || e.State == api.Absent && e.Reason != probe.PeerStopped
}

// Past writes a node's episodes.
func (l Layout) Past(w io.Writer, p Past) error {
	verdict := map[api.Verdict]string{api.Healthy: "nothing failed", api.Unhealthy: "NOT HEALTHY", api.Unknown: "not all is known"}[p.Health()]
	heading := fmt.Sprintf("%s %s: %s, %s", p.node, Period(p.window), verdict, format.Plural(len(p.Episodes), "episode"))
	var notes []string
	if p.gap != "" {
		notes = append(notes, p.gap)
	}
	shown := p.Episodes
	if l.Fold && len(shown) > foldAbove {
		shown = shown[:foldAbove]
		notes = append(notes, fmt.Sprintf("These are the worst %d; --all shows every one, and `rdmaprobed diagnose` their causes.", foldAbove))
	}
	cells, inks := [][]string{{"BEGAN", "LASTED", "FROM", "TO", "PROBE", "STATE", "DETAIL"}}, []Ink{Plain}
	for _, e := range shown {
		ink := Plain
		if isFailure(e) {
			ink = Grave
		}
		cells, inks = append(cells, p.cells(e)), append(inks, ink)
	}
	return WriteParagraphs(w, []string{l.Paint(verdictInks[p.Health()], heading)}, l.Table(cells, inks), l.PaintAll(Plain, notes))
}

func (p Past) cells(e api.Episode) []string {
	lasted, to, name, detail := "goes on", e.Peer, e.Probe, string(e.Reason)
	if !e.Open() {
		lasted = format.Age(e.Ended.Sub(e.Began))
	}
	if e.PeerRail != "" {
		to += "/" + e.PeerRail
	}
	if e.Path > 0 {
		name += fmt.Sprint("/", e.Path)
	}
	switch {
	case e.State == api.Lossy:
		detail = format.Plural(e.Count, "stall")
	case e.Level > 0 && detail == "":
		if detail = Level(p.kinds[e.Probe], float64(e.Level)); e.Usual > 0 {
			detail += ", usually " + Level(p.kinds[e.Probe], float64(e.Usual))
		}
	}
	return []string{e.Began.Local().Format("Jan 02 15:04:05"), lasted, cmp.Or(e.Rail, "-"), cmp.Or(to, "-"), cmp.Or(name, "-"), string(e.State), detail}
}
