package view

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/internal/text/hostlist"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

var jobHeadlines = map[triage.JobVerdict]string{
	triage.Network:    "The network is the likely cause",
	triage.NotNetwork: "It was not the network",
	triage.Undecided:  "Cannot tell whether it was the network",
}

// WriteJobDiagnosis writes the verdict and its reason on the first line, and then what they rest on.
func WriteJobDiagnosis(w io.Writer, d triage.JobDiagnosis, zone *time.Location) error {
	if _, err := fmt.Fprintf(w, "%s: %s.\n", jobHeadlines[d.Verdict], format.Clean(d.Reason)); err != nil {
		return err
	}
	lines := append(jobLines(d.Job, d.Time.In(zone)), d.Job.Notes...)
	if d.Asked > 0 {
		lines = append(lines, "")
	}
	if err := WriteParagraphs(w, Screen{}.PaintAll(Plain, lines)); err != nil || d.Asked == 0 {
		return err
	}
	return WriteDiagnosis(w, d.Diagnosis, zone)
}

func jobLines(job triage.Job, now time.Time) (lines []string) {
	const nodesShown = 200 // characters
	if job.ID != "" {
		name := "Job " + job.ID
		if job.State != "" {
			name += " (" + job.State + ")"
		}
		lines = append(lines, fmt.Sprintf("%s: %s, %s.",
			name, format.Shorten(hostlist.Fold(job.Nodes), nodesShown), describeSpan(job.Start, job.End, now)))
	}
	if e := job.Error; e != nil {
		sentence := fmt.Sprintf("First error, on line %d: %s (%s)", e.Line, e.Status, e.Library)
		sentence += describeEnd(" from ", e.Local) + describeEnd(" to ", e.Remote)
		if !e.Latest.IsZero() && e.Latest.Equal(e.Earliest) {
			sentence += ", at " + shortTime(e.Latest, now)
		}
		lines = append(lines, sentence+".")
	}
	return lines
}

func describeEnd(preposition string, end triage.JobEnd) string {
	if end == (triage.JobEnd{}) {
		return ""
	}
	return preposition + strings.Join(strings.Fields(end.Host+" "+end.Device+" "+end.Port), " ")
}
