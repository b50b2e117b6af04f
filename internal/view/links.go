package view

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// nodeLink is a link, with where and when it was seen.
type nodeLink struct {
	*probe.LinkStatus
	node string
	now  time.Time
}

var stateStyles = map[probe.State]Style{probe.Down: Critical, probe.Skipped: Warning, probe.Pending: Faint}

// linkTable lays out the links, worst first. Rows refer by number to notes,
// since one fault gives many links the same long detail.
func (l Layout) linkTable(nodes []api.Status) (lines, notes []string) {
	links := l.sortedLinks(nodes)
	rows := oneRowEach(links)
	if l.Fold && len(links) > foldAbove {
		rows = fold(links)
	}
	showPaths := slices.ContainsFunc(links, func(link nodeLink) bool { return link.Path > 0 })
	probeHeading := "PROBE"
	if showPaths {
		probeHeading = "PROBE/PATH"
	}
	table := NewTable("FROM", "TO", probeHeading, "STATE", "RESULT", "FAILED", "STALLS", "REASON")
	noteNumbers := map[string]int{}
	for _, row := range rows {
		total := row.total()
		from, to, name := row.names(showPaths)
		if len(nodes) > 1 {
			from = total.node + "/" + from
		}
		state := total.state()
		if len(row) > 1 {
			state = fmt.Sprint(len(row), " ", state)
		}
		reason := total.reason()
		if reason != "" && total.Detail != "" {
			if noteNumbers[total.Detail] == 0 {
				noteNumbers[total.Detail] = len(notes) + 1
				notes = append(notes, fmt.Sprintf("[%d] %s", len(notes)+1, total.Detail))
			}
			reason += fmt.Sprintf(" [%d]", noteNumbers[total.Detail])
		}
		failed := format.Count(total.Failures) + "/" + format.Count(total.Attempts)
		table.Add(stateStyles[total.State], from, to, name, state, total.figure(), failed, total.stalls(), reason)
	}
	if len(rows) < len(links) {
		notes = append(notes, foldNotes(rows, len(links))...)
	}
	return table.Lines(l.Screen), notes
}

func (l Layout) sortedLinks(nodes []api.Status) (links []nodeLink) {
	for _, node := range nodes {
		if l.OnlyAbnormal {
			node.Links = api.Abnormal(node.Links)
		}
		for i := range node.Links {
			links = append(links, nodeLink{LinkStatus: &node.Links[i], node: node.Node, now: node.Time})
		}
	}
	slices.SortStableFunc(links, worstFirst)
	return links
}

func worstFirst(a, b nodeLink) int {
	return cmp.Or(
		cmp.Compare(a.rank(), b.rank()),
		cmp.Compare(b.pastLoss(), a.pastLoss()),
		cmp.Compare(a.node, b.node),
		cmp.Compare(a.Dst, b.Dst),
		cmp.Compare(a.SrcRail, b.SrcRail),
		cmp.Compare(a.DstRail, b.DstRail),
	)
}

func (l nodeLink) rank() int {
	switch {
	case l.State == probe.Down:
		return 0
	case l.pastLoss() > 0:
		return 1
	case l.State == probe.Skipped:
		return 2
	case l.State != probe.Up:
		return 3
	default:
		return 4
	}
}

// pastLoss is the share of attempts that failed or stalled on a link that is
// up now. Other links are left in order of name, which shows a fault's pattern.
func (l nodeLink) pastLoss() float64 {
	if l.State != probe.Up || l.Attempts == 0 {
		return 0
	}
	return float64(l.Failures+l.Stalls) / float64(l.Attempts)
}

func (l nodeLink) state() string {
	if l.State == probe.Down {
		return "DOWN"
	}
	return string(l.State)
}

// level is 0 unless the link is up: an old one would mislead.
func (l nodeLink) level() float64 {
	switch {
	case l.State != probe.Up:
		return 0
	case l.Kind == probe.Bandwidth:
		return l.LastBytesPerSecond
	case l.Kind == probe.CM:
		return l.LastSetup
	default:
		return l.RecentLatency
	}
}

func (l nodeLink) figure() string {
	if l.level() == 0 {
		return "-"
	}
	return Level(l.Kind, l.level())
}

func (l nodeLink) stalls() string {
	if l.Kind != probe.Latency {
		return "-"
	}
	return format.Count(l.Stalls)
}

func (l nodeLink) reason() string {
	if l.Reason == "" || l.Since.IsZero() {
		return string(l.Reason)
	}
	return string(l.Reason) + " for " + format.Age(l.now.Sub(l.Since))
}
