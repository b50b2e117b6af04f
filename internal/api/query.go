package api

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/text/hostlist"
)

// Query says what to gather.
type Query struct {
	// Nodes are names, or the addresses or GIDs of rails; none stands for all.
	Nodes []string
	// Window may leave Until zero, for up to now.
	Window Window
}

// ParseQuery reads a query as the HTTP API takes it. A parameter may be left out,
// but an empty one is refused: an unset variable must not widen the question.
func ParseQuery(values url.Values) (Query, error) {
	for _, key := range []string{"nodes", "since", "until"} {
		if values.Has(key) && values.Get(key) == "" {
			return Query{}, fmt.Errorf("%s is empty; give it a value, or leave the parameter out", key)
		}
	}
	return ParseQueryAt(values.Get("nodes"), values.Get("since"), values.Get("until"), time.Now())
}

// ParseQueryAt reads a host list and two times, any of which may be empty. The
// times count from now, and are in its zone.
func ParseQueryAt(nodes, since, until string, now time.Time) (query Query, err error) {
	if nodes != "" {
		if query.Nodes, err = hostlist.Expand(nodes); err != nil {
			return query, fmt.Errorf("nodes: %w", err)
		}
	}
	switch {
	case since == "" && until == "":
		return query, nil
	case since == "":
		return query, errors.New("until needs since, as in --since 03:10 --until 03:15")
	}
	w := &query.Window
	if w.Since, err = parseTime(since, now, now); err != nil {
		return query, fmt.Errorf("since %w", err)
	}
	if until != "" { // a time of day is the first one after since
		latest := w.Since.AddDate(0, 0, 1).Add(-time.Second)
		if w.Until, err = parseTime(until, now, latest); err != nil {
			return query, fmt.Errorf("until %w", err)
		}
	}
	switch {
	case w.Since.After(now):
		err = fmt.Errorf("since is %s, which is yet to come; check the date and the time zone",
			w.Since.Format(time.RFC3339))
	case until != "" && w.Until.Before(w.Since):
		err = errors.New("until is before since; swap them")
	}
	return query, err
}

var (
	timeLayouts = []string{
		time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04",
		time.DateTime, "2006-01-02 15:04", "2006-01-02 15:04:05Z07:00", time.DateOnly,
	}
	clockLayouts = []string{time.TimeOnly, "15:04"}
)

// parseTime reads a time or a duration ago. A time of day means its last occurrence up to latest.
func parseTime(text string, now, latest time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if ago, err := time.ParseDuration(strings.TrimPrefix(strings.TrimSuffix(text, " ago"), "-")); err == nil {
		return now.Round(0).Add(-ago), nil
	}
	seconds, err := strconv.ParseInt(strings.TrimPrefix(text, "@"), 10, 64)
	if err == nil && seconds > 1e9 && seconds < 1e10 {
		return time.Unix(seconds, 0), nil
	}
	if text == "now" {
		return now.Round(0), nil
	}
	for _, layout := range timeLayouts {
		if at, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return at, nil
		}
	}
	for _, layout := range clockLayouts {
		if clock, err := time.Parse(layout, text); err == nil {
			year, month, day := latest.In(now.Location()).Date()
			at := time.Date(year, month, day, clock.Hour(), clock.Minute(), clock.Second(), 0, now.Location())
			if at.After(latest) {
				at = at.AddDate(0, 0, -1)
			}
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("is %.80q, which is no time; "+
		"write it as in 03:10, 2026-01-02T03:10:00 or 15m (ago)", text)
}

// Values are the query as the HTTP API takes it.
func (q Query) Values() url.Values {
	values := url.Values{}
	if len(q.Nodes) > 0 {
		values.Set("nodes", strings.Join(q.Nodes, ","))
	}
	for key, at := range map[string]time.Time{"since": q.Window.Since, "until": q.Window.Until} {
		if !at.IsZero() {
			values.Set(key, at.Format(time.RFC3339Nano))
		}
	}
	return values
}
