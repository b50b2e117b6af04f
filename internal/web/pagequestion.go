package web

import (
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
)

const (
	// Each refresh asks every node, so an open page makes at most this many
	// requests a second of the fleet. The past is larger and changes less.
	maxAskedPerSecond = 100
	minRefresh        = 2 * time.Second
	pastRefresh       = 30 * time.Second

	maxZoneOffset = 18 * 60 * 60 // in seconds
)

// parseQuestion reads the nodes and the window that the page asks about. A window gets
// both of its ends, in whole seconds and in the browser's zone, for the page to keep in its URL.
func parseQuestion(asked url.Values, now time.Time) (api.Query, error) {
	zone := browserZone(asked)
	query, err := api.ParseQueryAt(asked.Get("nodes"), asked.Get("since"), asked.Get("until"), now.In(zone))
	if err != nil {
		return api.Query{}, statusError{err, http.StatusUnprocessableEntity}
	}
	window := &query.Window
	if window.IsZero() {
		return query, nil
	}
	if window.Until.IsZero() || window.Until.After(now) {
		window.Until = now
	}
	window.Since = window.Since.Truncate(time.Second).In(zone)
	window.Until = window.Until.Truncate(time.Second).In(zone)
	return query, nil
}

// browserZone prefers the zone's name, which also gives the offset before a change of the clocks.
// A host without a zone database falls back to the present offset.
func browserZone(asked url.Values) *time.Location {
	if name := asked.Get("zone"); name != "" {
		if zone, err := time.LoadLocation(name); err == nil {
			return zone
		}
	}
	offset, err := strconv.Atoi(asked.Get("offset"))
	if err != nil || offset < -maxZoneOffset || offset > maxZoneOffset {
		return time.UTC
	}
	return time.FixedZone("", offset)
}

// refresh is how long the page waits before it asks the same question again.
func refresh(snapshot *api.Snapshot) time.Duration {
	least := minRefresh
	if !snapshot.Window.IsZero() {
		least = pastRefresh
	}
	return max(least, time.Duration(len(snapshot.Nodes))*time.Second/maxAskedPerSecond)
}
