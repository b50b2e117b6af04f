package units

import (
	"strings"
	"testing"
	"time"
)

// quantity is the cases of one parser and its formatter.
type quantity[T comparable] struct {
	parse     func(string) (T, error)
	format    func(T) string
	canonical map[string]T // as format writes them
	others    map[string]T
	refused   map[string]string // to a part of the message
}

var sizes = quantity[int64]{
	parse: ParseSize, format: FormatSize,
	canonical: map[string]int64{
		"0": 0, "64": 64, "4097": 4097, "4KiB": 4096, "1536KiB": 1536 << 10,
		"32MiB": 32 << 20, "2048TiB": 1 << 51,
	},
	others: map[string]int64{
		"4k": 4096, "4K": 4096, "4 KiB": 4096, "4\u00a0KiB": 4096, "4KB": 4096, "4Ki": 4096, "1.5k": 1536,
		"1g": 1 << 30, "64B": 64, "64 bytes": 64, "0x1000": 4096, "4_096": 4096,
	},
	refused: map[string]string{
		"": "not a size", "-1": "not a size", "4,096": "not a size", "4Gbit": "not a size", "4x": "not a size",
		"0.1k": "whole number", "010": "octal", "99999999T": "too large",
	},
}

var durations = quantity[time.Duration]{
	parse: ParseDuration, format: FormatDuration,
	canonical: map[string]time.Duration{
		"0s": 0, "1.5us": 1500, "100ms": 100 * time.Millisecond, "10s": 10 * time.Second,
		"2m": 2 * time.Minute, "1h": time.Hour, "1h10m": 70 * time.Minute, "1h0m1s": time.Hour + time.Second,
	},
	others: map[string]time.Duration{
		"0": 0, "5 s": 5 * time.Second, "2min": 2 * time.Minute, "1m 30s": 90 * time.Second,
		"5µs": 5000, ".5S": 500 * time.Millisecond, "1d": 24 * time.Hour,
	},
	refused: map[string]string{
		"5": "ambiguous without a unit; write 5s or 5ms", "0.5": "ambiguous",
		"": "not a duration", "-1s": "not a duration",
		"1 5s": "not a duration", "1m30": "not a duration", "1,5s": "not a duration",
		"0.1ns": "finer", "999999d": "too long",
	},
}

var shares = quantity[float64]{
	parse: ParseShare, format: FormatShare,
	canonical: map[string]float64{"0%": 0, "0.1%": 0.001, "0.7%": 0.007, "29%": 0.29, "100%": 1},
	others:    map[string]float64{"0": 0, "0.0": 0, "30 %": 0.3},
	refused: map[string]string{
		"0.3": "ambiguous", "1": "ambiguous", "101%": "at most 100%", "-1%": "not a share", "0,1%": "not a share",
	},
}

var rates = quantity[float64]{
	parse: ParseRate, format: FormatRate,
	canonical: map[string]float64{"1bit": 0.125, "16Mbit": 2e6, "1Gbit": 125e6, "2.5Gbit": 312.5e6, "1.6Tbit": 200e9},
	others: map[string]float64{
		"100Gbit/s": 12.5e9, "400Gbps": 50e9, "100 Gb/sec": 12.5e9, "100G": 12.5e9,
		"16mbit": 2e6, "1GBit": 125e6, "12.5GB/s": 12.5e9,
	},
	refused: map[string]string{
		"100": "ambiguous", "100GB": "ambiguous", "0Gbit": "out of range", "1Gibit": "not a rate", "fast": "not a rate",
	},
}

func (q quantity[T]) check(t *testing.T) {
	for _, cases := range []map[string]T{q.canonical, q.others} {
		for text, want := range cases {
			if got, err := q.parse(text); err != nil || got != want {
				t.Errorf("%q reads as %v, %v; want %v", text, got, err, want)
			}
		}
	}
	for want, value := range q.canonical {
		if got := q.format(value); got != want {
			t.Errorf("%v is written %q; want %q", value, got, want)
		}
	}
	for text, want := range q.refused {
		if _, err := q.parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", text, err, want)
		}
	}
}

func TestSizesAreBinary(t *testing.T)                { sizes.check(t) }
func TestDurationsNeedAUnit(t *testing.T)            { durations.check(t) }
func TestSharesNeedAPercentSign(t *testing.T)        { shares.check(t) }
func TestRatesAreDecimalAndComeAsBytes(t *testing.T) { rates.check(t) }

func (q quantity[T]) seed(f *testing.F) {
	for _, cases := range []map[string]T{q.canonical, q.others} {
		for text := range cases {
			f.Add(text)
		}
	}
	for text := range q.refused {
		f.Add(text)
	}
}

func (q quantity[T]) roundTrip(t *testing.T, text string) {
	value, err := q.parse(text)
	if err != nil {
		return
	}
	if again, err := q.parse(q.format(value)); err != nil || again != value {
		t.Errorf("%q reads as %v, is written %q, and reads back as %v, %v", text, value, q.format(value), again, err)
	}
}

func FuzzWhatIsReadIsWrittenBackExactly(f *testing.F) {
	sizes.seed(f)
	durations.seed(f)
	shares.seed(f)
	rates.seed(f)
	f.Fuzz(func(t *testing.T, text string) {
		sizes.roundTrip(t, text)
		durations.roundTrip(t, text)
		shares.roundTrip(t, text)
		rates.roundTrip(t, text)
	})
}
