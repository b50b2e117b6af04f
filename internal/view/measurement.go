package view

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// WriteMeasurements writes measurements of one kind and operation for people to read.
func WriteMeasurements(w io.Writer, peer string, measurements []api.Measurement) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%s\n\n", title(peer, measurements[0].Spec))
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(cells ...string) { _, _ = io.WriteString(table, strings.Join(cells, "\t")+"\n") } // a Builder never fails
	switch measurements[0].Spec.Kind {
	case probe.Latency:
		latencyRows(row, measurements)
	case probe.Bandwidth:
		bandwidthRows(row, measurements)
	case probe.CM:
		setupRows(row, measurements)
	}
	_ = table.Flush()
	if notes := notes(measurements); len(notes) > 0 {
		fmt.Fprintf(&text, "\n%s\n", strings.Join(notes, "\n"))
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func title(peer string, spec probe.Spec) string {
	switch {
	case spec.Kind == probe.Latency:
		return fmt.Sprintf("%s latency to %s, full round trip", spec.Op, peer)
	case spec.Bidirectional:
		return fmt.Sprintf("%s bandwidth with %s, both directions summed", spec.Op, peer)
	case spec.Kind == probe.Bandwidth:
		return fmt.Sprintf("%s bandwidth to %s", spec.Op, peer)
	default:
		return fmt.Sprintf("connection setup to %s, %d at once", peer, spec.Connections)
	}
}

func railsOf(m api.Measurement) string {
	if m.SrcRail == m.DstRail {
		return m.SrcRail
	}
	return m.SrcRail + " > " + format.Clean(m.DstRail)
}

func outcomeOf(m api.Measurement) string {
	switch result := m.Result; {
	case result.Reason.Skip():
		return "skipped: " + string(result.Reason)
	case result.Reason != "":
		return fmt.Sprintf("%d of %d failed: %s", result.Failures, result.Attempts, result.Reason)
	default:
		return "ok"
	}
}

func seconds(s float64) string {
	return format.Duration(time.Duration(math.Round(s * float64(time.Second))))
}

func latencyRows(row func(...string), measurements []api.Measurement) {
	row("RAIL", "SIZE", "SAMPLES", "MIN", "MEDIAN", "MEAN", "P99", "MAX", "STALLS", "RESULT")
	for _, m := range measurements {
		figures := slices.Repeat([]string{"-"}, 5)
		if s := api.Describe(m.Result.Samples); s != nil {
			figures = []string{seconds(s.Min), seconds(s.Median), seconds(s.Mean), seconds(s.P99), seconds(s.Max)}
		}
		head := []string{railsOf(m), format.Size(int64(m.Spec.Size)), fmt.Sprint(len(m.Result.Samples))}
		row(slices.Concat(head, figures, []string{fmt.Sprint(m.Result.Stalls), outcomeOf(m)})...)
	}
}

func bandwidthRows(row func(...string), measurements []api.Measurement) {
	row("RAIL", "SIZE", "MOVED", "BANDWIDTH", "MiB/s", "MESSAGES/s", "RESULT")
	for _, m := range measurements {
		figures := slices.Repeat([]string{"-"}, 3)
		if s := m.Summary(); s.BytesPerSecond > 0 {
			figures = []string{format.Rate(s.BytesPerSecond), fmt.Sprintf("%.2f", s.BytesPerSecond/(1<<20)), fmt.Sprintf("%.0f", s.MessagesPerSecond)}
		}
		head := []string{railsOf(m), format.Size(int64(m.Spec.Size)), format.Size(m.Result.Bytes)}
		row(slices.Concat(head, figures, []string{outcomeOf(m)})...)
	}
}

func setupRows(row func(...string), measurements []api.Measurement) {
	row("RAIL", "STEP", "TOTAL", "MIN", "MEDIAN", "MAX")
	for _, m := range measurements {
		for _, step := range m.Result.Steps {
			s := api.Describe(step.Each)
			row(railsOf(m), step.Name, format.Duration(step.Total), seconds(s.Min), seconds(s.Median), seconds(s.Max))
		}
		if s := api.Describe(m.Result.Samples); s != nil {
			row(railsOf(m), "(setup)", "-", seconds(s.Min), seconds(s.Median), seconds(s.Max))
		} else {
			row(railsOf(m), "(setup)", outcomeOf(m))
		}
	}
}

// notes explain what the rows only name.
func notes(measurements []api.Measurement) []string {
	var lines []string
	withheld, attempts := 0, 0
	for _, m := range measurements {
		if m.Result.Detail != "" {
			lines = append(lines, railsOf(m)+": "+format.Clean(m.Result.Detail))
		}
		withheld, attempts = withheld+len(m.Result.HostDelays), attempts+m.Result.Attempts
	}
	if withheld > 0 {
		lines = append(lines, fmt.Sprintf("Left out, because this host and not the fabric delayed them: %d of %d.", withheld, attempts))
	}
	return lines
}
