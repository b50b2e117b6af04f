package drill

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/recording"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

// replay checks that a recording of the lab gives no finding but those of its stage, and that a fault's
// findings, once they have all come, give way to nothing else than allowed. It returns that time for each stage.
func replay(t *testing.T, name string, allowed func(triage.Diagnosis) bool) map[string]time.Duration {
	t.Parallel()
	foundAfter := map[string]time.Duration{}
	for stage, poll := range testkit.Must(recording.Load(filepath.Join("testdata", name+".json.gz"))).Replay() {
		diagnosis := triage.Diagnose(poll.Snapshot)
		var found []string
		for _, f := range diagnosis.Findings {
			if IsOfNetwork(f) {
				found = append(found, Describe(f))
			}
		}
		_, stands := foundAfter[stage.Name]
		wrong := slices.ContainsFunc(found, func(f string) bool { return !slices.Contains(stage.Want, f) })
		switch all := len(found) == len(stage.Want); {
		case wrong, stands && !all && !allowed(diagnosis):
			t.Fatalf("%v into %q, want %q:\n%s", poll.After, stage.Name, stage.Want, Printed(diagnosis))
		case all && !stands && stage.Name != Mended:
			foundAfter[stage.Name] = poll.After
		}
	}
	return foundAfter
}

func nothing(triage.Diagnosis) bool { return false }

func TestEachOfTheTwelveFaultsGivesItsFindingInTimeAndNoOther(t *testing.T) {
	foundAfter := replay(t, "findings", nothing)
	for _, fault := range slices.Concat(Failures, Degradations) {
		if after, found := foundAfter[fault.Name]; !found || fault.Within > 0 && after > fault.Within {
			t.Errorf("%s: found: %v, after %v", fault.Name, found, after)
		}
	}
}

func TestWeakLossAndAThrottleAreTwoFindingsThatStand(t *testing.T) {
	if after, found := replay(t, "two-faults", nothing)[TwoWeakFaults.Name]; !found || after > 5*time.Second {
		t.Errorf("found: %v, after %v", found, after)
	}
}

// Under these hogs the healthy rails resend a sixth of their samples, so the loss is barely above them.
func TestCPUHogsAreNoNetworkFindingAndHideNoRealLoss(t *testing.T) {
	inconclusive := func(d triage.Diagnosis) bool { return !d.Conclusive }
	if _, found := replay(t, "healthy", inconclusive)[HeavyLoss.Name]; !found {
		t.Error("the loss was not found")
	}
}

// These guests' machine was so busy that each stood still for about 100 ms every few seconds, and resent packets for it.
func TestGuestsThatKeepStandingStillAreNoLossOfTheNetwork(t *testing.T) {
	if _, replayed := replay(t, "paused-guests", nothing)["idle"]; !replayed {
		t.Error("the recording has no idle stage")
	}
}
