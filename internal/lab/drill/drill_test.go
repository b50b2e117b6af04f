package drill

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/fleet"
	"github.com/rdmaprobed/rdmaprobed/internal/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/lab/node"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

var nodes node.Nodes

// long selects the full durations.
var long = os.Getenv("RDMAPROBED_TEST_LONG") != ""

func TestMain(m *testing.M) {
	if err := runInLab(context.Background(), m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runInLab(ctx context.Context, m *testing.M) (err error) {
	built, err := lab.Build(ctx, "./cmd/rdmaprobed", "-ldflags=-w")
	if err != nil {
		return err
	}
	cluster, booted, err := node.Boot(ctx, lab.Options{Guests: Guests}, built)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	nodes = booted
	if err := Start(ctx, nodes); err != nil {
		return err
	}
	m.Run()
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEachFaultGivesItsFindingAndNoOther(t *testing.T) {
	for _, fault := range Faults[:len(Faults)-1] { // the power cut is in the next test
		// The others take half a minute each, or are hidden while a guest is late.
		if quick := !fault.Seldom && fault.probes == "" && len(fault.Want) == 1 && !fault.Slight; !long && !quick {
			continue
		}
		t.Run(fault.Name, func(t *testing.T) { runFault(t, fault) })
	}
}

// runFault tries three times, since the machine under the lab can slow a guest for real.
func runFault(t *testing.T, fault Fault) {
	t.Helper()
	for try := 1; ; try++ {
		if long || try > 1 {
			OutwaitPast(t.Context(), nodes)
		}
		took, err := fault.Run(t.Context(), nodes)
		if err == nil {
			t.Logf("found after %.1f s, in try %d", took.Seconds(), try)
			return
		}
		if t.Log(err); try == 3 {
			t.FailNow()
		}
	}
}

func TestAShortBlackHoleIsFoundAfterItsNodeHasRebooted(t *testing.T) {
	before := time.Now()
	mend, err := BlackHole(t.Context(), nodes)
	must(t, err)
	time.Sleep(5 * time.Second) // the fault itself
	must(t, mend(t.Context()))
	after := time.Now()
	must(t, AwaitCalm(t.Context(), nodes))
	until := time.Now()

	runFault(t, Faults[len(Faults)-1])

	// The guests' clocks were set to the second, at boot.
	output, err := nodes[3].Run(t.Context(), fmt.Sprintf("rdmaprobed diagnose --nodes 'node[2-3]' --since @%d --until @%d", before.Unix()-1, until.Unix()-1))
	if t.Log(output); err == nil || !strings.Contains(output, "node2 rxe0 was down") || !strings.Contains(output, "probed: 1 of 1") {
		t.Errorf("got %v", err)
	}
	diagnosis, err := nodes[0].Diagnose(t.Context(), fleet.Query{Window: fleet.Window{Since: before.Add(-time.Second), Until: until.Add(-time.Second)}})
	must(t, err)
	i := slices.IndexFunc(diagnosis.Findings, func(f triage.Finding) bool { return Describe(f) == "rail down: node2 rxe0" })
	if i != 0 || diagnosis.Findings[i].Began.Sub(before).Abs() > 5*time.Second || diagnosis.Findings[i].Ended.Sub(after).Abs() > 5*time.Second {
		t.Errorf("it was down from %v to %v:\n%s", before, after, Printed(diagnosis))
	}

	if output, err = nodes[0].Run(t.Context(), "rdmaprobed diagnose --nodes node2 --wait 2m"); err != nil {
		t.Errorf("the rebooted node does not return to service: %v", err)
	}
	t.Log(output)
}

func TestAHealthyLabGivesNoFinding(t *testing.T) {
	OutwaitPast(t.Context(), nodes)
	must(t, AwaitCalm(t.Context(), nodes))
	length := 5 * time.Second
	if long {
		length = 10 * time.Minute
	}
	must(t, Watch(t.Context(), nodes, length))
}

func TestCPUHogsAreTheirHostsFaultAndNotTheFabrics(t *testing.T) {
	must(t, AwaitCalm(t.Context(), nodes))
	undo, err := nodes[2].Hog(t.Context(), 4)
	must(t, err)
	t.Cleanup(func() { must(t, undo(context.Background())) })
	must(t, poll(t.Context(), func() (bool, error) {
		diagnosis, err := nodes[0].Diagnose(t.Context(), fleet.Query{})
		if found := fabricFindings(diagnosis); len(found) > 0 {
			t.Fatal(Printed(diagnosis))
		}
		return slices.ContainsFunc(diagnosis.Findings, func(f triage.Finding) bool { return Describe(f) == "host cpu: node3" }), errors.Join(err, errors.New(Printed(diagnosis)))
	}))
	if long {
		must(t, Watch(t.Context(), nodes, 2*time.Minute))
	}
}
