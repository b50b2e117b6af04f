//go:build lab

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/test/drill"
)

// Findings that rest on figures, such as loss and slowness, are tested on recordings, in package drill.
func TestEachFailureGivesItsFindingAndNoOtherFailure(t *testing.T) {
	all := nodes(t, drill.Guests, plain)
	d := &drill.Drill{Nodes: all, FailuresOnly: true}
	testkit.Check(t, d.Start(t.Context()))

	// Guests' clocks differ, so the times are those of the node that is asked about them.
	witness := all[3]
	var blackHole api.Window
	for i, failure := range drill.Failures {
		if !long && i != 0 && i != len(drill.Failures)-1 { // package drill has them all as recordings
			continue
		}
		before := clockOf(t, witness)
		t.Run(failure.Name, func(t *testing.T) {
			took, err := d.Run(t.Context(), failure)
			testkit.Check(t, err)
			t.Logf("found after %.1f s", took.Seconds())
		})
		if i == 0 {
			blackHole = api.Window{Since: before, Until: clockOf(t, witness)}
		}
	}

	// The first failure was a black hole on node2, and the last was a power cut there.
	t.Run("the black hole is found after its node has rebooted", func(t *testing.T) {
		findsPastBlackHole(t, witness, blackHole)
	})
}

func clockOf(t *testing.T, n *node.Node) time.Time {
	t.Helper()
	return statusOf(t, n).Time
}

func findsPastBlackHole(t *testing.T, witness *node.Node, window api.Window) {
	// The next failure began as the window ended, and the black hole was mended seconds before.
	window.Until = window.Until.Add(-time.Second)
	command := fmt.Sprintf("%s diagnose --nodes 'node[2-3]' --since @%d --until @%d",
		plain, window.Since.Unix(), window.Until.Unix())
	output, err := witness.Run(t.Context(), command)
	if err == nil || !strings.Contains(output, "node2 rxe0 was down") || !strings.Contains(output, "probed: 1 of 1") {
		t.Errorf("got %v:\n%s", err, output)
	}

	diagnosis, err := witness.Diagnose(t.Context(), api.Query{Window: window})
	testkit.Check(t, err)
	const slack = 3 * time.Second // covers the probes' interval, and the time that a report takes to arrive
	found := slices.ContainsFunc(diagnosis.Findings, func(f triage.Finding) bool {
		inWindow := f.Began.After(window.Since.Add(-slack)) && f.Ended.Before(window.Until.Add(slack))
		return drill.Describe(f) == "rail down: node2 rxe0" && f.Ended.After(f.Began) && inWindow
	})
	if !found {
		t.Errorf("the rail was down between %v and %v:\n%s", window.Since, window.Until, drill.Printed(diagnosis))
	}
}
