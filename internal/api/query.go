package api

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"
)

// Query says what to gather.
type Query struct {
	// Nodes are names, addresses or ports, as jobs log them; none stands for all.
	Nodes []string
	// Window may leave Until zero, for up to now.
	Window Window
}

// ParseQuery reads a query as the HTTP API takes it. A parameter may be left out,
// but an empty one is refused: an unset variable must not widen the question.
func ParseQuery(values url.Values, now time.Time) (Query, error) {
	for _, key := range []string{"nodes", "since", "until"} {
		if values.Has(key) && values.Get(key) == "" {
			return Query{}, fmt.Errorf("%s is empty; give it a value, or leave the parameter out", key)
		}
	}
	return ParseQueryAt(values.Get("nodes"), values.Get("since"), values.Get("until"), now)
}

// ParseQueryAt reads a host list and two times, any of which may be empty. The
// times count from now, and are in its zone.
func ParseQueryAt(nodes, since, until string, now time.Time) (query Query, err error) {
	if nodes != "" {
		if query.Nodes, err = splitNodes(nodes); err != nil {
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
	if w.Since, err = ParseTime(since, now); err != nil {
		return query, fmt.Errorf("since %w", err)
	}
	if until != "" {
		if w.Until, err = parseEnd(until, w.Since, now); err != nil {
			return query, fmt.Errorf("until %w", err)
		}
	}
	switch {
	case w.Since.After(now):
		err = fmt.Errorf("since is %s, which is yet to come; check the date and the time zone",
			w.Since.Format(time.RFC3339))
	case !w.Until.IsZero() && w.Until.Before(w.Since):
		err = errors.New("until is before since; swap them")
	}
	return query, err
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
