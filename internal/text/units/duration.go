package units

import (
	"fmt"
	"math/big"
	"strings"
	"time"
	"unicode"
)

func durationUnit(name string) (time.Duration, bool) {
	switch strings.ToLower(name) {
	case "ns", "nsec":
		return time.Nanosecond, true
	case "us", "usec", "\u00b5s", "\u03bcs": // the micro sign and the Greek letter
		return time.Microsecond, true
	case "ms", "msec":
		return time.Millisecond, true
	case "s", "sec", "secs", "second", "seconds":
		return time.Second, true
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute, true
	case "h", "hr", "hour", "hours":
		return time.Hour, true
	case "d", "day", "days":
		return 24 * time.Hour, true
	}
	return 0, false
}

// ParseDuration reads a time such as 100ms, 1.5 s or 1h30m. Only 0 needs no unit.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	if number, unit := cutNumber(text); number != nil && unit == "" {
		if number.Sign() == 0 {
			return 0, nil
		}
		return 0, refuse(text, fmt.Sprintf("is ambiguous without a unit; write %ss or %[1]sms", text))
	}
	total := new(big.Rat)
	for rest := text; ; {
		number, after := cutNumber(rest)
		rest = strings.TrimLeftFunc(after, unicode.IsLetter)
		unit, known := durationUnit(strings.TrimSuffix(after, rest))
		if number == nil || !known {
			return 0, refuse(text, "is not a duration; write one such as 100ms, 5s or 2m")
		}
		total.Add(total, times(number, int64(unit)))
		if rest == "" {
			break
		}
	}
	switch {
	case !total.IsInt():
		return 0, refuse(text, "is finer than a nanosecond; round it")
	case !total.Num().IsInt64():
		return 0, refuse(text, "is too long; write a duration such as 100ms, 5s or 2m")
	}
	return time.Duration(total.Num().Int64()), nil
}

// FormatDuration writes d in ASCII and without trailing zero parts: 2m, not 2m0s.
func FormatDuration(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m", "\u00b5", "u").Replace(d.String())
}
