package api

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/text/units"
)

var (
	errCapitalM  = errors.New("is ambiguous, as M may mean minutes or months; write min or months")
	errWeekStart = errors.New("is ambiguous, as a week may start on Sunday or on Monday; give the date")
)

// parseOffset reads journalctl's -1h, +1h and "1h ago". A duration alone is in the past too.
func (p timeParser) parseOffset(sign, duration, ago string) (time.Time, error) {
	length, err := parseDuration(duration)
	switch {
	case err != nil:
		return time.Time{}, err
	case sign == "" && ago == "" && strings.HasSuffix(duration, "M"):
		return time.Time{}, errCapitalM
	case sign == "+" && ago == "":
		return p.now.Add(length), nil
	}
	return p.now.Add(-length), nil
}

var durationTerm = regexp.MustCompile(`([\d.]+) ?(\pL+) ?`)

// daysIn has systemd's lengths of the units that package units lacks.
var daysIn = map[string]float64{"w": 7, "week": 7, "month": 30.4375, "y": 365.25, "year": 365.25}

// parseDuration reads a sum of terms, such as "1 week 2h".
func parseDuration(text string) (time.Duration, error) {
	const longest = 100 * 365 * 24 * time.Hour // keeps the sum from overflowing
	if text == "" || durationTerm.ReplaceAllString(text, "") != "" {
		return 0, errNoTime
	}
	var sum time.Duration
	for _, term := range durationTerm.FindAllStringSubmatch(text, -1) {
		count, unit, factor := term[1], term[2], 1.0
		if unit == "M" {
			unit = "month"
		}
		if days, isLong := daysIn[strings.TrimSuffix(strings.ToLower(unit), "s")]; isLong {
			unit, factor = "d", days
		}
		length, err := units.ParseDuration(count + unit)
		if err != nil {
			return 0, errNoTime
		}
		if float64(sum)+factor*float64(length) > float64(longest) {
			return 0, errOutOfRange
		}
		sum += time.Duration(factor * float64(length))
	}
	return sum, nil
}

var (
	stepPattern  = regexp.MustCompile(`^([-+/])([^-+/]+)`)
	calendarStep = regexp.MustCompile(`^([-+]\d{1,4})([dwMy])$`)
)

// parseSteps reads what follows "now": Slurm's -90 and -1hour, and Grafana's -15m and -1d/d.
func (p timeParser) parseSteps(steps string) (time.Time, error) {
	steps = strings.ReplaceAll(steps, " ", "")
	at := p.now
	for steps != "" {
		match := stepPattern.FindStringSubmatch(steps)
		if match == nil {
			return time.Time{}, errNoTime
		}
		var err error
		if operator, operand := match[1], match[2]; operator == "/" {
			at, err = p.round(at, operand)
		} else {
			at, err = applyStep(at, operator, operand)
		}
		if err != nil {
			return time.Time{}, err
		}
		steps = steps[len(match[0]):]
	}
	return at, nil
}

// applyStep follows the calendar for Grafana's d, w, M and y. Slurm's "day" is always 24 hours.
func applyStep(at time.Time, sign, amount string) (time.Time, error) {
	if match := calendarStep.FindStringSubmatch(sign + amount); match != nil {
		count, err := strconv.Atoi(match[1])
		return addCalendarUnits(at, count, match[2]), err
	}
	if strings.Trim(amount, "0123456789") == "" {
		amount += "s" // Slurm's default
	}
	length, err := parseDuration(amount)
	if sign == "-" {
		length = -length
	}
	return at.Add(length), err
}

func addCalendarUnits(at time.Time, count int, unit string) time.Time {
	switch unit {
	case "d":
		return at.AddDate(0, 0, count)
	case "w":
		return at.AddDate(0, 0, 7*count)
	case "y":
		count *= 12
	}
	moved := at.AddDate(0, count, 0)
	if moved.Day() != at.Day() { // the month is too short, so take its last day
		moved = moved.AddDate(0, 0, -moved.Day())
	}
	return moved
}

// round returns the start of the unit that holds a time, or its last millisecond, as Grafana does.
func (p timeParser) round(at time.Time, unit string) (time.Time, error) {
	year, month, day := at.Date()
	var start, next time.Time
	switch unit {
	case "s", "m", "h":
		length := map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour}[unit]
		_, seconds := at.Zone() // some zones are half an hour off
		zone := time.Duration(seconds) * time.Second
		start = at.Add(zone).Truncate(length).Add(-zone)
		next = start.Add(length)
	case "d":
		start = time.Date(year, month, day, 0, 0, 0, 0, at.Location())
		next = start.AddDate(0, 0, 1)
	case "M":
		start = time.Date(year, month, 1, 0, 0, 0, 0, at.Location())
		next = start.AddDate(0, 1, 0)
	case "y":
		start = time.Date(year, time.January, 1, 0, 0, 0, 0, at.Location())
		next = start.AddDate(1, 0, 0)
	case "w":
		return time.Time{}, errWeekStart
	default:
		return time.Time{}, errNoTime
	}
	if p.roundsUp {
		return next.Add(-time.Millisecond), nil
	}
	return start, nil
}
