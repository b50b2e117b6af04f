package exporter

import (
	"cmp"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// A family is one metric name.
type family struct {
	name, help string
	level      level
	kinds      []probe.Kind // the probes that have it; nil for all
	counter    bool

	// label is a label beyond those of the level. Its initialValues are exported
	// from 0, so that increase() sees their first event. Others appear on first
	// use, and a healthy probe uses expectedValues of them.
	label          string
	initialValues  []string
	expectedValues int

	// A histogram has default classic bounds, and the widest ratio of one native bound to the next.
	buckets []float64
	growth  float64

	// value reads a family of the level perLink from the link's status.
	value func(*probe.LinkStatus) (value float64, known bool)
}

const (
	durationGrowth  = 1.1  // 8 buckets to a doubling
	bandwidthGrowth = 1.03 // 32 buckets to a doubling, to show a link that is 5% short of its line rate
)

// families is the table of all metrics, from which scrapes and [CountSeries] are made.
// The families that code refers to by name are defined below it.
var families = []*family{
	latency, bandwidth, cmSetup, cmStep, hostDelay,
	failureReasons, stepFailures, skips, connects, lastSuccess, pathMTU, up,
	{
		name: "rdmaprobe_attempts_total", level: perLink, counter: true,
		help:  "Latency samples, transfers or connections attempted.",
		value: func(s *probe.LinkStatus) (float64, bool) { return float64(s.Attempts), true },
	}, {
		name: "rdmaprobe_failures_total", level: perLink, counter: true,
		help:  "Attempts that failed.",
		value: func(s *probe.LinkStatus) (float64, bool) { return float64(s.Failures), true },
	}, {
		name: "rdmaprobe_stalls_total", level: perLink, counter: true,
		help:  "Latency samples that reached the stall threshold.",
		value: func(s *probe.LinkStatus) (float64, bool) { return float64(s.Stalls), true },
	}, {
		name: "rdmaprobe_recent_latency_seconds", level: perLink, kinds: []probe.Kind{probe.Latency},
		help:  "Median round trip of the last 30 seconds.",
		value: func(s *probe.LinkStatus) (float64, bool) { return s.RecentLatency, s.RecentLatency > 0 },
	}, {
		name: "rdmaprobe_last_bandwidth_bytes_per_second", level: perLink, kinds: []probe.Kind{probe.Bandwidth},
		help:  "Payload rate of the last transfer that was measured.",
		value: func(s *probe.LinkStatus) (float64, bool) { return s.LastBytesPerSecond, s.LastBytesPerSecond > 0 },
	},
}

// The default buckets are few, since each bound is one more series in every histogram of its family.
var (
	latency = &family{
		name: "rdmaprobe_latency_seconds", level: perPeerProbe, kinds: []probe.Kind{probe.Latency},
		help:   "Full round trip of each latency sample.",
		growth: durationGrowth,
		buckets: []float64{
			1e-6, 1.5e-6, 2e-6, 2.5e-6, 3e-6, 4e-6, 5e-6, 6e-6, 8e-6, 10e-6, 12e-6, 15e-6, 20e-6, 25e-6,
			50e-6, 100e-6, 250e-6, 500e-6, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5,
		},
	}
	bandwidth = &family{
		name: "rdmaprobe_bandwidth_bytes_per_second", level: perPeerProbe, kinds: []probe.Kind{probe.Bandwidth},
		help:   "Payload rate of each transfer, from first post to last completion.",
		growth: bandwidthGrowth,
		// Each line rate has a bound at 80% of it, and from 100 Gbit/s one at 90% too.
		buckets: megabitsToBytes(
			8, 25, 100, 300, 800, 1e3, 2.5e3, 5e3, 8e3, 10e3, 20e3, 25e3, 40e3, 50e3,
			80e3, 90e3, 100e3, 160e3, 180e3, 200e3, 320e3, 360e3, 400e3, 640e3, 720e3, 800e3,
		),
	}
	cmSetup = &family{
		name: "rdmaprobe_cm_setup_seconds", level: perPeerProbe, kinds: []probe.Kind{probe.CM},
		help:    "Time to set up each connection of a cm probe, from create_id through establish.",
		growth:  durationGrowth,
		buckets: []float64{100e-6, 250e-6, 500e-6, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5},
	}
	cmStep = &family{
		name: "rdmaprobe_cm_step_seconds", level: perRailProbe, kinds: []probe.Kind{probe.CM},
		help:  "Time of each step in setting up and tearing down a connection of a cm probe.",
		label: "step", expectedValues: 12, // from create_id to destroy
		growth:  durationGrowth,
		buckets: []float64{10e-6, 50e-6, 250e-6, 1e-3, 5e-3, 0.025, 0.1, 0.5, 2.5},
	}
	hostDelay = &family{
		name: "rdmaprobe_host_delay_seconds", level: perRail,
		help:    "Delay caused by this host and not the fabric: late timers, and samples withheld for it.",
		growth:  durationGrowth,
		buckets: []float64{10e-6, 100e-6, 500e-6, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.1, 0.5, 2.5},
	}
	failureReasons = &family{
		name: "rdmaprobe_failure_reasons_total", level: perPeerProbe, counter: true,
		help:  "Failed attempts, by reason.",
		label: "reason", initialValues: []string{string(probe.RetryExceeded), string(probe.Timeout)},
	}
	stepFailures = &family{
		name: "rdmaprobe_cm_step_failures_total", level: perRail, counter: true, label: "step",
		help: "Connects, of cm probes and of persistent links, that failed in a step.",
	}
	skips = &family{
		name: "rdmaprobe_skips_total", level: perPeerProbe, counter: true, label: "reason",
		help: "Runs that were due and made no attempt, by reason.",
	}
	connects = &family{
		name: "rdmaprobe_connects_total", level: perPeerProbe, counter: true,
		help:  "Persistent queue pairs brought up.",
		kinds: []probe.Kind{probe.Latency, probe.Bandwidth},
	}
	lastSuccess = &family{
		name: "rdmaprobe_last_success_timestamp_seconds", level: perPeerProbe,
		help: "Unix time of the last run in which an attempt succeeded.",
	}
	pathMTU = &family{
		name: "rdmaprobe_path_mtu_bytes", level: perPair,
		help: "Least path MTU agreed between two rails.",
	}
	up = &family{
		name: "rdmaprobe_up", level: perLink,
		help: "Whether the link's last attempt succeeded. Absent while it has none, or is only skipped.",
		value: func(s *probe.LinkStatus) (float64, bool) {
			if s.State == probe.Up {
				return 1, true
			}
			return 0, s.State == probe.Down
		},
	}
)

func megabitsToBytes(rates ...float64) []float64 {
	for i := range rates {
		rates[i] *= 1e6 / 8
	}
	return rates
}

func (f *family) appliesTo(kind probe.Kind) bool {
	return f.kinds == nil || slices.Contains(f.kinds, kind)
}

// CountSeries returns how many series a text scrape of an exporter holds once
// each of the links has connected and succeeded. Failures and skips add one
// for each further reason.
func CountSeries(options Options, links []probe.LinkID) int {
	options = options.sortBuckets()
	count := 0
	counted := map[setKey]bool{}
	for _, id := range links {
		id.Kind = cmp.Or(id.Kind, probe.Latency)
		for level := range level(len(levelLabels)) {
			key := options.setKey(level, id)
			if counted[key] || level == perPair && options.RailScope {
				continue
			}
			if level != perLink { // no two links are alike, so they need no entry
				counted[key] = true
			}
			for _, f := range families {
				if f.level == level && f.appliesTo(id.Kind) {
					count += options.seriesInSet(f)
				}
			}
		}
	}
	return count
}

func (o *Options) seriesInSet(f *family) int {
	count := 1
	if f.label != "" {
		count = len(f.initialValues) + f.expectedValues
	}
	if f.buckets != nil {
		count *= len(o.buckets(f)) + 3 // +Inf, the sum and the count
	}
	return count
}
