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
	return format.Duration(time.Duration(math.Round(level * 1e9)))
}

// Period formats a window in local time, in which people give --since.
func Period(window api.Window) string {
	since, until, layout := window.Since.Local(), window.Until.Local(), time.DateTime
	if since.Format(time.DateOnly) == until.Format(time.DateOnly) {
		layout = time.TimeOnly
	}
	return "from " + since.Format(time.DateTime) + " to " + until.Format(layout+" MST")
}
