package probe

import (
	"slices"
	"time"
)

const (
	stallFactor = 50
	minStall    = time.Millisecond
	// jitter is the least by which a slow sample exceeds twice the usual one.
	jitter = 10 * time.Microsecond
)

// judge sorts a link's raw samples into latency, stalls and host delay.
type judge struct {
	usual      time.Duration // a running median; 0 until the first sample
	fixedStall time.Duration
	ackTimeout int
}

func newJudge(spec Spec) judge {
	return judge{fixedStall: spec.StallThreshold, ackTimeout: spec.AckTimeout}
}

// patience is how long a sample may take before it is slow.
func (j *judge) patience() time.Duration { return 2*j.usual + jitter }

func (j *judge) stallThreshold() time.Duration {
	if j.fixedStall > 0 {
		return j.fixedStall
	}
	return StallThreshold(j.usual, j.ackTimeout)
}

// StallThreshold is the default one of a link with a usual latency. ackTimeout is as in a Spec.
func StallThreshold(usual time.Duration, ackTimeout int) time.Duration {
	return max(minStall, min(stallFactor*usual, 4096*time.Nanosecond<<ackTimeout))
}

// samples adds round trips to result. unwatched is the part of each in which
// the host was not looking; a slow sample is withheld if that makes up at
// least half of its excess.
func (j *judge) samples(result *Result, roundTrips, unwatched []time.Duration) {
	if j.usual == 0 && len(roundTrips) > 0 {
		j.usual = firstEstimate(roundTrips, unwatched)
	}
	result.Attempts += len(roundTrips)
	for i, roundTrip := range roundTrips {
		if excess := roundTrip - j.usual; roundTrip > j.patience() && unwatched[i] >= excess/2 {
			result.HostDelays = append(result.HostDelays, min(unwatched[i], excess))
			result.Withheld = append(result.Withheld, roundTrip)
			continue
		}
		result.Samples = append(result.Samples, roundTrip)
		if roundTrip >= j.stallThreshold() {
			result.Stalls++
		}
		j.learn(roundTrip)
	}
}

// firstEstimate is the median, unless host delay has plainly inflated it.
func firstEstimate(roundTrips, unwatched []time.Duration) time.Duration {
	capped := make([]time.Duration, len(roundTrips))
	for i, roundTrip := range roundTrips {
		capped[i] = min(roundTrip, roundTrip-unwatched[i]+minStall)
	}
	slices.Sort(capped)
	return max(1, capped[(len(capped)-1)/2])
}

// learn takes a small step towards the sample, and so settles where half lie
// on either side. It drops quickly from an estimate that a stall began.
func (j *judge) learn(roundTrip time.Duration) {
	step := j.usual/16 + 1
	switch {
	case roundTrip > j.usual:
		j.usual += step
	case roundTrip < j.usual/8:
		j.usual /= 2
	default:
		j.usual = max(1, j.usual-step)
	}
}

// judgeTransfer withholds the rate of a transfer that spent half its time, and
// more than a scheduler's hiccup, waiting for this host to post.
func judgeTransfer(result *Result, bytes int64, duration, starved time.Duration) {
	if bytes == 0 {
		return
	}
	result.Attempts, result.Bytes = 1, bytes
	if starved >= duration/2 && starved >= minStall {
		result.HostDelays = append(result.HostDelays, starved)
		return
	}
	result.BytesPerSecond = float64(bytes) / max(duration, 1).Seconds()
}
