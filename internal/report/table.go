package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/status"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// row is a link, with where and when it was seen.
type row struct {
	*status.Link
	node string
	now  time.Time
}

// linkTable lays out every link, worst first. Rows refer by number to notes,
// since one fault gives many links the same long detail.
func linkTable(snapshots []status.Snapshot) (table, notes []string) {
	var rows []row
	for _, snapshot := range snapshots {
		for i := range snapshot.Links {
			rows = append(rows, row{Link: &snapshot.Links[i], node: snapshot.Node, now: snapshot.Time})
		}
	}
	if len(rows) == 0 {
		return nil, nil
	}
	slices.SortStableFunc(rows, worstFirst)

	showPaths := slices.ContainsFunc(rows, func(r row) bool { return r.Path > 0 })
	probeHeading := "PROBE"
	if showPaths {
		probeHeading = "PROBE/PATH"
	}
	cells := [][]string{{"FROM", "TO", probeHeading, "STATE", "RESULT", "FAILED", "STALLS", "REASON"}}
	noteNumbers := make(map[string]int)
	for _, r := range rows {
		from, name, reason := r.SrcRail, r.Probe, r.reason()
		if len(snapshots) > 1 {
			from = r.node + "/" + from
		}
		if showPaths {
			name += fmt.Sprint("/", r.Path)
		}
		if reason != "" && r.Detail != "" {
			if noteNumbers[r.Detail] == 0 {
				noteNumbers[r.Detail] = len(notes) + 1
				notes = append(notes, fmt.Sprintf("[%d] %s", len(notes)+1, r.Detail))
			}
			reason += fmt.Sprintf(" [%d]", noteNumbers[r.Detail])
		}
		cells = append(cells, []string{
			from, r.Dst + "/" + r.DstRail, name, r.state(), r.figure(),
			count(r.Failures) + "/" + count(r.Attempts), r.stalls(), reason,
		})
	}
	return align(cells), notes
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
	case r.State == status.Down:
		return 0
	case r.pastLoss() > 0:
		return 1
	case r.State == status.Skipped:
		return 2
	case r.State != status.Up:
		return 3
	default:
		return 4
	}
}

// pastLoss is the share of attempts that failed or stalled on a link that is
// up now. Other links are left in order of name, which shows a fault's pattern.
func (r row) pastLoss() float64 {
	if r.State != status.Up || r.Attempts == 0 {
		return 0
	}
	return float64(r.Failures+r.Stalls) / float64(r.Attempts)
}

func (r row) state() string {
	if r.State == status.Down {
		return "DOWN"
	}
	return string(r.State)
}

// figure is shown only while the link is up: an old one would mislead.
func (r row) figure() string {
	seconds := func(s float64) string { return Duration(time.Duration(math.Round(s * 1e9))) }
	switch {
	case r.State != status.Up:
		return "-"
	case r.Kind == probe.Latency && r.RecentLatency > 0:
		return seconds(r.RecentLatency)
	case r.Kind == probe.Bandwidth && r.LastBytesPerSecond > 0:
		return Rate(r.LastBytesPerSecond)
	case r.Kind == probe.CM && r.LastSetup > 0:
		return seconds(r.LastSetup)
	default:
		return "-"
	}
}

func (r row) stalls() string {
	if r.Kind != probe.Latency {
		return "-"
	}
	return count(r.Stalls)
}

func (r row) reason() string {
	if r.Reason == "" || r.Since.IsZero() {
		return string(r.Reason)
	}
	return string(r.Reason) + " for " + age(r.now.Sub(r.Since))
}

// align returns the lines of a table. It cleans the cells first, so that none
// can break out of its column.
func align(cells [][]string) []string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, line := range cells {
		for i := range line {
			line[i] = Clean(line[i])
		}
		fmt.Fprintln(columns, strings.Join(line, "\t"))
	}
	_ = columns.Flush() // a strings.Builder does not fail

	var lines []string
	for line := range strings.Lines(text.String()) {
		lines = append(lines, strings.TrimRight(line, " \n"))
	}
	return lines
}
