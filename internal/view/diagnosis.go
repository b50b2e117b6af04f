package view

import (
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

const (
	findingsShown = 20
	pairsShown    = 12
)

// WriteDiagnosis writes the findings and the conclusion, with times in a zone.
func WriteDiagnosis(w io.Writer, d triage.Diagnosis, zone *time.Location) error {
	now := d.Time.In(zone)
	var lines []string
	for i, f := range d.Findings[:min(len(d.Findings), findingsShown)] {
		if f.Maintenance {
			f.Summary += " (in maintenance)"
		}
		lines = append(lines, fmt.Sprintf("%d. %s, %s", i+1, f.Summary, describeSpan(f.Began, f.Ended, now)))
		for _, sentence := range f.Evidence {
			lines = append(lines, "   - "+sentence)
		}
		lines = append(lines, "   next: "+f.Next, "")
	}
	if more := len(d.Findings) - findingsShown; more > 0 {
		lines = append(lines, fmt.Sprintf("And %d more; --json lists all.", more))
	}
	lines = append(lines, conclusion(d, now))
	if sentence := RulesOut(d); sentence != "" {
		lines = append(lines, sentence)
	}
	if d.Focus != nil {
		lines = append(lines, focusLines(d.Focus)...)
	}
	for _, sentence := range d.Blind {
		lines = append(lines, "Not seen: "+sentence)
	}
	return WriteParagraphs(w, Screen{}.PaintAll(Plain, lines))
}

// WriteConclusion writes what a diagnosis comes to, after a blank line and without its findings.
func WriteConclusion(w io.Writer, d triage.Diagnosis) error {
	sentence := conclusion(d, d.Time.Local())
	if len(d.Findings) > 0 || !d.Conclusive {
		sentence += " `rdmaprobed diagnose` says more."
	}
	_, err := fmt.Fprint(w, "\n", sentence, "\n")
	return err
}

// RulesOut says how small a fault an all-clear excludes. It is empty for any other diagnosis.
func RulesOut(d triage.Diagnosis) string {
	s := d.RulesOut
	if s == nil || len(d.Findings) > 0 || !d.Conclusive {
		return ""
	}
	var faults []string
	if s.Loss > 0 {
		watched := time.Duration(s.Seconds * float64(time.Second))
		faults = append(faults, fmt.Sprintf("%s loss over the last %s", format.Percent(s.Loss), format.Age(watched)))
	}
	if s.Bandwidth > 0 {
		faults = append(faults, fmt.Sprintf("%.0f%% less bandwidth", math.Ceil(100*(1-s.Bandwidth))))
	}
	if s.Latency > 0 {
		faults = append(faults, fmt.Sprintf("%.1f times its usual latency", s.Latency))
	}
	sentence := "It is too early to rule out loss or slowness"
	if len(faults) > 0 {
		sentence = "That rules out a port with " + strings.Join(faults, ", or ")
	}
	if len(s.DSCPs) > 0 {
		sentence += ", for DSCP " + strings.ReplaceAll(strings.Trim(fmt.Sprint(s.DSCPs), "[]"), " ", " and ")
	}
	if d.Focus == nil && s.PairsProbed < s.Pairs {
		sentence += fmt.Sprintf(". Of the %s pairs of nodes, %s are probed",
			format.Number(s.Pairs), format.Number(s.PairsProbed))
	}
	return sentence + "."
}

func describeSpan(began, ended, now time.Time) string {
	if ended.IsZero() {
		return fmt.Sprintf("since %s (%v)", shortTime(began, now), max(0, now.Sub(began)).Round(time.Second))
	}
	lasted := max(time.Second, ended.Sub(began)).Round(time.Second)
	return fmt.Sprintf("from %s to %s (%v)", shortTime(began, now), shortTime(ended, began.In(now.Location())), lasted)
}

func conclusion(d triage.Diagnosis, now time.Time) string {
	var outcome string
	switch {
	case len(d.Findings) > 0:
		outcome = plural(len(d.Findings), "finding")
	case d.Conclusive:
		outcome = "No fault found"
	case d.Focus != nil && len(d.Focus.Unproven) > 0:
		outcome = "Not shown to be healthy"
	default:
		outcome = "Too little is known to rule out a fault"
	}
	when := "at " + now.Format(time.DateTime)
	if !d.Since.IsZero() {
		since := d.Since.In(now.Location())
		when = "from " + since.Format(time.DateTime) + " to " + shortTime(d.Until, since)
	}
	return fmt.Sprintf("%s %s %s. %d of %s answered, for %s.",
		outcome, when, now.Format("MST"), d.Answered, plural(d.Asked, "node"), plural(d.Links, "link"))
}

// plural is format.Plural without commas in the count.
func plural(count int, noun string) string {
	return strings.ReplaceAll(format.Plural(count, noun), ",", "")
}

func focusLines(focus *triage.Focus) (lines []string) {
	for _, p := range focus.Placed[:min(len(focus.Placed), pairsShown)] {
		lines = append(lines, p.Given+" is "+p.Place()+".")
	}
	if more := len(focus.Placed) - pairsShown; more > 0 {
		lines = append(lines, fmt.Sprintf("And %d more names; --json lists all.", more))
	}
	if count := len(focus.Nodes); count > 1 {
		var names []string
		for _, pair := range focus.Probed[:min(len(focus.Probed), pairsShown)] {
			names = append(names, pair[0]+" and "+pair[1])
		}
		if len(focus.Probed) > pairsShown {
			names = append(names, "and more, which --json lists")
		}
		sentence := fmt.Sprintf("Pairs among these %d nodes that are probed: %d of %d",
			count, len(focus.Probed), count*(count-1)/2)
		if len(names) > 0 {
			sentence += " (" + strings.Join(names, "; ") + ")"
		}
		lines = append(lines, sentence+".")
	}
	for i, u := range focus.Unproven {
		if i == pairsShown {
			return append(lines, fmt.Sprintf("And %d more unproven; --json lists all.", len(focus.Unproven)-i))
		}
		lines = append(lines, "Unproven: "+strings.Join(strings.Fields(u.Node+" "+u.Rail+" "+u.Kind), " ")+": "+u.Why)
	}
	return lines
}
