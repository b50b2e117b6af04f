package view

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

const portsShown = 20

// WriteRanking writes the worst ports, or all of them.
func WriteRanking(w io.Writer, screen Screen, r triage.Ranking, all bool) error {
	against := "like ports"
	if !r.Against.IsZero() {
		against = "their own levels at " + r.Against.Local().Format(time.DateTime)
	}
	heading := fmt.Sprintf("%s at %s, worst first, against %s",
		format.Plural(len(r.Ports), "port"), r.Time.Local().Format("2006-01-02 15:04:05 MST"), against)
	shown := r.Ports
	var notes []string
	if !all && len(shown) > portsShown {
		shown = shown[:portsShown]
		notes = append(notes, fmt.Sprintf("These are the worst %d; --all shows every port.", portsShown))
	}
	table := NewTable("NODE", "RAIL", "BANDWIDTH", "LATENCY", "LOSS", "NOTE")
	anyUnknown := false
	for _, port := range shown {
		style := Plain
		if len(port.Findings) > 0 {
			style = Critical
		}
		table.Add(style, rankCells(port)...)
		anyUnknown = anyUnknown || port.Bandwidth == 0 || port.Latency == 0
	}
	if anyUnknown {
		notes = append(notes,
			"A - is not measured yet, or has nothing to be held against: that takes three like ports, or --against.")
	}
	return WriteParagraphs(w, []string{heading}, table.Lines(screen), notes)
}

func rankCells(port triage.RankedPort) []string {
	bandwidth, latency, loss := "-", "-", "-"
	if port.Bandwidth > 0 {
		bandwidth = fmt.Sprintf("%.1f%%", 100*port.Bandwidth)
	}
	if port.Latency > 0 {
		latency = fmt.Sprintf("%.2f×", port.Latency)
	}
	if port.Loss != nil {
		loss = format.Percent(*port.Loss)
	}
	var notes []string
	for _, symptom := range port.Findings {
		notes = append(notes, "finding: "+string(symptom))
	}
	if port.Busy {
		notes = append(notes, "loaded by jobs")
	}
	return []string{port.Node, port.Rail, bandwidth, latency, loss, strings.Join(notes, ", ")}
}
