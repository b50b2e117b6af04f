package api

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// The text of each of these errors follows "which".
var (
	errNoTime     = errors.New("is no time; write it as in 03:10, 2026-01-02T03:10:00, yesterday or 15m (ago)")
	errOutOfRange = errors.New("is too far from now; check its year or its unit")
	errNotYet     = errors.New("is what Slurm prints for a job that has not started; give a time")
	errBareNumber = errors.New("is ambiguous, as it may be a duration, a date or a time of day; " +
		"write it as in 15m, 2026-01-02 or 03:10")
)

// ParseTime reads a time as Slurm, journalctl or Grafana spell it, or a duration ago. It counts from
// now, and is in now's zone unless it names another. A time of day is the latest one up to now.
// The error follows the name of the flag: `is "soon", which is no time; ...`.
func ParseTime(text string, now time.Time) (time.Time, error) {
	return timeParser{now: now, latest: now}.parse(text)
}

// parseEnd is ParseTime for the end of a window. A time of day is the first one from since on.
// The end of a job that still runs is the zero time.
func parseEnd(text string, since, now time.Time) (time.Time, error) {
	if isUnset(text) {
		return time.Time{}, nil
	}
	return timeParser{now: now, latest: since.AddDate(0, 0, 1).Add(-time.Second), roundsUp: true}.parse(text)
}

// isUnset reports whether text is Slurm's word for a time that a job does not have yet.
func isUnset(text string) bool {
	text = strings.TrimSpace(text)
	return strings.EqualFold(text, "Unknown") || strings.EqualFold(text, "None")
}

type timeParser struct {
	now time.Time
	// latest bounds a time of day that has no date.
	latest time.Time
	// roundsUp makes Grafana's now/d the end of the day, and not its start.
	roundsUp bool
}

func (p timeParser) parse(text string) (time.Time, error) {
	const firstYear, lastYear = 1970, 9999
	p.now = p.now.Round(0)
	text = strings.Join(strings.Fields(text), " ")
	at, err := p.parseAnySpelling(text)
	if err == nil && (at.UTC().Year() < firstYear || at.Year() > lastYear) {
		err = errOutOfRange
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("is %.80q, which %w", text, err)
	}
	return at, nil
}

var (
	numberPattern = regexp.MustCompile(`(?i)^(@|uts)?(\d+)(\.\d+)?$`)
	// offsetPattern matches a duration, with a sign before it or "ago" after it.
	offsetPattern = regexp.MustCompile(`(?i)^([-+]?) ?((?:[\d.]+ ?\pL+ ?)+?)( ago)?$`)
)

func (p timeParser) parseAnySpelling(text string) (time.Time, error) {
	const now = "now"
	switch {
	case isUnset(text):
		return time.Time{}, errNotYet
	case text == "0": // the one duration that needs no unit
		return p.now, nil
	case len(text) >= len(now) && strings.EqualFold(text[:len(now)], now):
		return p.parseSteps(text[len(now):])
	}
	if match := numberPattern.FindStringSubmatch(text); match != nil {
		return parseEpoch(match[1], match[2], match[3])
	}
	if match := offsetPattern.FindStringSubmatch(text); match != nil {
		at, err := p.parseOffset(match[1], match[2], match[3])
		if !errors.Is(err, errNoTime) { // "29 Dec" and "3 pm" look like durations
			return at, err
		}
	}
	return p.parseCalendar(text)
}

// parseEpoch reads seconds since 1970, or Grafana's milliseconds. Their length tells them apart.
func parseEpoch(prefix, digits, fraction string) (time.Time, error) {
	const secondDigits, millisecondDigits = 10, 13
	count, err := strconv.ParseInt(digits, 10, 64)
	switch {
	case err != nil || len(digits) > millisecondDigits:
		return time.Time{}, errOutOfRange
	case len(digits) == millisecondDigits:
		return time.UnixMilli(count), nil
	case len(digits) != secondDigits && prefix == "":
		return time.Time{}, errBareNumber
	}
	rest, err := time.ParseDuration("0" + fraction + "s")
	return time.Unix(count, 0).Add(rest), err
}
