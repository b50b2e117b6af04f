package api

import (
	"strings"
	"testing"
	"time"
)

func TestTimesAreReadAsPeopleAndSchedulersWriteThem(t *testing.T) {
	zone := time.FixedZone("CET", 3600)
	now := time.Date(2026, 1, 2, 9, 0, 0, 0, zone)
	for _, test := range []struct{ since, until, want string }{
		{"03:10", "03:15", "02 03:10:00 to 02 03:15:00"},
		{"23:50", "00:10:30", "01 23:50:00 to 02 00:10:30"},
		{"08:55", "09:05", "02 08:55:00 to 02 09:05:00"},
		{"15m", "5m ago", "02 08:45:00 to 02 08:55:00"},
		{"2026-01-01T22:00:00", "22:30", "01 22:00:00 to 01 22:30:00"},
		{"2026-01-02 03:10", "now", "02 03:10:00 to 02 09:00:00"},
		{"2026-01-02T02:10:00Z", "@1767320100", "02 03:10:00 to 02 03:15:00"},
		{"", "03:15", "until needs since"},
		{"5m", "15m", "swap them"},
		{"2026-01-03", "", "yet to come"},
		{"now-1d/d", "now-1d/d", "01 00:00:00 to 01 23:59:59"},
		{"yesterday", "today", "01 00:00:00 to 02 00:00:00"},
		{"soon", "", `since is "soon", which is no time`},
		{"1h", "15", `until is "15", which is ambiguous`},
	} {
		query, err := ParseQueryAt("", test.since, test.until, now)
		const layout = "02 15:04:05"
		got := query.Window.Since.In(zone).Format(layout) + " to " + query.Window.Until.In(zone).Format(layout)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%q to %q: got %s", test.since, test.until, got)
		}
	}
}

func TestAFileThatIsNoSnapshotIsRefusedWithItsRemedy(t *testing.T) {
	const dated = `"time": "2026-01-02T03:15:00Z"`
	const nodes = `"nodes": [{"name": "a", "report": {"bundles": [{"paths": 1000000000}]}}]`
	for text, want := range map[string]string{
		" \n":                                         "empty",
		`{"format": 1, "nodes": [`:                    "damaged",
		`{"findings": [], ` + dated + `}`:             "no snapshot",
		`{"format": 2, "nodes": {"a": true}}`:         "use a newer rdmaprobed",
		`{"format": 1, ` + dated + `, ` + nodes + `}`: "1000000000 paths",
	} {
		if _, err := Read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestAReportIsCutOnlyIfTrimmingLosesWhatMatters(t *testing.T) {
	report := Report{Episodes: []Episode{{State: Lossy, Count: 1}, {State: Slow}, {State: Down}}}
	report.Trim(2)
	if report.Cut || !report.Thinned || report.Episodes[0].State != Slow {
		t.Errorf("got %+v", report)
	}
	report.Trim(1)
	if !report.Cut || report.Episodes[0].State != Down {
		t.Errorf("got %+v", report)
	}
}
