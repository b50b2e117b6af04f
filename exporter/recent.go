package exporter

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	recentWindow     = 30 * time.Second
	maxRecentSamples = 256 // enough for a median
)

// recentSamples holds a link's round trips of the last 30 s, oldest first. If
// they do not all fit, it holds a random share. The zero value is ready for use.
type recentSamples struct {
	origin   time.Time
	samples  []timedSample
	halvings int      // one sample in 2^halvings is kept
	random   rand.PCG // a fixed stride would always pick the same places in a run
}

type timedSample struct {
	tenths  uint32 // of a second since the origin, which lasts 13 years
	seconds float32
}

func (r *recentSamples) tenths(t time.Time) uint32 {
	return uint32(max(0, t.Sub(r.origin)) / (time.Second / 10))
}

// expired counts the samples that are older than the window that ends now.
func (r *recentSamples) expired(now time.Time) int {
	oldest := r.tenths(now.Add(-recentWindow))
	count := 0
	for count < len(r.samples) && r.samples[count].tenths < oldest {
		count++
	}
	return count
}

func (r *recentSamples) add(now time.Time, roundTrips []time.Duration) {
	if r.origin.IsZero() {
		r.origin = now
	}
	r.samples = slices.Delete(r.samples, 0, r.expired(now))
	if r.halvings > 0 && len(r.samples) < maxRecentSamples/4 { // the link has slowed down
		r.halvings--
	}
	for _, roundTrip := range roundTrips {
		for len(r.samples) == maxRecentSamples {
			r.samples = slices.DeleteFunc(r.samples, func(timedSample) bool { return r.random.Uint64()%2 == 0 })
			r.halvings++
		}
		if r.random.Uint64()%(1<<r.halvings) == 0 {
			r.samples = append(r.samples, timedSample{r.tenths(now), float32(roundTrip.Seconds())})
		}
	}
}

// appendWindow appends the samples of the window that ends now.
func (r *recentSamples) appendWindow(seconds []float32, now time.Time) []float32 {
	for _, sample := range r.samples[r.expired(now):] {
		seconds = append(seconds, sample.seconds)
	}
	return seconds
}

// median sorts the seconds, and returns their median to the nanosecond, or 0 for none.
func median(seconds []float32) float64 {
	if len(seconds) == 0 {
		return 0
	}
	slices.Sort(seconds)
	middle := (seconds[(len(seconds)-1)/2] + seconds[len(seconds)/2]) / 2
	return math.Round(float64(middle)*1e9) / 1e9
}
