package plan

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/internal/text/units"
)

// Text lays the cost out for a terminal, without its excesses.
func (c Cost) Text() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "  peers\tprobes %d, is probed by %d\n", c.Targets, c.Probers)
	fmt.Fprintf(table, "  locked memory\tat most %s\n", format.Size(c.LockedBytes))
	fmt.Fprintf(table, "  series\t%d, in %s scope\n", c.Series, c.Scope)
	for _, alike := range c.railsAlike() {
		fmt.Fprintf(table, "On %s:\n%s", alike.title(), alike.rows)
	}
	_ = table.Flush() // a strings.Builder never fails
	return text.String()
}

// alikeRails are rails that cost the same.
type alikeRails struct {
	names []string
	rows  string
}

func (c Cost) railsAlike() []alikeRails {
	var all []alikeRails
	for _, rail := range c.Rails {
		rows := rail.rows()
		i := slices.IndexFunc(all, func(a alikeRails) bool { return a.rows == rows })
		if i < 0 {
			i, all = len(all), append(all, alikeRails{rows: rows})
		}
		all[i].names = append(all[i].names, rail.Rail.Name)
	}
	return all
}

func (a alikeRails) title() string {
	if len(a.names) == 1 {
		return a.names[0]
	}
	return "each of " + strings.Join(a.names, ", ")
}

func (r RailCost) rows() string {
	var rows strings.Builder
	fmt.Fprintf(&rows, "  queue pairs\t%d: %d to probe, %d to answer, %d while cm probes run\n",
		r.QueuePairs(), r.OwnQueuePairs, r.ServedQueuePairs, r.SetupQueuePairs)
	fmt.Fprintf(&rows, "  payload\t%s/s to probe, %s/s to answer, on a rail of %s\n",
		format.Size(int64(r.OwnBytesPerSecond)), format.Size(int64(r.ServedBytesPerSecond)), format.Rate(r.Rail.BytesPerSecond()))
	for _, p := range r.Probes {
		fmt.Fprintf(&rows, "  probe %s\t%s\n", p.Probe, p.text())
	}
	return rows.String()
}

func (p Pace) text() string {
	switch {
	case p.HeldBy == "":
		return "every " + units.FormatDuration(p.Interval)
	case p.Interval == 0:
		return "never, because of " + p.HeldBy
	}
	interval := p.Interval
	if interval > time.Minute {
		interval = interval.Round(time.Second)
	}
	return fmt.Sprintf("every %s, not %s, because of %s", units.FormatDuration(interval), units.FormatDuration(p.Configured), p.HeldBy)
}
