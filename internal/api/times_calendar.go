package api

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

var (
	// clockPattern matches a time of day, and what joins it to a date before it.
	clockPattern = regexp.MustCompile(
		`(?i)(?:^|[ T-])(\d\d?(?::\d\d){0,2} ?[ap]m|\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?|noon|midnight)`)
	zoneOffsetPattern = regexp.MustCompile(`^[-+]\d\d(:?\d\d)?$`)
	zoneNamePattern   = regexp.MustCompile(`^([A-Z]{3,5}|(?i:z|utc|gmt)|[A-Za-z]+(/[\w+-]+)+)$`)

	clockLayouts = []string{"15:04:05", "15:04", "3:04:05pm", "3:04pm", "3pm"}
	namedClocks  = strings.NewReplacer("noon", "12:00", "midnight", "00:00", " ", "")
	// Slurm puts the month first. Go reads the name of a month in any case.
	dateLayouts = []string{
		"2006-01-02", "06-01-02", "2006/01/02",
		"1/2", "1/2/06", "1/2/2006", "1.2", "1.2.06",
		"Jan 2", "Jan 2 2006", "2 Jan", "2 Jan 2006", "January 2", "January 2 2006", "2 January", "2 January 2006",
	}
	// Slurm abbreviates two of these when SLURM_TIME_FORMAT is relative.
	namedDays = map[string]int{"yesterday": -1, "ystday": -1, "today": 0, "tomorrow": 1, "tomorr": 1}
)

// calendarTime is the parts of a time as it was written. Any may be empty.
type calendarTime struct {
	weekday, date, clock, zoneName, zoneOffset string
}

// splitCalendar takes for the date whatever is no other part.
func splitCalendar(text string) calendarTime {
	var c calendarTime
	if at := clockPattern.FindStringSubmatchIndex(text); at != nil {
		c.clock = namedClocks.Replace(strings.ToLower(text[at[2]:at[3]]))
		text = text[:at[0]] + " " + text[at[1]:]
	}
	var date []string
	for _, word := range strings.Fields(strings.ReplaceAll(text, ",", " ")) {
		_, isWeekday := parseLayouts(word, "Mon", "Monday")
		_, isMonth := parseLayouts(word, "Jan", "January")
		_, isNamedDay := namedDays[strings.ToLower(word)]
		switch {
		case isWeekday && c.weekday == "":
			c.weekday = word
		case zoneOffsetPattern.MatchString(word) && c.zoneOffset == "":
			c.zoneOffset = word
		case zoneNamePattern.MatchString(word) && c.zoneName == "" && !isMonth && !isNamedDay:
			c.zoneName = word
		default:
			date = append(date, word)
		}
	}
	c.date = strings.Join(date, " ")
	return c
}

func parseLayouts(text string, layouts ...string) (time.Time, bool) {
	for _, layout := range layouts {
		if parsed, err := time.Parse(layout, text); err == nil {
			return parsed, true
		}
	}
	return time.Time{}, false
}

// parseCalendar reads a date, a time of day or both, perhaps with a weekday and a zone.
func (p timeParser) parseCalendar(text string) (time.Time, error) {
	c := splitCalendar(text)
	clock, isClock := parseLayouts(cmp.Or(c.clock, "00:00"), clockLayouts...)
	if !isClock || c.date == "" && c.clock == "" {
		return time.Time{}, errNoTime
	}
	zone, err := p.zoneOf(c)
	if err != nil {
		return time.Time{}, err
	}
	day, err := p.dayOf(c.date, zone)
	if err != nil {
		return time.Time{}, err
	}
	at := onDay(day, clock, zone)
	if c.date == "" && at.After(p.latest) {
		at = onDay(day.AddDate(0, 0, -1), clock, zone)
	}
	if c.weekday != "" && !strings.HasPrefix(strings.ToLower(at.Weekday().String()), strings.ToLower(c.weekday)) {
		return time.Time{}, fmt.Errorf("names the wrong weekday, as %s is a %s; check the date",
			at.Format(time.DateOnly), at.Weekday())
	}
	if c.clock == "" {
		return at, nil
	}
	return at, checkClockChange(at, clock)
}

func onDay(day, clock time.Time, zone *time.Location) time.Time {
	hour, minute, second := clock.Clock()
	return time.Date(day.Year(), day.Month(), day.Day(), hour, minute, second, clock.Nanosecond(), zone)
}

// dayOf returns a time whose date is the one that is meant.
func (p timeParser) dayOf(date string, zone *time.Location) (time.Time, error) {
	if date == "" {
		return p.latest.In(zone), nil
	}
	if days, isNamed := namedDays[strings.ToLower(date)]; isNamed {
		return p.now.In(zone).AddDate(0, 0, days), nil
	}
	day, isDate := parseLayouts(date, dateLayouts...)
	if !isDate {
		return time.Time{}, errNoTime
	}
	if day.Year() != 0 {
		return day, nil
	}
	// A date in the coming month is a mistake or the end of a window, and not last year's.
	horizon := p.now.AddDate(0, 1, 0)
	for year := horizon.Year(); ; year-- {
		dated := day.AddDate(year, 0, 0)
		if dated.Before(horizon) && dated.Day() == day.Day() {
			return dated, nil
		}
	}
}

// zoneOf knows no abbreviation but UTC's and those of now's zone, since many stand for several zones.
func (p timeParser) zoneOf(c calendarTime) (*time.Location, error) {
	switch name := strings.ToUpper(c.zoneName); {
	case c.zoneOffset != "":
		parsed, isOffset := parseLayouts(c.zoneOffset, "-07:00", "-0700", "-07")
		if !isOffset {
			return nil, errNoTime
		}
		_, seconds := parsed.Zone()
		return time.FixedZone("", seconds), nil
	case name == "":
		return p.now.Location(), nil
	case name == "Z" || name == "UTC" || name == "GMT":
		return time.UTC, nil
	case strings.Contains(name, "/"):
		zone, err := time.LoadLocation(c.zoneName)
		if err != nil {
			return nil, errors.New("names a time zone that this host does not know; write its offset, as in +01:00")
		}
		return zone, nil
	}
	for monthsAgo := range 12 {
		if name, seconds := p.now.AddDate(0, -monthsAgo, 0).Zone(); name == c.zoneName {
			return time.FixedZone(name, seconds), nil
		}
	}
	return nil, fmt.Errorf("is ambiguous, as %s may stand for several time zones; "+
		"write the zone as in +01:00 or Europe/Berlin", c.zoneName)
}

// checkClockChange refuses a time of day that a change to or from summer time skips or repeats.
func checkClockChange(at, clock time.Time) error {
	if at.Format(time.TimeOnly) != clock.Format(time.TimeOnly) {
		return errors.New("was skipped when the clocks went forward; check the time, or add its zone, as in +01:00")
	}
	_, own := at.Zone()
	for _, days := range []int{-1, 1} {
		_, other := at.AddDate(0, 0, days).Zone()
		twin := at.Add(time.Duration(own-other) * time.Second)
		if other != own && twin.Format(time.DateTime) == at.Format(time.DateTime) {
			return fmt.Errorf("is ambiguous, as it came twice when the clocks went back; add %s or %s",
				at.Format("-07:00"), twin.Format("-07:00"))
		}
	}
	return nil
}
