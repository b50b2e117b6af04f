// Package view lays out everything that the commands print for people.
package view

import (
	"math"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Level formats a probe's figure: bytes a second for bandwidth, and else seconds.
func Level(kind probe.Kind, level float64) string {
	if kind == probe.Bandwidth {
		return format.Rate(level)
	}
	return seconds(level)
}

func seconds(s float64) string { return format.Duration(time.Duration(math.Round(s * 1e9))) }

// Period formats a window in local time, in which people give --since.
func Period(window api.Window) string {
	since, until := window.Since.Local(), window.Until.Local()
	return "from " + since.Format(time.DateTime) + " to " + shortTime(until, since) + until.Format(" MST")
}

// shortTime formats a time in the zone of another, and leaves out a date that they share.
func shortTime(at, other time.Time) string {
	at = at.In(other.Location())
	if at.Format(time.DateOnly) == other.Format(time.DateOnly) {
		return at.Format(time.TimeOnly)
	}
	return at.Format(time.DateTime)
}
