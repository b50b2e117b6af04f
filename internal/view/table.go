package view

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// row is a link, with where and when it was seen.
type row struct {
	*probe.LinkStatus
	node string
	now  time.Time
}

// linkTable lays out the links, worst first. Lines refer by number to notes,
// since one fault gives many links the same long detail.
func (l Layout) linkTable(snapshots []api.Status) (table, notes []string) {
	rows := l.rows(snapshots)
	lines := apart(rows)
	if l.Fold && len(rows) > foldAbove {
		lines = fold(rows)
	}
	showPaths := slices.ContainsFunc(rows, func(r row) bool { return r.Path > 0 })
	probeHeading := "PROBE"
	if showPaths {
		probeHeading = "PROBE/PATH"
	}
	cells, inks := [][]string{{"FROM", "TO", probeHeading, "STATE", "RESULT", "FAILED", "STALLS", "REASON"}}, []Ink{Plain}
	noteNumbers := make(map[string]int)
	for _, links := range lines {
		r := links.total()
		from, to, name := links.ends(showPaths)
		if len(snapshots) > 1 {
			from = r.node + "/" + from
		}
		state, reason := r.state(), r.reason()
		if reason != "" && r.Detail != "" {
			if noteNumbers[r.Detail] == 0 {
				noteNumbers[r.Detail] = len(notes) + 1
				notes = append(notes, fmt.Sprintf("[%d] %s", len(notes)+1, r.Detail))
			}
			reason += fmt.Sprintf(" [%d]", noteNumbers[r.Detail])
		}
		if len(links) > 1 {
			state = fmt.Sprint(len(links), " ", state)
		}
		cells = append(cells, []string{from, to, name, state, r.figure(), format.Count(r.Failures) + "/" + format.Count(r.Attempts), r.stalls(), reason})
		inks = append(inks, stateInks[r.State])
	}
	if len(lines) < len(rows) {
		notes = append(notes, foldNotes(lines, len(rows))...)
	}
	return l.Table(cells, inks), notes
}

var stateInks = map[probe.State]Ink{probe.Down: Grave, probe.Skipped: Warning, probe.Pending: Faint}

func (l Layout) rows(snapshots []api.Status) (rows []row) {
	for _, snapshot := range snapshots {
		if l.OnlyAbnormal {
			snapshot.Links = api.Abnormal(snapshot.Links)
		}
		for i := range snapshot.Links {
			rows = append(rows, row{LinkStatus: &snapshot.Links[i], node: snapshot.Node, now: snapshot.Time})
		}
	}
	slices.SortStableFunc(rows, worstFirst)
	return rows
}

func (l line) ends(showPaths bool) (from, to, name string) {
	from = l.name("rail", func(r row) string { return r.SrcRail })
	to = l.name("peer", func(r row) string { return r.Dst })
	name = l.name("probe", func(r row) string { return r.Probe })
	if rail := l.name("rail", func(r row) string { return r.DstRail }); rail == l[0].DstRail {
		to += "/" + rail
	}
	if path := l.name("path", func(r row) string { return strconv.Itoa(r.Path) }); showPaths && path == strconv.Itoa(l[0].Path) {
		name += "/" + path
	}
	return from, to, name
}

func worstFirst(a, b row) int {
	return cmp.Or(
		cmp.Compare(a.rank(), b.rank()),
		cmp.Compare(b.pastLoss(), a.pastLoss()),
		cmp.Compare(a.node, b.node),
		cmp.Compare(a.Dst, b.Dst),
		cmp.Compare(a.SrcRail, b.SrcRail),
		cmp.Compare(a.DstRail, b.DstRail),
	)
}

func (r row) rank() int {
	switch {
	case r.State == probe.Down:
		return 0
	case r.pastLoss() > 0:
		return 1
	case r.State == probe.Skipped:
		return 2
	case r.State != probe.Up:
		return 3
	default:
		return 4
	}
}

// pastLoss is the share of attempts that failed or stalled on a link that is
// up now. Other links are left in order of name, which shows a fault's pattern.
func (r row) pastLoss() float64 {
	if r.State != probe.Up || r.Attempts == 0 {
		return 0
	}
	return float64(r.Failures+r.Stalls) / float64(r.Attempts)
}

func (r row) state() string {
	if r.State == probe.Down {
		return "DOWN"
	}
	return string(r.State)
}

// level is 0 unless the link is up: an old one would mislead.
func (r row) level() float64 {
	switch {
	case r.State != probe.Up:
		return 0
	case r.Kind == probe.Bandwidth:
		return r.LastBytesPerSecond
	case r.Kind == probe.CM:
		return r.LastSetup
	default:
		return r.RecentLatency
	}
}

func (r row) figure() string {
	if r.level() == 0 {
		return "-"
	}
	return Level(r.Kind, r.level())
}

func (r row) stalls() string {
	if r.Kind != probe.Latency {
		return "-"
	}
	return format.Count(r.Stalls)
}

func (r row) reason() string {
	if r.Reason == "" || r.Since.IsZero() {
		return string(r.Reason)
	}
	return string(r.Reason) + " for " + format.Age(r.now.Sub(r.Since))
}

// Table returns painted lines, or none if there is only the heading. It cleans
// the cells first, so that none can break out of its column.
func (s Screen) Table(cells [][]string, inks []Ink) []string {
	if len(cells) < 2 {
		return nil
	}
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, line := range cells {
		for i := range line {
			line[i] = format.Clean(line[i])
		}
		fmt.Fprintln(columns, strings.Join(line, "\t"))
	}
	_ = columns.Flush() // a strings.Builder does not fail

	var lines []string
	for line := range strings.Lines(text.String()) {
		lines = append(lines, s.Paint(inks[len(lines)], strings.TrimRight(line, " \n")))
	}
	return lines
}
