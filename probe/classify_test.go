package probe

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

const (
	us = time.Microsecond
	ms = time.Millisecond
)

func classified(j *classifier, roundTrip, notPolling time.Duration) (result Result) {
	j.addSamples(&result, []time.Duration{roundTrip}, []time.Duration{notPolling})
	return result
}

func TestSampleIsLatencyStallOrHostDelay(t *testing.T) {
	for name, c := range map[string]struct {
		median, fixed, roundTrip, notPolling time.Duration
		stalls, withheld                     int
	}{
		"median though notPolling":     {median: 5 * us, roundTrip: 6 * us, notPolling: 6 * us},
		"slow but under a millisecond": {median: 5 * us, roundTrip: 999 * us},
		"recovery":                     {median: 5 * us, roundTrip: 2 * ms, notPolling: us, stalls: 1},
		"recovery with a late wake":    {median: 5 * us, roundTrip: 70 * ms, notPolling: 10 * ms, stalls: 1},
		"descheduled":                  {median: 5 * us, roundTrip: 2 * ms, notPolling: 1990 * us, withheld: 1},
		"under fifty times median":     {median: 100 * us, roundTrip: 4999 * us},
		"fifty times median":           {median: 100 * us, roundTrip: 5 * ms, stalls: 1},
		"the ack timeout on a far one": {median: 40 * ms, roundTrip: 68 * ms, stalls: 1},
		"a fixed threshold":            {median: 5 * us, fixed: 50 * us, roundTrip: 50 * us, stalls: 1},
		"first and descheduled":        {roundTrip: 20 * ms, notPolling: 20 * ms, withheld: 1},
		"a peer on the same CPU":       {median: 55 * us, roundTrip: 55 * us, notPolling: sharedCPU, withheld: 1},
		"first and far":                {roundTrip: 40 * ms, notPolling: 10 * us},
	} {
		j := classifier{spec: &Spec{AckTimeout: 14, StallThreshold: c.fixed}}
		j.median = c.median
		if got := classified(&j, c.roundTrip, c.notPolling); got.Stalls != c.stalls || len(got.Withheld) != c.withheld || len(got.Samples) != 1-c.withheld {
			t.Errorf("%s: got %+v; want %d stalls and %d withheld", name, got, c.stalls, c.withheld)
		}
	}
}

func drawDuration(t *rapid.T, least, most time.Duration) time.Duration {
	return time.Duration(rapid.Int64Range(int64(least), int64(most)).Draw(t, "nanoseconds"))
}

func TestOnlyHostDelayWithholdsASample(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		j := classifier{spec: &Spec{AckTimeout: 14}}
		j.median = drawDuration(t, 1, time.Second)
		for range 20 {
			median, roundTrip := j.median, drawDuration(t, 1, 2*time.Second)
			notPolling := drawDuration(t, 0, roundTrip)
			got := classified(&j, roundTrip, notPolling)
			if got.Attempts != 1 || len(got.Samples)+len(got.Withheld) != 1 || len(got.HostDelays) != len(got.Withheld) || got.Stalls > len(got.Samples) {
				t.Fatalf("the sample is not counted once: %+v", got)
			}
			if len(got.Withheld) == 1 && (roundTrip <= 2*median || notPolling < roundTrip/4 || got.HostDelays[0] > notPolling || j.median != median) {
				t.Fatalf("%v, with %v notPolling and %v median, gave %+v and %v median", roundTrip, notPolling, median, got, j.median)
			}
		}
	})
}

func TestTheMedianFollowsALastingChange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		j := classifier{spec: &Spec{}, median: drawDuration(t, us, time.Second)}
		now := drawDuration(t, us, time.Second)
		for range 300 {
			classified(&j, now, 0)
		}
		if (j.median - now).Abs() > now/8 {
			t.Fatalf("median is %v after 300 samples of %v", j.median, now)
		}
	})
}

func TestRateIsWithheldOnlyIfStarvedForLongAndForHalfTheTime(t *testing.T) {
	for _, c := range []struct {
		duration, starved time.Duration
		rate              float64
	}{{time.Second, 499 * ms, 1000}, {time.Second, 500 * ms, 0}, {ms, 900 * us, 1e6}} {
		var got Result
		addTransfer(&got, 1000, c.duration, c.starved, 0)
		if got.BytesPerSecond != c.rate || got.Attempts != 1 || (len(got.HostDelays) == 1) != (c.rate == 0) {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestOnAFastPortAShortPauseWithholdsTheRateOnlyIfItExplainsIt(t *testing.T) {
	const bytes = 128 << 20
	atLineRate := wireTime(bytes, transport.Info{BytesPerSecond: 400e9 / 8}) // 2.7 ms
	for name, c := range map[string]struct {
		moving, starved time.Duration
		withheld        bool
	}{
		"a pause":                            {2800 * us, 500 * us, true},
		"a pause that costs little":          {2700 * us, 100 * us, false},
		"a pause on a path at half the rate": {5400 * us, 500 * us, false},
	} {
		var got Result
		addTransfer(&got, bytes, c.moving+c.starved, c.starved, atLineRate)
		if (got.BytesPerSecond == 0) != c.withheld {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
