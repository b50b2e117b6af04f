package series

import (
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
)

// Buckets are the upper bounds of each classic histogram; nil for none.
type Buckets struct {
	Latency, Bandwidth, CMSetup, CMStep, HostDelay []float64
}

// defaultBuckets are as few as will do, since each bound is one more series for
// every histogram of its family.
func defaultBuckets() Buckets {
	return Buckets{
		Latency: []float64{
			1e-6, 1.5e-6, 2e-6, 2.5e-6, 3e-6, 4e-6, 5e-6, 6e-6, 8e-6, 10e-6, 12e-6, 15e-6, 20e-6, 25e-6,
			50e-6, 100e-6, 250e-6, 500e-6, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5,
		},
		// A line rate has a bound at 80% of it, and from 100 Gbit/s one at 90% too.
		Bandwidth: megabitsToBytes(
			8, 25, 100, 300, 800, 1e3, 2.5e3, 5e3, 8e3, 10e3, 20e3, 25e3, 40e3, 50e3,
			80e3, 90e3, 100e3, 160e3, 180e3, 200e3, 320e3, 360e3, 400e3, 640e3, 720e3, 800e3,
		),
		CMSetup: []float64{100e-6, 250e-6, 500e-6, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5},
		// Coarser, since a cm probe has one of these for each step.
		CMStep:    []float64{10e-6, 50e-6, 250e-6, 1e-3, 5e-3, 0.025, 0.1, 0.5, 2.5},
		HostDelay: []float64{10e-6, 100e-6, 500e-6, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.1, 0.5, 2.5},
	}
}

func megabitsToBytes(rates ...float64) []float64 {
	for i := range rates {
		rates[i] *= 1e6 / 8
	}
	return rates
}

// ClassicBuckets returns the bounds that a config asks for.
func ClassicBuckets(cfg config.Metrics) Buckets {
	if cfg.Histograms == config.HistogramsNative {
		return Buckets{}
	}
	b := defaultBuckets()
	if len(cfg.Buckets.Latency) > 0 {
		b.Latency = slices.Clone(cfg.Buckets.Latency)
	}
	if len(cfg.Buckets.Bandwidth) > 0 {
		b.Bandwidth = slices.Clone(cfg.Buckets.Bandwidth)
	}
	if len(cfg.Buckets.CM) > 0 {
		b.CMSetup = slices.Clone(cfg.Buckets.CM)
		b.CMStep = b.CMSetup
	}
	return b
}
