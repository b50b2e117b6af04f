package health

import (
	"math"
	"time"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// These say what is abnormal for one link or host. docs/reference/verdict.md explains them.
const (
	// spreads is by how many usual deviations a reading must be worse. One healthy reading in a hundred is.
	spreads = 2.33
	// softwareDelay is what a healthy host may add to a round trip that needs its CPU.
	softwareDelay = 5 * time.Millisecond

	// readingTime is the stretch of which a latency link's best run is one reading.
	// Noise only makes runs worse.
	readingTime = 4 * time.Second
	// Confirmed is how many slow readings in a row are more than chance.
	Confirmed = 3
	// learningTime is for how long a new link's baseline is the mean of its readings.
	// From then on it follows them within baselineMemory, and never while the link is slow.
	learningTime   = 10 * time.Minute
	baselineMemory = 7 * 24 * time.Hour
	// WatchedTime is how long an attempt counts towards an all-clear.
	WatchedTime = 15 * time.Minute

	// MostBackground is the highest share of attempts that a healthy link loses.
	MostBackground = 1e-3
	// Alike is the factor within which two rates of loss are the same.
	Alike = 3

	// lateTimer is well above the millisecond by which Go's timers miss on an idle host.
	lateTimer = 4 * time.Millisecond
	// longPause is just under the default acknowledgement timeout, from which a pause makes a peer resend.
	longPause = 50 * time.Millisecond
	// LongTransfer is well past the default max_duration. What is still queued by then delays other probes.
	LongTransfer = 400 * time.Millisecond
	// contended is the share of time, waited for a CPU or stolen, from which a host is busy.
	contended = 0.5
)

// leastFactor is the least slowdown that is worth a finding, on a NIC and in software.
var leastFactor = map[probe.Kind][2]float64{
	probe.Latency:   {2, 4},
	probe.Bandwidth: {1 / 0.9, 2},
	probe.CM:        {10, 10},
}

// hostWaits is how many round trips through the hosts' CPUs one reading has. A transfer outlasts their delays.
var hostWaits = map[probe.Kind]float64{probe.Latency: 1, probe.CM: 4}

// Tolerance is the factor by which a link may be worse than the expected level, and still be healthy.
// A spread of 0 is unknown, and gets the widest tolerance.
func Tolerance(kind probe.Kind, software bool, spread, expected float64) float64 {
	least := leastFactor[kind][0]
	if software || spread == 0 {
		least = leastFactor[kind][1]
	}
	if software && expected > 0 {
		least = max(least, 1+hostWaits[kind]*softwareDelay.Seconds()/expected)
	}
	return max(least, math.Exp(spreads*spread))
}

// IsLoss reports whether one measurement lost more attempts than a healthy link does.
func IsLoss(lost, attempts int) bool {
	return lost >= Confirmed && float64(lost) > Alike*MostBackground*float64(attempts)
}

// Worse is how many times worse a level is than another, or 1 if either is unknown.
func Worse(kind probe.Kind, level, than float64) float64 {
	switch {
	case level <= 0 || than <= 0:
		return 1
	case kind == probe.Bandwidth:
		return than / level
	default:
		return level / than
	}
}
