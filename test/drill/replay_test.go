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
// findings, once they have all come, stand. It returns that time for each stage.
func replay(t *testing.T, name string) map[string]time.Duration {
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
		case wrong, stands && !all:
			t.Fatalf("%v into %q, want %q:\n%s", poll.After, stage.Name, stage.Want, Printed(diagnosis))
		case all && !stands && stage.Name != Mended:
			foundAfter[stage.Name] = poll.After
		}
	}
	return foundAfter
}

func TestEachOfTheTwelveFaultsGivesItsFindingInTimeAndNoOther(t *testing.T) {
	foundAfter := replay(t, "findings")
	for _, fault := range slices.Concat(Failures, Degradations) {
		if after, found := foundAfter[fault.Name]; !found || fault.Within > 0 && after > fault.Within {
			t.Errorf("%s: found: %v, after %v", fault.Name, found, after)
		}
	}
}

func TestWeakLossAndAThrottleAreTwoFindingsThatStand(t *testing.T) {
	if after, found := replay(t, "two-faults")[TwoWeakFaults.Name]; !found || after > 5*time.Second {
		t.Errorf("found: %v, after %v", found, after)
	}
}

// Before the hogs, one link's transfers happen to be slow thrice, and another's of the same port once.
func TestCPUHogsOnAGuestAreNoNetworkFindingAndHideNoRealLoss(t *testing.T) {
	if after, found := replay(t, "hogged-guest")[HeavyLoss.Name]; !found || after > 30*time.Second {
		t.Errorf("found: %v, after %v", found, after)
	}
}

// With hogs on every guest and a short timeout, the healthy rails resend up to half of their samples.
func TestLossThatCannotBeToldFromStarvedHostsBlamesNoOtherPartAndGivesNoAllClear(t *testing.T) {
	polls := 0
	for stage, poll := range testkit.Must(recording.Load("testdata/healthy.json.gz")).Replay() {
		d := triage.Diagnose(poll.Snapshot)
		isWrong := func(f triage.Finding) bool { return IsOfNetwork(f) && !slices.Contains(stage.Want, Describe(f)) }
		if stage.Name == HeavyLoss.Name {
			polls++
		}
		if slices.ContainsFunc(d.Findings, isWrong) || stage.Name == HeavyLoss.Name && d.Conclusive {
			t.Fatalf("%v into %q:\n%s", poll.After, stage.Name, Printed(d))
		}
	}
	if polls == 0 {
		t.Error("the recording has no loss")
	}
}

// These guests' machine was so busy that each stood still for about 100 ms every few seconds, and resent packets for it.
func TestGuestsThatKeepStandingStillAreNoLossOfTheNetwork(t *testing.T) {
	if _, replayed := replay(t, "paused-guests")["idle"]; !replayed {
		t.Error("the recording has no idle stage")
	}
}
