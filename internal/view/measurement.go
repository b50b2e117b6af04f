package view

import (
	"fmt"
	"io"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// WriteMeasurements writes a table of measurements, which are all of one kind and operation.
func WriteMeasurements(w io.Writer, peer string, measurements []api.Measurement) error {
	var title string
	var table *Table
	switch spec := measurements[0].Spec; spec.Kind {
	case probe.Latency:
		title = fmt.Sprintf("%s latency to %s, full round trip", spec.Op, peer)
		table = latencyTable(measurements)
	case probe.Bandwidth:
		title = fmt.Sprintf("%s bandwidth to %s", spec.Op, peer)
		if spec.Bidirectional {
			title = fmt.Sprintf("%s bandwidth with %s, both directions summed", spec.Op, peer)
		}
		table = bandwidthTable(measurements)
	default:
		title = fmt.Sprintf("connection setup to %s, %d at once", peer, spec.Connections)
		table = setupTable(measurements)
	}
	return WriteParagraphs(w, []string{title}, table.Lines(Screen{}), measurementNotes(measurements), traceLines(measurements))
}

func traceLines(measurements []api.Measurement) (lines []string) {
	for _, m := range measurements {
		if m.Trace == nil {
			continue
		}
		for i, hops := range [...][]api.Hop{m.Trace.Out, m.Trace.Back} {
			var names []string
			for _, hop := range hops {
				names = append(names, strings.TrimSpace(fmt.Sprint(hop.Address, " ", hop.Switch, " ", hop.Port)))
			}
			if len(names) > 0 {
				lines = append(lines, fmt.Sprintf("%s %s %s", railsOf(m), [...]string{"out: ", "back:"}[i], strings.Join(names, " > ")))
			}
		}
		if m.Trace.Problem != "" {
			lines = append(lines, railsOf(m)+" has no whole trace: "+m.Trace.Problem)
		}
	}
	return Screen{}.PaintAll(Plain, lines)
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
	case m.Lossy:
		return fmt.Sprintf("LOSSY: %d stalls, %d resent", result.Stalls, *m.Resent)
	case m.Slow:
		return "SLOW: its baseline is " + Level(m.Spec.Kind, m.Baseline)
	case m.Resent == nil && health.IsLoss(result.Stalls, result.Attempts):
		return "stalls: loss, or pauses of a host"
	case m.Baseline > 0:
		return "ok: its baseline is " + Level(m.Spec.Kind, m.Baseline)
	default:
		return "ok"
	}
}

func latencyTable(measurements []api.Measurement) *Table {
	table := NewTable("RAIL", "SIZE", "SAMPLES", "MIN", "MEDIAN", "MEAN", "P99", "MAX", "STALLS", "RESULT")
	for _, m := range measurements {
		cells := []string{railsOf(m), format.Size(int64(m.Spec.Size)), fmt.Sprint(len(m.Result.Samples))}
		if s := api.Describe(m.Result.Samples); s != nil {
			cells = append(cells, seconds(s.Min), seconds(s.Median), seconds(s.Mean), seconds(s.P99), seconds(s.Max))
		} else {
			cells = append(cells, "-", "-", "-", "-", "-")
		}
		table.Add(Plain, append(cells, fmt.Sprint(m.Result.Stalls), outcomeOf(m))...)
	}
	return table
}

func bandwidthTable(measurements []api.Measurement) *Table {
	table := NewTable("RAIL", "SIZE", "MOVED", "BANDWIDTH", "MiB/s", "MESSAGES/s", "RESULT")
	for _, m := range measurements {
		cells := []string{railsOf(m), format.Size(int64(m.Spec.Size)), format.Size(m.Result.Bytes)}
		if s := m.Summary(); s.BytesPerSecond > 0 {
			cells = append(cells, format.Rate(s.BytesPerSecond),
				fmt.Sprintf("%.2f", s.BytesPerSecond/(1<<20)), fmt.Sprintf("%.0f", s.MessagesPerSecond))
		} else {
			cells = append(cells, "-", "-", "-")
		}
		table.Add(Plain, append(cells, outcomeOf(m))...)
	}
	return table
}

func setupTable(measurements []api.Measurement) *Table {
	table := NewTable("RAIL", "STEP", "TOTAL", "MIN", "MEDIAN", "MAX")
	for _, m := range measurements {
		add := func(step, total string, s *api.Statistics) {
			table.Add(Plain, railsOf(m), step, total, seconds(s.Min), seconds(s.Median), seconds(s.Max))
		}
		for _, step := range m.Result.Steps {
			add(step.Name, format.Duration(step.Total), api.Describe(step.Each))
		}
		if s := api.Describe(m.Result.Samples); s != nil {
			add("(setup)", "-", s)
		} else {
			table.Add(Plain, railsOf(m), "(setup)", outcomeOf(m))
		}
	}
	return table
}

// measurementNotes give the detail of each failure, and count the withheld samples.
func measurementNotes(measurements []api.Measurement) []string {
	var lines []string
	var withheld, attempts int
	for _, m := range measurements {
		if m.Result.Detail != "" {
			lines = append(lines, railsOf(m)+": "+format.Clean(m.Result.Detail))
		}
		if m.Spec.Kind == probe.CM && m.Slow {
			lines = append(lines, railsOf(m)+": "+outcomeOf(m))
		}
		if m.Resent != nil && *m.Resent == 0 && m.Result.Stalls > 0 {
			lines = append(lines, railsOf(m)+": nothing was resent, so the stalls are pauses and not loss")
		}
		withheld += m.Result.Delayed()
		attempts += m.Result.Attempts
	}
	if withheld > 0 {
		lines = append(lines,
			fmt.Sprintf("Left out, because a host and not the fabric delayed them: %d of %d.", withheld, attempts))
	}
	return lines
}
