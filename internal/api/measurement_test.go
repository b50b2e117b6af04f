package api

import (
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestStatisticsLeaveOutWhatTheHostDelayed(t *testing.T) {
	result := probe.Result{
		Attempts: 202, Withheld: []time.Duration{time.Hour, time.Hour},
		HostDelays: []time.Duration{time.Hour, time.Hour},
	}
	for i := 200; i > 0; i-- {
		result.Samples = append(result.Samples, time.Duration(i)*time.Second)
	}
	got := Summarize([]Measurement{{Spec: probe.Defaults(probe.Latency, ""), Result: result}}).Results[0]
	if want := (Statistics{Min: 1, Median: 100.5, Mean: 100.5, P99: 198, Max: 200}); *got.Statistics != want {
		t.Errorf("got %+v, want %+v", *got.Statistics, want)
	}
	if got.HostDelayed != 2 || got.RawMedian != 101.5 {
		t.Errorf("%d were withheld, and the raw median is %g", got.HostDelayed, got.RawMedian)
	}
}
