package view

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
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
	unknown  []string // why episodes may be missing
	thinned  bool
	Gaps     []api.Window
	Episodes []api.Episode
}

// PastOf takes from a gathered fleet the episodes of a node's host, and of the peers and links
// that it has or had, as far as they are among nodes and pass a filter. They are worst first,
// and then oldest first.
func PastOf(own api.Status, nodes []string, filter api.Filter, gathered *api.Snapshot) (Past, error) {
	i := slices.IndexFunc(gathered.Nodes, func(n api.Node) bool { return n.Name == own.Node && n.Report != nil })
	if i < 0 {
		return Past{}, fmt.Errorf("%s gave no report of its past; try again", own.Node)
	}
	report := gathered.Nodes[i].Report
	past := Past{node: own.Node, window: gathered.Window, kinds: map[string]probe.Kind{}, Episodes: []api.Episode{}}
	past.Gaps, past.thinned = report.Gaps(past.window), report.Thinned
	past.unknown = describeUnknown(report, past.Gaps)
	own, err := filter.Apply(api.Only(withLinksOf(report, own), nodes))
	if err != nil {
		return Past{}, err
	}

	chosen, rails := map[api.Subject]bool{{}: true}, map[string]bool{}
	for _, peer := range own.Peers {
		chosen[api.Subject{Peer: peer.Name}] = true
	}
	for _, link := range own.Links {
		chosen[api.Subject{Peer: link.Dst, Rail: link.SrcRail, Probe: link.Probe, Path: link.Path}] = true
		past.kinds[link.Probe], rails[link.SrcRail] = link.Kind, true
	}
	if len(past.unknown) == 0 && !wasProbedThroughout(report, chosen, past.window) {
		past.unknown = []string{"none of these links was probed for a part of that time"}
	}
	for _, e := range report.Episodes {
		isChosen := chosen[nearEnd(e.Subject)] || e.State == api.Counted && rails[e.Rail]
		if isChosen && e.IsAbnormal() && e.Overlaps(past.window.Since, past.window.Until) {
			past.Episodes = append(past.Episodes, e)
		}
	}
	slices.SortStableFunc(past.Episodes, func(a, b api.Episode) int {
		bySeverity := cmp.Compare(slices.Index(mildestFirst, b.State), slices.Index(mildestFirst, a.State))
		return cmp.Or(bySeverity, a.Began.Compare(b.Began))
	})
	return past, nil
}

// nearEnd leaves out a link's far rail, which its peer may have renamed.
func nearEnd(link api.Subject) api.Subject {
	link.PeerRail = ""
	return link
}

// wasProbedThroughout reports whether at each time of a window one of the chosen links was measured.
func wasProbedThroughout(report *api.Report, chosen map[api.Subject]bool, window api.Window) bool {
	unclear := map[api.Subject]int{} // how many episodes each link is in
	for link := range report.Links() {
		if chosen[nearEnd(link)] {
			unclear[link] = 0
		}
	}
	type change struct {
		at   time.Time
		link api.Subject
		by   int
	}
	var changes []change
	for _, e := range report.Episodes {
		if _, listed := unclear[e.Subject]; listed && e.State == api.Unclear && e.Overlaps(window.Since, window.Until) {
			changes = append(changes, change{e.Began, e.Subject, 1}, change{cmp.Or(e.Ended, window.Until), e.Subject, -1})
		}
	}
	slices.SortStableFunc(changes, func(a, b change) int { return a.at.Compare(b.at) })
	measured := len(unclear)
	for i, c := range changes {
		measured += min(unclear[c.link], 1)
		unclear[c.link] += c.by
		measured -= min(unclear[c.link], 1)
		if measured == 0 && changes[i+1].at.Sub(c.at) > api.LeastGap {
			return false
		}
	}
	return len(unclear) > 0
}

// withLinksOf adds the rails, peers and links of a past report to a status.
func withLinksOf(report *api.Report, status api.Status) api.Status {
	status.Rails, status.Peers = slices.Clone(status.Rails), slices.Clone(status.Peers)
	status.Links = slices.Clone(status.Links)
	for _, b := range report.Bundles {
		status.Rails = append(status.Rails, api.RailStatus{Name: b.Rail, Probes: []api.ProbeStatus{{Name: b.Probe}}})
	}
	for _, peer := range report.Peers {
		status.Peers = append(status.Peers, api.PeerStatus{Name: peer.Name})
	}
	for link, b := range report.Links() {
		id := probe.LinkID{SrcRail: link.Rail, Dst: link.Peer, Probe: link.Probe, Kind: b.Kind, Path: link.Path}
		status.Links = append(status.Links, probe.LinkStatus{LinkID: id})
	}
	return status
}

const gapsShown = 5

func describeUnknown(report *api.Report, gaps []api.Window) (sentences []string) {
	if report.Cut {
		return []string{"there are too many episodes for one report; narrow --since and --until"}
	}
	if report.Unread != "" && len(gaps) > 0 {
		sentences = append(sentences, "the history could not be read: "+report.Unread)
	}
	for i, gap := range gaps {
		if i == gapsShown {
			return append(sentences, fmt.Sprintf("and %d more gaps, which --json lists", len(gaps)-i))
		}
		sentences = append(sentences, "there is no record "+Period(gap))
	}
	return sentences
}

var mildestFirst = []api.State{
	api.Unclear, api.Busy, api.Counted, api.Apart, api.Late, api.Paused, api.Slow, api.Lossy, api.Starved, api.Absent, api.Down,
}

// Health counts only failures, as for the present. Stalls and slowness are left to triage.
func (p Past) Health() api.Verdict {
	switch {
	case slices.ContainsFunc(p.Episodes, isFailure):
		return api.Unhealthy
	case len(p.unknown) > 0:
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
	notes := slices.Clone(p.unknown)
	if p.thinned {
		notes = append(notes, "single stalls were left out; narrow --since and --until")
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
	if e.Unfinished {
		lasted += " or more"
	}
	to := e.Peer
	if e.PeerRail != "" {
		to += "/" + e.PeerRail
	}
	if e.Subject == (api.Subject{}) {
		to = "(this host)"
	}
	name := e.Probe
	if e.Path > 0 {
		name += fmt.Sprint("/", e.Path)
	}
	detail := string(e.Reason)
	switch {
	case e.State == api.Lossy:
		detail = format.Plural(e.Count, "stall")
	case e.State == api.Counted:
		for _, name := range slices.Sorted(maps.Keys(e.Risen)) {
			detail = strings.TrimSpace(fmt.Sprintf("%s %s +%d", detail, name, e.Risen[name]))
		}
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
