package probe

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

const (
	us = time.Microsecond
	ms = time.Millisecond
)

func classified(j *classifier, roundTrip, unwatched time.Duration) (result Result) {
	j.addSamples(&result, []time.Duration{roundTrip}, []time.Duration{unwatched})
	return result
}

func TestSampleIsLatencyStallOrHostDelay(t *testing.T) {
	for name, c := range map[string]struct {
		baseline, fixed, roundTrip, unwatched time.Duration
		stalls, withheld                      int
	}{
		"baseline though unwatched":    {baseline: 5 * us, roundTrip: 6 * us, unwatched: 6 * us},
		"slow but under a millisecond": {baseline: 5 * us, roundTrip: 999 * us},
		"recovery":                     {baseline: 5 * us, roundTrip: 2 * ms, unwatched: us, stalls: 1},
		"recovery with a late wake":    {baseline: 5 * us, roundTrip: 70 * ms, unwatched: 10 * ms, stalls: 1},
		"descheduled":                  {baseline: 5 * us, roundTrip: 2 * ms, unwatched: 1990 * us, withheld: 1},
		"under fifty times baseline":   {baseline: 100 * us, roundTrip: 4999 * us},
		"fifty times baseline":         {baseline: 100 * us, roundTrip: 5 * ms, stalls: 1},
		"the ack timeout on a far one": {baseline: 40 * ms, roundTrip: 68 * ms, stalls: 1},
		"a fixed threshold":            {baseline: 5 * us, fixed: 50 * us, roundTrip: 50 * us, stalls: 1},
		"first and descheduled":        {roundTrip: 20 * ms, unwatched: 20 * ms, withheld: 1},
		"first and far":                {roundTrip: 40 * ms, unwatched: 10 * us},
	} {
		j := classifier{spec: &Spec{AckTimeout: 14, StallThreshold: c.fixed}}
		j.baseline = c.baseline
		if got := classified(&j, c.roundTrip, c.unwatched); got.Stalls != c.stalls || len(got.Withheld) != c.withheld || len(got.Samples) != 1-c.withheld {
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
		j.baseline = drawDuration(t, 1, time.Second)
		for range 20 {
			baseline, roundTrip := j.baseline, drawDuration(t, 1, 2*time.Second)
			unwatched := drawDuration(t, 0, roundTrip)
			got := classified(&j, roundTrip, unwatched)
			if got.Attempts != 1 || len(got.Samples)+len(got.Withheld) != 1 || len(got.HostDelays) != len(got.Withheld) || got.Stalls > len(got.Samples) {
				t.Fatalf("the sample is not counted once: %+v", got)
			}
			if len(got.Withheld) == 1 && (roundTrip <= 2*baseline || unwatched < roundTrip/4 || got.HostDelays[0] > unwatched || j.baseline != baseline) {
				t.Fatalf("%v, with %v unwatched and %v baseline, gave %+v and %v baseline", roundTrip, unwatched, baseline, got, j.baseline)
			}
		}
	})
}

func TestTheBaselineFollowsALastingChange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		j := classifier{spec: &Spec{}, baseline: drawDuration(t, us, time.Second)}
		now := drawDuration(t, us, time.Second)
		for range 300 {
			classified(&j, now, 0)
		}
		if (j.baseline - now).Abs() > now/8 {
			t.Fatalf("baseline is %v after 300 samples of %v", j.baseline, now)
		}
	})
}

func TestRateIsWithheldOnlyIfStarvedForLongAndForHalfTheTime(t *testing.T) {
	for _, c := range []struct {
		duration, starved time.Duration
		rate              float64
	}{{time.Second, 499 * ms, 1000}, {time.Second, 500 * ms, 0}, {ms, 900 * us, 1e6}} {
		var got Result
		addTransfer(&got, 1000, c.duration, c.starved)
		if got.BytesPerSecond != c.rate || got.Attempts != 1 || (len(got.HostDelays) == 1) != (c.rate == 0) {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}
