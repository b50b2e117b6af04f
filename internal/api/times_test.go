package api

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata" // for hosts without a zone database

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

var (
	berlin = testkit.Must(time.LoadLocation("Europe/Berlin"))
	friday = time.Date(2026, 1, 2, 9, 20, 30, 0, berlin)
)

const withFraction = "2006-01-02 15:04:05.999"

func TestEachToolsSpellingOfATimeMeansWhatItDoesThere(t *testing.T) {
	for want, spellings := range map[string][]string{
		"2026-01-02 09:20:30": {"now", " NOW\n", "0", "0s"},
		"2026-01-02 09:19:00": {"now-90", "now-90seconds", "90s", "1.5m", "1min 30sec ago"},
		"2026-01-02 09:10:30": {"10min", "10m", "-10m", "10 minutes ago", "now-10m", "now-10minutes"},
		"2026-01-02 08:20:30": {"now-1hour", "now - 1 Hour", "1 hour ago", "-1hr", "now-2h+60m"},
		"2026-01-02 09:25:30": {"+5min", "now+5m"},
		"2026-01-01 09:20:30": {"1d", "now-1d", "now-1days", "1 day ago"},
		"2025-12-19 09:20:30": {"2w", "now-2w", "now-2weeks", "1 week 7 days ago"},
		"2025-12-02 09:20:30": {"now-1M"},
		"2025-12-02 22:50:30": {"1 month ago", "-1M"},
		"2025-01-02 09:20:30": {"now-1y"},
		"2026-01-02 09:00:00": {"now/h", "9am", "9:00 AM"},
		"2026-01-02 00:00:00": {"today", "Today", "TODAY", "midnight", "now/d", "2026-01-02", "01/02", "2 Jan"},
		"2026-01-02 01:00:00": {"today UTC"},
		"2026-01-01 00:00:00": {"yesterday", "now-1d/d", "now/M", "now/y"},
		"2026-01-01 12:00:00": {"noon", "yesterday 12:00", "Ystday 12:00", "12pm"},
		"2026-01-03 00:00:00": {"tomorrow", "Jan 3"},
		"2024-02-29 00:00:00": {"Feb 29"},
		"2025-12-29 03:16:57": {
			"Dec 29 03:16:57", "DEC 29 03:16:57", "29 Dec 03:16:57", "December 29, 2025 3:16:57 am",
			"12/29-03:16:57", "12/29/25-03:16:57", "12.29.25-03:16:57", "25-12-29 03:16:57", "2025/12/29 03:16:57",
			"2025-12-29T03:16:57", "Mon 2025-12-29 03:16:57 CET", "Mon Dec 29 02:16:57 UTC 2025",
			"2025-12-29 02:16:57 UTC", "2025-12-29T02:16:57+0000", "2025-12-29T02:16:57Z", "2025-12-29 04:16:57 CEST",
			"2025-12-28T21:16:57-05:00", "2025-12-28 21:16:57 -0500 EST", "2025-12-29 11:16:57 Asia/Tokyo",
			"2025-12-29 04:16:57+02", "Mon, 29 Dec 2025 02:16:57 GMT",
			"1766974617", "@1766974617", "uts1766974617", "1766974617000",
		},
		"2025-12-29 03:16:57.25": {
			"1766974617250", "@1766974617.25", "2025-12-29T02:16:57.250Z", "Dec 29 03:16:57.250000",
			"2025-12-29 03:16:57,250",
		},
		"2026-01-02 04:10:00": {"03:10 UTC", "03:10Z", "22:10-05:00"},
	} {
		for _, text := range spellings {
			at, err := ParseTime(text, friday)
			if got := at.In(berlin).Format(withFraction); err != nil || got != want {
				t.Errorf("%q is %s (%v), want %s", text, got, err, want)
			}
		}
	}
}

func TestGrafanaCountsByTheCalendarAndSlurmByTheClock(t *testing.T) {
	afterClockChange := time.Date(2026, 3, 31, 12, 0, 0, 0, berlin)
	for text, want := range map[string]string{
		"now-3d": "2026-03-28 12:00:00", "now-3days": "2026-03-28 11:00:00", "now-1M": "2026-02-28 12:00:00",
	} {
		if got := testkit.Must(ParseTime(text, afterClockChange)).Format(withFraction); got != want {
			t.Errorf("%q is %s, want %s", text, got, want)
		}
	}
}

func TestATimeThatIsAmbiguousOrWrongIsRefusedWithItsCause(t *testing.T) {
	for cause, spellings := range map[string][]string{
		"a duration, a date or a time of day":    {"15", "0310", "1.5", "20260102"},
		"minutes or months":                      {"15M"},
		"Sunday or on Monday":                    {"now/w"},
		"CST may stand for several time zones":   {"2026-01-02 03:10 CST"},
		"time zone that this host does not know": {"03:10 Mars/Olympus"},
		"came twice when the clocks went back":   {"2025-10-26T02:30:00"},
		"skipped when the clocks went forward":   {"2025-03-30 02:30"},
		"2026-01-02 is a Friday":                 {"Mon 2026-01-02 03:10"},
		"a job that has not started":             {"Unknown", "None"},
		"too far from now":                       {"0001-01-01", "200y", "now+9999y", "1766974617000000"},
		"is no time": {
			"", "soon", "now-", "now 1h", "now-1x", "nowhere", "25:00", "29/12", "2026-02-30", "Mon", "UTC",
			"03:10 03:15", "03:105", "1 hour later", "2026-01-02T03:10:00 01:00",
		},
	} {
		for _, text := range spellings {
			at, err := ParseTime(text, friday)
			if err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), "; ") {
				t.Errorf("%q is %v (%v), want %q and a remedy", text, at, err, cause)
			}
		}
	}
}

func TestTheEndOfARunningJobMeansUpToNow(t *testing.T) {
	query, err := ParseQueryAt("", "2026-01-02T03:10:00", "Unknown", friday)
	if err != nil || query.Window.Since.IsZero() || !query.Window.Until.IsZero() {
		t.Errorf("got %+v, %v", query, err)
	}
}

func FuzzATimeIsRefusedOrReachesTheDaemonUnchanged(f *testing.F) {
	for _, text := range []string{"now-1d/d", "Mon Dec 29 02:16:57 UTC 2025", "1 week ago", "@1766974617.25"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		at, err := ParseTime(text, friday)
		if err != nil {
			return
		}
		sent := Query{Window: Window{Since: at}}.Values().Get("since")
		if again, err := ParseTime(sent, friday); err != nil || !again.Equal(at) {
			t.Errorf("%q is sent as %q, which is %v (%v)", text, sent, again, err)
		}
	})
}
