package triage

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
)

const (
	findingsShown = 20
	pairsShown    = 12
)

// Print lays the diagnosis out for a terminal, with times in a zone.
func (d *Diagnosis) Print(w io.Writer, zone *time.Location) error {
	var text strings.Builder
	line := func(indent, layout string, args ...any) {
		text.WriteString(indent + format.Clean(fmt.Sprintf(layout, args...)) + "\n")
	}
	for i, f := range d.Findings[:min(len(d.Findings), findingsShown)] {
		maintenance := ""
		if f.Maintenance {
			maintenance = " (in maintenance)"
		}
		line("", "%d. %s%s, %s", i+1, f.Summary, maintenance, d.span(f.Began, f.Ended, zone))
		for _, sentence := range f.Evidence {
			line("   - ", "%s", sentence)
		}
		line("   ", "next: %s", f.Next)
		line("", "")
	}
	if more := len(d.Findings) - findingsShown; more > 0 {
		line("", "And %d more; --json lists all.", more)
	}
	line("", "%s", d.conclusion(zone))
	for _, sentence := range d.focusLines() {
		line("", "%s", sentence)
	}
	for _, sentence := range d.Blind {
		line("", "Not seen: %s", sentence)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// clock leaves out the date of the diagnosis itself.
func (d *Diagnosis) clock(at time.Time, zone *time.Location) string {
	if at = at.In(zone); at.Format(time.DateOnly) == d.Time.In(zone).Format(time.DateOnly) {
		return at.Format(time.TimeOnly)
	}
	return at.Format(time.DateTime)
}

func (d *Diagnosis) span(began, ended time.Time, zone *time.Location) string {
	if ended.IsZero() {
		return fmt.Sprintf("since %s (%v)", d.clock(began, zone), max(0, d.Time.Sub(began)).Round(time.Second))
	}
	return fmt.Sprintf("from %s to %s (%v)", d.clock(began, zone), d.clock(ended, zone), max(time.Second, ended.Sub(began)).Round(time.Second))
}

func (d *Diagnosis) conclusion(zone *time.Location) string {
	outcome := plural(len(d.Findings), "finding")
	if len(d.Findings) == 0 && d.Conclusive {
		outcome = "No fault found"
	} else if len(d.Findings) == 0 {
		outcome = "Too little is known to rule out a fault"
	}
	when := "at " + d.Time.In(zone).Format(time.DateTime)
	if !d.Since.IsZero() {
		when = "from " + d.Since.In(zone).Format(time.DateTime) + " to " + d.clock(d.Until, zone)
	}
	return fmt.Sprintf("%s %s %s. %d of %s answered, for %s.", outcome, when, d.Time.In(zone).Format("MST"), d.Answered, plural(d.Asked, "node"), plural(d.Links, "link"))
}

func (d *Diagnosis) focusLines() (lines []string) {
	if d.Focus == nil {
		return nil
	}
	if count, probed := len(d.Focus.Nodes), d.Focus.Probed; count > 1 {
		var names []string
		for _, pair := range probed[:min(len(probed), pairsShown)] {
			names = append(names, pair[0]+" and "+pair[1])
		}
		if len(probed) > pairsShown {
			names = append(names, "and more, which --json lists")
		}
		sentence := fmt.Sprintf("Pairs among these %d nodes that are probed: %d of %d", count, len(probed), count*(count-1)/2)
		if len(names) > 0 {
			sentence += " (" + strings.Join(names, "; ") + ")"
		}
		lines = append(lines, sentence+".")
	}
	for i, u := range d.Focus.Unproven {
		if i == pairsShown {
			return append(lines, fmt.Sprintf("And %d more unproven; --json lists all.", len(d.Focus.Unproven)-i))
		}
		lines = append(lines, "Unproven: "+strings.Join(strings.Fields(u.Node+" "+u.Rail+" "+u.Kind), " ")+": "+u.Why)
	}
	return lines
}
