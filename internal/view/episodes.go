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
	report := gathered.Nodes[i].Report
	past := Past{node: own.Node, window: gathered.Window, kinds: map[string]probe.Kind{}, Episodes: []api.Episode{}}
	switch {
	case report.Cut:
		past.gap = "there are too many episodes for one report; narrow --since and --until"
	case report.Started.After(past.window.Since):
		started := report.Started.Local().Format(time.DateTime)
		past.gap = "the daemon started at " + started + ", and knows nothing earlier"
	case gathered.Time.Sub(past.window.Since) > api.Kept+time.Minute:
		past.gap = "the daemon remembers only a day"
	}

	chosen := map[api.Subject]bool{{}: true}
	for _, peer := range own.Peers {
		chosen[api.Subject{Peer: peer.Name}] = true
	}
	for _, link := range own.Links {
		chosen[api.Subject{
			Peer: link.Dst, Rail: link.SrcRail, PeerRail: link.DstRail, Probe: link.Probe, Path: link.Path,
		}] = true
		past.kinds[link.Probe] = link.Kind
	}
	for _, e := range report.Episodes {
		if chosen[e.Subject] && e.IsAbnormal() && e.Overlaps(past.window.Since, past.window.Until) {
			past.Episodes = append(past.Episodes, e)
		}
	}
	slices.SortStableFunc(past.Episodes, func(a, b api.Episode) int {
		bySeverity := cmp.Compare(slices.Index(mildestFirst, b.State), slices.Index(mildestFirst, a.State))
		return cmp.Or(bySeverity, a.Began.Compare(b.Began))
	})
	return past, nil
}

var mildestFirst = []api.State{
	api.Unclear, api.Busy, api.Apart, api.Late, api.Paused, api.Slow, api.Lossy, api.Starved, api.Absent, api.Down,
}

// Health counts only failures, as for the present. Stalls and slowness are left to triage.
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

var pastVerdictWords = map[api.Verdict]string{
	api.Healthy: "nothing failed", api.Unhealthy: "NOT HEALTHY", api.Unknown: "not all is known",
}

// Past writes a node's episodes.
func (l Layout) Past(w io.Writer, p Past) error {
	heading := l.Paint(verdictStyles[p.Health()], fmt.Sprintf("%s %s: %s, %s",
		p.node, Period(p.window), pastVerdictWords[p.Health()], format.Plural(len(p.Episodes), "episode")))
	var notes []string
	if p.gap != "" {
		notes = append(notes, p.gap)
	}
	shown := p.Episodes
	if l.Fold && len(shown) > foldAbove {
		shown = shown[:foldAbove]
		notes = append(notes, fmt.Sprintf(
			"These are the worst %d; --all shows every one, and `rdmaprobed diagnose` their causes.", foldAbove))
	}
	table := NewTable("BEGAN", "LASTED", "FROM", "TO", "PROBE", "STATE", "DETAIL")
	for _, e := range shown {
		style := Plain
		if isFailure(e) {
			style = Critical
		}
		table.Add(style, p.cells(e)...)
	}
	return WriteParagraphs(w, []string{heading}, table.Lines(l.Screen), l.PaintAll(Plain, notes))
}

func (p Past) cells(e api.Episode) []string {
	lasted := "goes on"
	if !e.Open() {
		lasted = format.Age(e.Ended.Sub(e.Began))
	}
	to := e.Peer
	if e.PeerRail != "" {
		to += "/" + e.PeerRail
	}
	name := e.Probe
	if e.Path > 0 {
		name += fmt.Sprint("/", e.Path)
	}
	detail := string(e.Reason)
	switch {
	case e.State == api.Lossy:
		detail = format.Plural(e.Count, "stall")
	case e.State == api.Starved:
		detail = e.Detail
	case e.State == api.Busy:
		detail = format.Percent(float64(e.Level)) + " of CPU time waited for or stolen"
	case e.Level > 0 && detail == "":
		detail = Level(p.kinds[e.Probe], float64(e.Level))
		if e.Usual > 0 {
			detail += ", usually " + Level(p.kinds[e.Probe], float64(e.Usual))
		}
	}
	began := e.Began.Local().Format("Jan 02 15:04:05")
	return []string{began, lasted, cmp.Or(e.Rail, "-"), cmp.Or(to, "-"), cmp.Or(name, "-"), string(e.State), detail}
}
