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

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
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

// inTries allows for the machine under the lab, which can slow a guest for real.
// Reasoning that is wrong fails every time.
func inTries(t *testing.T, tries int, attempt func() error) {
	t.Helper()
	for try := 1; ; try++ {
		if long || try > 1 {
			OutwaitPast(t.Context(), nodes)
		}
		err := attempt()
		if err == nil {
			return
		}
		if t.Logf("try %d: %v", try, err); try == tries {
			t.FailNow()
		}
	}
}

func runFault(t *testing.T, fault Fault) {
	t.Helper()
	inTries(t, 3, func() error {
		took, err := fault.Run(t.Context(), nodes)
		if err == nil {
			t.Logf("found after %.1f s", took.Seconds())
		}
		return err
	})
}

// watchFor is how long there must be no finding on the fabric, and in how many
// tries. The full length has only one.
func watchFor(full time.Duration) (length time.Duration, tries int) {
	if long {
		return full, 1
	}
	return 5 * time.Second, 3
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
	diagnosis, err := nodes[0].Diagnose(t.Context(), api.Query{Window: api.Window{Since: before.Add(-time.Second), Until: until.Add(-time.Second)}})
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
	length, tries := watchFor(10 * time.Minute)
	inTries(t, tries, func() error {
		must(t, AwaitCalm(t.Context(), nodes))
		return Watch(t.Context(), nodes, length)
	})
}

func TestCPUHogsAreTheirHostsFaultAndNotTheFabrics(t *testing.T) {
	must(t, nodes[2].GiveWay())
	length, tries := watchFor(2 * time.Minute)
	inTries(t, tries, func() error {
		must(t, AwaitCalm(t.Context(), nodes))
		undo, err := nodes[2].Hog(t.Context(), 4)
		must(t, err)
		defer func() { must(t, undo(context.Background())) }()

		var diagnosis triage.Diagnosis
		must(t, poll(t.Context(), func() (bool, error) {
			diagnosis, err = nodes[0].Diagnose(t.Context(), api.Query{})
			blamed := slices.ContainsFunc(diagnosis.Findings, func(f triage.Finding) bool { return Describe(f) == "host cpu: node3" })
			return blamed || len(fabricFindings(diagnosis)) > 0, errors.Join(err, errors.New(Printed(diagnosis)))
		}))
		if len(fabricFindings(diagnosis)) > 0 {
			return errors.New(Printed(diagnosis))
		}
		return Watch(t.Context(), nodes, length)
	})
}
