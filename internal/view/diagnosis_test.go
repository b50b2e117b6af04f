package view

import (
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

func TestTheEndOfAPeriodHasItsDateIfItBeganOnAnotherDay(t *testing.T) {
	now := time.Date(2026, 1, 3, 12, 0, 0, 0, time.UTC)
	since := now.Add(-48 * time.Hour)
	d := triage.Diagnosis{
		Time: now, Since: since, Until: now,
		Findings: []triage.Finding{{Began: since, Ended: now}},
	}
	var text strings.Builder
	testkit.Check(t, WriteDiagnosis(&text, d, time.UTC))
	if strings.Count(text.String(), "from 2026-01-01 12:00:00 to 2026-01-03 12:00:00") != 2 {
		t.Errorf("got:\n%s", &text)
	}
}
