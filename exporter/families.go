package exporter

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rdmaprobed/rdmaprobed/internal/series"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// The widest step from one native bucket to the next. Bandwidth needs the
	// finer one: a link 5% short of its line rate is news.
	durationGrowth  = 1.1  // 8 buckets to a doubling
	bandwidthGrowth = 1.03 // 32 buckets to a doubling

	// A native histogram that outgrows its buckets starts afresh if it is this
	// old, and halves its resolution until then.
	maxNativeBuckets = 160
	nativeResetAge   = time.Hour
)

// families are the metrics that are updated as results arrive.
type families struct {
	byKind       map[probe.Kind]*prometheus.HistogramVec
	cmStep       *prometheus.HistogramVec
	hostDelay    *prometheus.HistogramVec
	failures     *prometheus.CounterVec
	stepFailures *prometheus.CounterVec
	skips        *prometheus.CounterVec
	connects     *prometheus.CounterVec
	lastSuccess  *prometheus.GaugeVec
}

func newFamilies(classic series.Buckets, native bool) families {
	histogram := func(name, help string, labels []string, bounds []float64, growth float64) *prometheus.HistogramVec {
		opts := prometheus.HistogramOpts{Name: name, Help: help, Buckets: bounds}
		if native {
			opts.NativeHistogramBucketFactor = growth
			opts.NativeHistogramMaxBucketNumber = maxNativeBuckets
			opts.NativeHistogramMinResetDuration = nativeResetAge
			opts.NativeHistogramMaxExemplars = -1 // none, and no memory for them
		}
		return prometheus.NewHistogramVec(opts, labels)
	}
	counter := func(name, help string, labels []string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	return families{
		byKind: map[probe.Kind]*prometheus.HistogramVec{
			probe.Latency: histogram("rdmaprobe_latency_seconds",
				"Full round trip of each latency sample.",
				linkLabels, classic.Latency, durationGrowth),
			probe.Bandwidth: histogram("rdmaprobe_bandwidth_bytes_per_second",
				"Payload rate of each transfer, from first post to last completion.",
				linkLabels, classic.Bandwidth, bandwidthGrowth),
			probe.CM: histogram("rdmaprobe_cm_setup_seconds",
				"Time to set up each connection of a cm probe, from create_id through establish.",
				linkLabels, classic.CMSetup, durationGrowth),
		},
		cmStep: histogram("rdmaprobe_cm_step_seconds",
			"Time of each step in setting up and tearing down a connection of a cm probe.",
			with(railLabels, "probe", "step"), classic.CMStep, durationGrowth),
		hostDelay: histogram("rdmaprobe_host_delay_seconds",
			"Delay caused by this host and not the fabric: late timers, and samples withheld for it.",
			railLabels, classic.HostDelay, durationGrowth),
		failures: counter("rdmaprobe_failure_reasons_total",
			"Failed attempts, by reason.", with(linkLabels, "reason")),
		stepFailures: counter("rdmaprobe_cm_step_failures_total",
			"Connects, of cm probes and of persistent links, that failed in a step.", with(railLabels, "step")),
		skips: counter("rdmaprobe_skips_total",
			"Runs that were due and made no attempt, by reason.", with(linkLabels, "reason")),
		connects: counter("rdmaprobe_connects_total",
			"Persistent queue pairs brought up.", linkLabels),
		lastSuccess: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "rdmaprobe_last_success_timestamp_seconds",
			Help: "Unix time of the last run in which an attempt succeeded.",
		}, linkLabels),
	}
}

func (f families) register(registry *prometheus.Registry) {
	for _, histograms := range f.byKind {
		registry.MustRegister(histograms)
	}
	registry.MustRegister(f.cmStep, f.hostDelay, f.failures, f.stepFailures, f.skips, f.connects, f.lastSuccess)
}
