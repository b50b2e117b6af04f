package main

import "time"

// timing holds every duration in the generated files, as Prometheus writes them.
type timing struct {
	scrape string
	// The intervals of the rule groups.
	fast, slow string

	// Windows. A link is down when no scrape in one outage has found it up.
	outage, measured, rate, history string
	// The two times at which a link's own past is read.
	lately, yesterday string
	// How long a node stays excused after its daemon, or its maintenance, was last missed.
	absenceGrace, maintenanceGrace string

	// How long an alert is pending. confirm outlasts the scrapes and evaluations
	// in which only some of a fault's links show it. sustain is no shorter than
	// any window, so that what a fault leaves in one never fires.
	confirm, tolerate, sustain string
	// How long an alert outlives its cause.
	shortHold, longHold string

	// Alertmanager's. groupWait spans an evaluation, for the alerts of one cause to meet.
	groupWait, groupInterval, repeatInterval string
}

// newTiming gives the shipped durations, divided by speedup.
func newTiming(speedup int) timing {
	scaled := func(d time.Duration) string { return promDuration(d / time.Duration(speedup)) }
	const second, minute, hour = time.Second, time.Minute, time.Hour
	return timing{
		scrape: scaled(15 * second), fast: scaled(30 * second), slow: scaled(minute),
		outage: scaled(minute), measured: scaled(2 * minute), rate: scaled(5 * minute), history: scaled(10 * minute),
		lately: scaled(hour), yesterday: scaled(24 * hour),
		absenceGrace: scaled(2 * minute), maintenanceGrace: scaled(5 * minute),
		confirm: scaled(minute), tolerate: scaled(5 * minute), sustain: scaled(10 * minute),
		shortHold: scaled(minute), longHold: scaled(5 * minute),
		groupWait: scaled(45 * second), groupInterval: scaled(minute), repeatInterval: scaled(12 * hour),
	}
}
