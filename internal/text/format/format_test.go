package format

import (
	"testing"
	"time"
)

func TestFiguresHaveThreeDigitsAndAHumanUnit(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{Duration(0), "0 ns"},
		{Duration(850), "850 ns"},
		{Duration(2854), "2.85 µs"},
		{Duration(9999), "10.0 µs"},
		{Duration(999_700), "1.00 ms"},
		{Duration(40_120_000), "40.1 ms"},
		{Duration(time.Hour), "3600 s"},
		{Rate(1000), "8.00 kbit/s"},
		{Rate(2e6), "16.0 Mbit/s"},
		{Rate(49e9), "392 Gbit/s"},
		{Rate(200e9), "1600 Gbit/s"},
		{Size(64), "64 B"},
		{Size(4096), "4 KiB"},
		{Size(3 << 19), "1.5 MiB"},
		{Count(9999), "9999"},
		{Count(432_000), "432k"},
		{Count(13_000_000), "13.0M"},
		{Age(-time.Second), "0s"},
		{Age(119 * time.Second), "119s"},
		{Age(90 * time.Minute), "90m"},
		{Age(47 * time.Hour), "47h"},
		{Age(72 * time.Hour), "3d"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func TestCleanLeavesOnlyVisibleTextOnOneLine(t *testing.T) {
	for text, want := range map[string]string{
		"2 µs, nœud 节点":                     "2 µs, nœud 节点",
		"\x1b[2Jred\a\x7f\u009b":            "[2Jred",
		"a\r\nb\tc\u2028d":                  "a  b c d",
		"\u202eabc\u2066\u200f\u061c\u200b": "abc",
		"a\xffb\x9b":                        "a\ufffdb\ufffd",
	} {
		if got := Clean(text); got != want {
			t.Errorf("Clean(%q) = %q, want %q", text, got, want)
		}
	}
}
