package probe

import (
	"slices"
	"time"
)

const (
	// By default a sample is a stall from stallFactor times the baseline, but never below minStall.
	stallFactor = 50
	minStall    = time.Millisecond
	// jitter is the least by which a slow sample exceeds twice the baseline.
	jitter = 10 * time.Microsecond
)

// StallsAt returns the round trip from which a sample counts as a stall, on a
// link whose median is baseline.
func (s Spec) StallsAt(baseline time.Duration) time.Duration {
	if s.StallThreshold > 0 {
		return s.StallThreshold
	}
	return max(minStall, min(stallFactor*baseline, 4096*time.Nanosecond<<s.AckTimeout))
}

// classifier sorts a link's raw samples into latency, stalls and host delay.
type classifier struct {
	spec     *Spec
	baseline time.Duration // a running median; 0 until the first sample
}

// slowAfter is the round trip from which a sample is slow.
func (c *classifier) slowAfter() time.Duration { return 2*c.baseline + jitter }

// addSamples adds round trips to result. unwatched is the part of each in which
// the host was not polling. A slow sample is withheld if that part makes up at
// least half of its excess over the baseline.
func (c *classifier) addSamples(result *Result, roundTrips, unwatched []time.Duration) {
	if c.baseline == 0 && len(roundTrips) > 0 {
		c.baseline = firstBaseline(roundTrips, unwatched)
	}
	result.Attempts += len(roundTrips)
	for i, roundTrip := range roundTrips {
		excess := roundTrip - c.baseline
		if roundTrip > c.slowAfter() && unwatched[i] >= excess/2 {
			result.HostDelays = append(result.HostDelays, min(unwatched[i], excess))
			result.Withheld = append(result.Withheld, roundTrip)
			continue
		}
		result.Samples = append(result.Samples, roundTrip)
		if roundTrip >= c.spec.StallsAt(c.baseline) {
			result.Stalls++
		}
		c.updateBaseline(roundTrip)
	}
}

// firstBaseline is the median, with any host delay above minStall taken off each sample.
func firstBaseline(roundTrips, unwatched []time.Duration) time.Duration {
	capped := make([]time.Duration, len(roundTrips))
	for i, roundTrip := range roundTrips {
		capped[i] = min(roundTrip, roundTrip-unwatched[i]+minStall)
	}
	slices.Sort(capped)
	return max(1, capped[(len(capped)-1)/2])
}

// updateBaseline takes a small step towards the sample, and so settles at the
// median. It falls quickly if the first baseline was a stall.
func (c *classifier) updateBaseline(roundTrip time.Duration) {
	step := c.baseline/16 + 1
	switch {
	case roundTrip > c.baseline:
		c.baseline += step
	case roundTrip < c.baseline/8:
		c.baseline /= 2
	default:
		c.baseline = max(1, c.baseline-step)
	}
}

// addTransfer adds a transfer to result. Its rate is withheld if the wire stood
// idle, waiting for this host to post, for half of the time and at least minStall.
func addTransfer(result *Result, bytes int64, duration, starved time.Duration) {
	if bytes == 0 {
		return
	}
	result.Attempts = 1
	result.Bytes = bytes
	if starved >= duration/2 && starved >= minStall {
		result.HostDelays = append(result.HostDelays, starved)
		return
	}
	result.BytesPerSecond = float64(bytes) / max(duration, 1).Seconds()
}
