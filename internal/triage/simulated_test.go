package triage_test

import (
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/fleetsim"
)

func TestFaultsOfRandomFleetsAreFoundAndNothingElse(t *testing.T) {
	score := fleetsim.Trial(1, 120, 100)
	t.Logf("%d faults: precision %.3f, recall %.3f", score.Faults, score.Precision(), score.Recall())
	if score.Precision() < 0.98 || score.Recall() < 0.98 {
		t.Error(strings.Join(score.Mistakes, "\n"))
	}
}
