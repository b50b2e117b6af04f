package view

import (
	"fmt"
	"io"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

// SurveyPlan says what a survey is about to do.
func SurveyPlan(nodes, pairs, rounds int, takes time.Duration) string {
	which := "every pair"
	if all := nodes * (nodes - 1) / 2; pairs < all {
		which = fmt.Sprintf("a sample of %s of the %s pairs", format.Number(pairs), format.Number(all))
	}
	return fmt.Sprintf("Surveying %s of %s on every rail, in %s. That takes about %v, and longer with faults.",
		which, format.Plural(nodes, "node"), format.Plural(rounds, "round"), max(takes, time.Second).Round(time.Second))
}

// SurveyProgress is a line for a round that has ended. stage is "Round" or the like.
func SurveyProgress(stage string, done, rounds int, elapsed time.Duration) string {
	left := elapsed / time.Duration(done) * time.Duration(rounds-done)
	return fmt.Sprintf("%s %d of %d done, %v left", stage, done, rounds, left.Round(time.Second))
}

// WriteSurvey writes the verdict, what failed and why, and the worst ports or all of them.
func WriteSurvey(w io.Writer, screen Screen, s triage.Survey, all bool) error {
	counts := map[triage.Grade]int{}
	var problems []string
	table := NewTable("NODE", "RAIL", "RESULT", "BANDWIDTH", "OF RATE", "OF LIKE", "LATENCY")
	for i, port := range s.Ports {
		counts[port.Verdict]++
		if !all && i >= portsShown {
			continue
		}
		for _, problem := range port.Problems {
			problems = append(problems, port.Node+" "+port.Rail+": "+problem)
		}
		style := Plain
		if port.Verdict == triage.Fail {
			style = Critical
		}
		table.Add(style, surveyCells(port)...)
	}
	for i, r := range s.BadRoutes {
		if all || i < portsShown {
			problems = append(problems, fmt.Sprintf("From %s %s to %s %s: %s", r.Src, r.SrcRail, r.Dst, r.DstRail, r.Problem))
		}
	}
	notes := []string{fmt.Sprintf("Begun at %s. Pairs of nodes measured: %s of %s.",
		s.Time.Local().Format("2006-01-02 15:04:05 MST"), format.Number(s.PairsMeasured), format.Number(s.Pairs))}
	if !all && max(len(s.Ports), len(s.BadRoutes)) > portsShown {
		notes = append(notes, fmt.Sprintf("These are the worst %d; --all shows the rest.", portsShown))
	}
	for _, sentence := range s.Blind {
		notes = append(notes, "Not seen: "+sentence)
	}
	return WriteParagraphs(w, []string{surveyHeadline(s, counts)},
		Screen{}.PaintAll(Plain, problems), table.Lines(screen), Screen{}.PaintAll(Plain, notes))
}

func surveyHeadline(s triage.Survey, counts map[triage.Grade]int) string {
	ports := format.Plural(len(s.Ports), "port")
	switch {
	case s.Verdict == triage.Pass:
		return "Passed: all " + ports + "."
	case s.Verdict == triage.Untested:
		return fmt.Sprintf("Incomplete: %d of %s passed what was measured.", counts[triage.Pass], ports)
	case counts[triage.Fail] > 0:
		return fmt.Sprintf("Failed: %d of %s.", counts[triage.Fail], ports)
	default:
		return "Failed: " + format.Plural(len(s.BadRoutes), "route") + " between ports that work with others."
	}
}

func surveyCells(port triage.SurveyedPort) []string {
	known := func(figure float64, text string) string {
		if figure == 0 {
			return "-"
		}
		return text
	}
	return []string{
		port.Node, port.Rail, string(port.Verdict), known(port.BytesPerSecond, format.Rate(port.BytesPerSecond)),
		known(port.RateShare, fmt.Sprintf("%.1f%%", 100*port.RateShare)),
		known(port.Bandwidth, fmt.Sprintf("%.1f%%", 100*port.Bandwidth)),
		known(port.Latency, fmt.Sprintf("%.2f×", port.Latency)),
	}
}
