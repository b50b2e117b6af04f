// Package format writes figures and other hosts' text for people to read.
package format

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Duration formats a measured time to three digits: "2.85 µs", "40.1 ms".
func Duration(d time.Duration) string {
	if d.Abs() < time.Microsecond {
		return fmt.Sprintf("%d ns", d.Nanoseconds())
	}
	return scaled(float64(d)/1e3, " µs", " ms", " s")
}

// Rate formats bytes a second in bits, as line rates are quoted: "392 Gbit/s".
func Rate(bytesPerSecond float64) string {
	return scaled(bytesPerSecond*8/1e3, " kbit/s", " Mbit/s", " Gbit/s")
}

// Plural counts things whose plural ends in s.
func Plural(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return Number(n) + " " + thing + "s"
}

// Number puts commas in a count: "511,488".
func Number(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", Number(n/1000), n%1000)
}

// Size formats bytes in binary units: "64 B", "4 KiB", "1.5 MiB".
func Size(bytes int64) string {
	value := float64(bytes)
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for value >= 1024 && len(units) > 1 {
		value, units = value/1024, units[1:]
	}
	return strconv.FormatFloat(math.Round(value*100)/100, 'f', -1, 64) + " " + units[0]
}

// Clean makes text from another host safe to print on one line. Line breaks
// and tabs become spaces. Control and invisible characters are dropped.
func Clean(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.In(r, unicode.Cc, unicode.Cf):
			return -1
		default:
			return r // strings.Map has made an invalid byte U+FFFD
		}
	}, text)
}

// scaled formats value to three digits. It is given in the first of units,
// each of which is a thousand of the one before.
func scaled(value float64, units ...string) string {
	for math.Abs(value) >= 999.5 && len(units) > 1 {
		value, units = value/1000, units[1:]
	}
	decimals := 0
	switch size := math.Abs(value); {
	case size < 9.995:
		decimals = 2
	case size < 99.95:
		decimals = 1
	}
	return strconv.FormatFloat(value, 'f', decimals, 64) + units[0]
}

// Count formats a counter, and shortens a large one: "9999", "12.3k".
func Count(n uint64) string {
	if n < 10_000 {
		return strconv.FormatUint(n, 10)
	}
	return scaled(float64(n)/1e3, "k", "M", "G")
}

// Age formats how long a state has lasted, rounded down to one unit.
func Age(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", max(d, 0)/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return fmt.Sprintf("%dd", d/day)
	}
}

// Percent formats a share to two digits: "12%", "0.021%".
func Percent(share float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(100*share, 'g', 2, 64), 64) // it was just formatted
	return strconv.FormatFloat(rounded, 'f', -1, 64) + "%"
}

// Shorten cuts text to so many characters, and marks the cut.
func Shorten(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-3]) + "..."
	}
	return text
}
