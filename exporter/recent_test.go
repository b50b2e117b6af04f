package exporter

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestRecentSamplesAreThoseOfTheWindow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		perRun := rapid.IntRange(1, 40).Draw(t, "samples")
		interval := time.Duration(rapid.IntRange(2, 600).Draw(t, "tenths")) * time.Second / 10
		runs := rapid.IntRange(1, 400).Draw(t, "runs")
		now := noon.Add(time.Duration(runs) * interval)
		var recent recentSamples
		var want []float32
		for i := 1; i <= runs; i++ {
			at := noon.Add(time.Duration(i) * interval)
			recent.add(at, slices.Repeat([]time.Duration{time.Duration(i) * time.Second}, perRun))
			if now.Sub(at) <= recentWindow {
				want = append(want, slices.Repeat([]float32{float32(i)}, perRun)...)
			}
		}

		got := recent.appendWindow(nil, now)
		switch {
		case len(want) <= maxRecentSamples:
			if !slices.Equal(got, want) {
				t.Fatalf("got %v, want %v", got, want)
			}
		case len(got) > maxRecentSamples, len(got) < maxRecentSamples/8, got[0] < want[0]:
			t.Fatalf("%v is no share of %d samples from %v on", got, len(want), want[0])
		case got[len(got)/2] < want[len(want)/8], got[len(got)/2] > want[len(want)*7/8]:
			t.Fatalf("%v favours one end of %v to %v", got, want[0], want[len(want)-1])
		}
		if len(recent.appendWindow(nil, now.Add(recentWindow+time.Second))) > 0 {
			t.Fatal("samples outlast the window")
		}
	})
}

func TestALinkThatSlowsDownKeepsEverySampleAgain(t *testing.T) {
	var recent recentSamples
	recent.add(noon, make([]time.Duration, 100*maxRecentSamples))
	now := noon
	for range 120 {
		now = now.Add(time.Second)
		recent.add(now, []time.Duration{time.Microsecond})
	}
	if got := recent.appendWindow(nil, now); len(got) != 31 {
		t.Errorf("it holds %d of the last 31 samples", len(got))
	}
}
