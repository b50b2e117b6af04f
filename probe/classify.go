package probe

import (
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

const (
	// By default a sample is a stall from stallFactor times the median, but never below minStall.
	stallFactor = 50
	minStall    = time.Millisecond
	// jitter is the least by which a slow sample exceeds twice the median.
	jitter = 10 * time.Microsecond
	// sharedCPU is RP_SHARED_CPU, which a sample has in place of its time without polling.
	sharedCPU = -1
)

// StallsAt returns the round trip from which a sample counts as a stall, on a
// link with the given median. It is StallThreshold if that is set. Otherwise it is
// 50 times the median, capped at the acknowledgement timeout, and at least 1 ms.
func (s Spec) StallsAt(median time.Duration) time.Duration {
	if s.StallThreshold > 0 {
		return s.StallThreshold
	}
	return max(minStall, min(stallFactor*median, 4096*time.Nanosecond<<s.AckTimeout))
}

// classifier withholds the samples that this host delayed, and counts the stalls among the rest.
type classifier struct {
	spec   *Spec
	median time.Duration // a running estimate; 0 until the first sample
}

// slowAfter is the round trip from which a sample is slow.
func (c *classifier) slowAfter() time.Duration { return 2*c.median + jitter }

// addSamples adds round trips to result. notPolling is the part of each in which
// the host was not polling. A slow sample is withheld if that part makes up at
// least half of its excess over the median. So is any that waited for a peer on the same CPU.
func (c *classifier) addSamples(result *Result, roundTrips, notPolling []time.Duration) {
	if c.median == 0 && len(roundTrips) > 0 {
		c.median = firstMedian(roundTrips, notPolling)
	}
	result.Attempts += len(roundTrips)
	for i, roundTrip := range roundTrips {
		if delay := c.hostDelay(roundTrip, notPolling[i]); delay > 0 {
			result.HostDelays = append(result.HostDelays, delay)
			result.Withheld = append(result.Withheld, roundTrip)
			continue
		}
		result.Samples = append(result.Samples, roundTrip)
		if roundTrip >= c.spec.StallsAt(c.median) {
			result.Stalls++
		}
		c.updateMedian(roundTrip)
	}
}

// hostDelay is 0 for a sample that is not withheld.
func (c *classifier) hostDelay(roundTrip, notPolling time.Duration) time.Duration {
	switch excess := roundTrip - c.median; {
	case notPolling == sharedCPU:
		return roundTrip
	case roundTrip > c.slowAfter() && notPolling >= excess/2:
		return min(notPolling, excess)
	default:
		return 0
	}
}

// firstMedian is the median of the first run, with any host delay above minStall taken off each sample.
func firstMedian(roundTrips, notPolling []time.Duration) time.Duration {
	capped := make([]time.Duration, len(roundTrips))
	for i, roundTrip := range roundTrips {
		capped[i] = min(roundTrip, roundTrip-notPolling[i]+minStall)
	}
	slices.Sort(capped)
	return max(1, capped[(len(capped)-1)/2])
}

// updateMedian takes a small step towards the sample, and so settles at the
// median. It falls quickly if the first median was a stall.
func (c *classifier) updateMedian(roundTrip time.Duration) {
	step := c.median/16 + 1
	switch {
	case roundTrip > c.median:
		c.median += step
	case roundTrip < c.median/8:
		c.median /= 2
	default:
		c.median = max(1, c.median-step)
	}
}

// wireTime is how long the bytes take at the port's rate. It is 0 if that is unknown, or if software sets the pace.
func wireTime(bytes int64, on transport.Info) time.Duration {
	if on.BytesPerSecond <= 0 || on.NeedsPolling {
		return 0
	}
	return time.Duration(min(float64(bytes)/on.BytesPerSecond, time.Hour.Seconds()) * float64(time.Second))
}

// minPause is the shortest gap between polls that counts as a pause of the host, in a transfer that
// takes atLineRate. A shorter one costs the rate under 5%, or else may be the loop's own pace.
func minPause(atLineRate time.Duration) time.Duration {
	const slowestTurn = 50 * time.Microsecond
	if atLineRate == 0 {
		return minStall
	}
	return min(max(atLineRate/20, slowestTurn), minStall)
}

// addTransfer adds a transfer to result. starved is how long the wire stood idle, waiting for this host
// to post. The rate is withheld if that makes up at least half of the time beyond atLineRate.
func addTransfer(result *Result, bytes int64, duration, starved, atLineRate time.Duration) {
	if bytes == 0 {
		return
	}
	result.Attempts = 1
	result.Bytes = bytes
	if starved >= (duration-atLineRate)/2 && starved >= minPause(atLineRate) {
		result.HostDelays = append(result.HostDelays, starved)
		return
	}
	result.BytesPerSecond = float64(bytes) / max(duration, 1).Seconds()
}
