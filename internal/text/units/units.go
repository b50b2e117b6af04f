// Package units reads sizes, durations, shares and rates as people write them,
// and writes them back exactly. Each error starts with the quoted text, so it
// can follow the name of the setting.
package units

import (
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
)

var leadingNumber = regexp.MustCompile(`^(\d{1,30}(\.\d{1,30})?|\.\d{1,30})`)

// cutNumber splits text into the unsigned decimal that it starts with, which is
// nil if there is none, and the rest without surrounding space.
func cutNumber(text string) (number *big.Rat, rest string) {
	text = strings.TrimSpace(text)
	digits := leadingNumber.FindString(text)
	number, _ = new(big.Rat).SetString(digits)
	return number, strings.TrimSpace(text[len(digits):])
}

func times(number *big.Rat, factor int64) *big.Rat {
	return new(big.Rat).Mul(number, big.NewRat(factor, 1))
}

// shiftDecimal writes the shortest decimal that reads back as value, multiplied
// by numerator/denominator, without the rounding of float arithmetic.
func shiftDecimal(value float64, numerator, denominator int64) string {
	number, finite := new(big.Rat).SetString(strconv.FormatFloat(value, 'f', -1, 64))
	if !finite {
		return fmt.Sprint(value)
	}
	number.Mul(number, big.NewRat(numerator, denominator))
	decimals, _ := number.FloatPrec()
	return number.FloatString(decimals)
}

func refuse(text, problem string) error {
	return fmt.Errorf("%.80q %s", text, problem)
}

var zeroPadded = regexp.MustCompile(`^[-+]?0[0-9_]+$`)

// ParseInt reads a whole number, in decimal or after 0x. It refuses a leading
// zero, which means octal to some YAML readers and nothing to others.
func ParseInt(text string) (int64, error) {
	text = strings.TrimSpace(text)
	if zeroPadded.MatchString(text) {
		return 0, refuse(text, "is ambiguous, as a leading zero may mean octal; write it without")
	}
	n, err := strconv.ParseInt(text, 0, 64)
	if err != nil {
		return 0, refuse(text, "is not a whole number; write one such as 4")
	}
	return n, nil
}

var (
	sizeUnits = []string{"", "KiB", "MiB", "GiB", "TiB"}
	sizeUnit  = regexp.MustCompile(`^(?:([kmgt])i?b?|b|bytes?|)$`)
)

// ParseSize reads a number of bytes. Every multiple is binary: 4k, 4KB and
// 4 KiB are all 4096.
func ParseSize(text string) (int64, error) {
	bytes, err := ParseInt(text)
	if err == nil && bytes >= 0 {
		return bytes, nil
	}
	if zeroPadded.MatchString(strings.TrimSpace(text)) {
		return 0, err
	}
	number, unit := cutNumber(text)
	match := sizeUnit.FindStringSubmatch(strings.ToLower(unit))
	if number == nil || match == nil {
		return 0, refuse(text, "is not a size; write one such as 64, 4KiB or 32MiB")
	}
	power := strings.Index(" kmgt", match[1]) // An empty prefix is found at 0.
	switch size := times(number, 1<<(10*power)); {
	case !size.IsInt():
		return 0, refuse(text, "is not a whole number of bytes; use a smaller unit")
	case !size.Num().IsInt64():
		return 0, refuse(text, "is too large; write a size such as 4KiB or 32MiB")
	default:
		return size.Num().Int64(), nil
	}
}

// FormatSize writes bytes in the largest unit that divides it.
func FormatSize(bytes int64) string {
	power := 0
	for bytes != 0 && bytes%1024 == 0 && power < len(sizeUnits)-1 {
		bytes /= 1024
		power++
	}
	return strconv.FormatInt(bytes, 10) + sizeUnits[power]
}

const day = 24 * time.Hour

// durationUnits has more spellings than time.ParseDuration or Prometheus take.
var durationUnits = map[string]time.Duration{
	"ns": time.Nanosecond, "nsec": time.Nanosecond,
	"us": time.Microsecond, "usec": time.Microsecond,
	"\u00b5s": time.Microsecond, "\u03bcs": time.Microsecond, // the micro sign and the Greek letter
	"ms": time.Millisecond, "msec": time.Millisecond,
	"s": time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
	"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
	"h": time.Hour, "hr": time.Hour, "hour": time.Hour, "hours": time.Hour,
	"d": day, "day": day, "days": day,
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
		unit, known := durationUnits[strings.ToLower(strings.TrimSuffix(after, rest))]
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

// ParseShare reads a percentage as a fraction from 0 to 1. Only 0 needs no
// percent sign.
func ParseShare(text string) (float64, error) {
	number, unit := cutNumber(text)
	hundred := big.NewRat(100, 1)
	switch {
	case number == nil || unit != "" && unit != "%":
		return 0, refuse(text, "is not a share; write a percentage such as 0.1% or 30%")
	case unit == "" && number.Sign() != 0:
		return 0, refuse(text, "is ambiguous, as it may be a fraction or a percentage; write it with a % sign")
	case number.Cmp(hundred) > 0:
		return 0, refuse(text, "is more than the whole; write at most 100%")
	}
	share, _ := number.Quo(number, hundred).Float64()
	return share, nil
}

// FormatShare writes a fraction as a percentage.
func FormatShare(share float64) string {
	return shiftDecimal(share, 100, 1) + "%"
}

const (
	bitsInByte = 8
	maxBitRate = 1e15
)

var (
	ratePrefixes = []string{"", "k", "M", "G", "T"}
	rateUnit     = regexp.MustCompile(`(?i)^([kmgt]?)(b|bits?|bytes?|)(ps|/s|/sec|)$`)
)

// ParseRate reads a rate such as 1Gbit, 400Gbps or 12.5GB/s, and returns bytes
// a second. Every multiple is decimal.
func ParseRate(text string) (float64, error) {
	number, unit := cutNumber(text)
	match := rateUnit.FindStringSubmatch(unit)
	if number == nil || match == nil {
		return 0, refuse(text, "is not a rate; write one such as 1Gbit or 400Gbps")
	}
	prefix, quantity, perSecond := match[1], match[2], match[3]
	if prefix+quantity == "" || quantity == "B" && perSecond == "" {
		return 0, refuse(text, "is ambiguous, as it may be bits or bytes a second; write it as in 100Gbit or 12.5GB/s")
	}
	if quantity == "B" || strings.HasPrefix(strings.ToLower(quantity), "byte") {
		number = times(number, bitsInByte)
	}
	for power := 0; !strings.EqualFold(ratePrefixes[power], prefix); power++ {
		number = times(number, 1000)
	}
	bits, _ := number.Float64()
	if bits < 1 || bits > maxBitRate {
		return 0, refuse(text, "is out of range; write a rate from 1bit to 1000Tbit")
	}
	return bits / bitsInByte, nil
}

// FormatRate writes bytes a second as bits a second: 100Gbit.
func FormatRate(bytesPerSecond float64) string {
	bits := bytesPerSecond * bitsInByte
	power, factor := 0, int64(1)
	for bits >= float64(factor*1000) && power < len(ratePrefixes)-1 {
		power++
		factor *= 1000
	}
	return shiftDecimal(bits, 1, factor) + ratePrefixes[power] + "bit"
}
