package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/fleet"
	"github.com/rdmaprobed/rdmaprobed/internal/probe"
	"github.com/rdmaprobed/rdmaprobed/internal/status"
)

// Past is what one node remembers of a window.
type Past struct {
	node     string
	window   fleet.Window
	kinds    map[string]probe.Kind
	gap      string // why episodes may be missing
	Episodes []fleet.Episode
}

// PastOf takes from a gathered fleet the episodes of the links and peers that
// own has, and those of its host. They are worst first, and then oldest first.
func PastOf(own status.Snapshot, gathered *fleet.Snapshot) (Past, error) {
	i := slices.IndexFunc(gathered.Nodes, func(n fleet.Node) bool { return n.Name == own.Node && n.Report != nil })
	if i < 0 {
		return Past{}, fmt.Errorf("%s gave no report of its past; try again", own.Node)
	}
	told := gathered.Nodes[i].Report
	past := Past{node: own.Node, window: gathered.Window, kinds: map[string]probe.Kind{}, Episodes: []fleet.Episode{}}
	switch {
	case told.Cut:
		past.gap = "there are too many episodes for one report; narrow --since and --until"
	case told.Started.After(past.window.Since):
		past.gap = "the daemon started at " + told.Started.Local().Format(time.DateTime) + ", and knows nothing earlier"
	case gathered.Time.Sub(past.window.Since) > fleet.Kept+time.Minute:
		past.gap = "the daemon remembers only a day"
	}

	chosen := map[fleet.Subject]bool{{}: true}
	for _, peer := range own.Peers {
		chosen[fleet.Subject{Peer: peer.Name}] = true
	}
	for _, link := range own.Links {
		chosen[fleet.Subject{Peer: link.Dst, Rail: link.SrcRail, PeerRail: link.DstRail, Probe: link.Probe, Path: link.Path}] = true
		past.kinds[link.Probe] = link.Kind
	}
	for _, e := range told.Episodes {
		awaitsFirstRun := e.State == fleet.Unclear && e.Reason == ""
		if chosen[e.Subject] && !awaitsFirstRun && e.Overlaps(past.window.Since, past.window.Until) {
			past.Episodes = append(past.Episodes, e)
		}
	}
	slices.SortStableFunc(past.Episodes, func(a, b fleet.Episode) int {
		return cmp.Or(cmp.Compare(slices.Index(mildestFirst, b.State), slices.Index(mildestFirst, a.State)), a.Began.Compare(b.Began))
	})
	return past, nil
}

var mildestFirst = []fleet.State{fleet.Unclear, fleet.Apart, fleet.Late, fleet.Slow, fleet.Lossy, fleet.Absent, fleet.Down}

// Health is as for the present: stalls and slowness are left to triage.
func (p Past) Health() Verdict {
	switch {
	case slices.ContainsFunc(p.Episodes, isFailure):
		return Unhealthy
	case p.gap != "" || len(p.kinds) == 0:
		return Unknown
	default:
		return Healthy
	}
}

func isFailure(e fleet.Episode) bool {
	return e.State == fleet.Down || e.State == fleet.Absent && e.Reason != probe.PeerStopped
}

// Past writes a node's episodes.
func (l Layout) Past(w io.Writer, p Past) error {
	verdict := map[Verdict]string{Healthy: "nothing failed", Unhealthy: "NOT HEALTHY", Unknown: "not all is known"}[p.Health()]
	heading := fmt.Sprintf("%s %s: %s, %s", p.node, Period(p.window), verdict, Plural(len(p.Episodes), "episode"))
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

func (p Past) cells(e fleet.Episode) []string {
	lasted, to, name, detail := "goes on", e.Peer, e.Probe, string(e.Reason)
	if !e.Open() {
		lasted = Age(e.Ended.Sub(e.Began))
	}
	if e.PeerRail != "" {
		to += "/" + e.PeerRail
	}
	if e.Path > 0 {
		name += fmt.Sprint("/", e.Path)
	}
	switch {
	case e.State == fleet.Lossy:
		detail = Plural(e.Count, "stall")
	case e.Level > 0 && detail == "":
		if detail = Level(p.kinds[e.Probe], float64(e.Level)); e.Usual > 0 {
			detail += ", usually " + Level(p.kinds[e.Probe], float64(e.Usual))
		}
	}
	return []string{e.Began.Local().Format("Jan 02 15:04:05"), lasted, cmp.Or(e.Rail, "-"), cmp.Or(to, "-"), cmp.Or(name, "-"), string(e.State), detail}
}
