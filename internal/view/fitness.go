package view

import (
	"fmt"
	"io"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

// fitnessBytes is what node-problem-detector keeps of a message.
const fitnessBytes = 80

// WriteFitness writes one short line. It leaves out the node's own name, which its reader knows.
func WriteFitness(w io.Writer, fitness triage.Fitness) error {
	reason := fitness.Reason
	if f := fitness.Finding; f != nil && f.Scope == triage.ScopeRail && f.Node == fitness.Node {
		reason = strings.TrimPrefix(reason, fitness.Node+" ")
	}
	switch fitness.Verdict {
	case triage.Fit, triage.Unfit:
		reason = string(fitness.Verdict) + ": " + reason
	default:
		reason = "cannot tell: " + reason
	}
	line := format.Clean(reason)
	for most := fitnessBytes; len(line) > fitnessBytes; most-- {
		line = format.Shorten(line, most)
	}
	_, err := fmt.Fprintln(w, line)
	return err
}
