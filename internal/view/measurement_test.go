package view

import (
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestMeasurementsOfEachKindMatchGolden(t *testing.T) {
	var samples []time.Duration
	for i := range 20 {
		samples = append(samples, time.Duration(2000+i*i*10))
	}
	passed := probe.Result{
		Attempts: 21, Samples: samples, HostDelays: []time.Duration{time.Second},
		Bytes: 32 << 20, BytesPerSecond: 49e9,
		Steps: []probe.Step{{Name: "connect", Total: time.Millisecond, Each: samples}},
	}
	failed := probe.Result{Attempts: 5, Failures: 5, Reason: probe.Timeout, Detail: "no\x1b answer"}

	var out strings.Builder
	for _, kind := range []probe.Kind{probe.Latency, probe.Bandwidth, probe.CM} {
		spec := probe.Defaults(kind, "")
		testkit.Check(t, WriteMeasurements(&out, "gpu002", []api.Measurement{
			{SrcRail: "r0", DstRail: "r0", Spec: spec, Result: passed},
			{SrcRail: "r1", DstRail: "r\t2", Spec: spec, Result: failed},
		}))
	}
	testkit.Check(t, WriteHistogram(&out, api.Measurement{SrcRail: "r0", DstRail: "r0", Result: passed}))
	checkGolden(t, "measurements", out.String(), 100)
}

func TestAMeasurementThatStallsOrIsSlowIsNotCalledOK(t *testing.T) {
	stalled := probe.Result{Attempts: 200, Stalls: 28, Samples: []time.Duration{time.Microsecond}}
	latency, bandwidth := probe.Defaults(probe.Latency, ""), probe.Defaults(probe.Bandwidth, "")
	for want, m := range map[string]api.Measurement{
		"LOSSY: 28 stalls, 27 resent":        {Spec: latency, Result: stalled, Resent: new(27), Lossy: true},
		"stalls: loss, or pauses of a host":  {Spec: latency, Result: stalled},
		"the stalls are pauses and not loss": {Spec: latency, Result: stalled, Resent: new(0)},
		"SLOW: its baseline is 400 Gbit/s": {
			Spec: bandwidth, Result: probe.Result{Attempts: 1, BytesPerSecond: 5e9}, Baseline: 50e9, Slow: true,
		},
	} {
		var text strings.Builder
		testkit.Check(t, WriteMeasurements(&text, "b", []api.Measurement{m}))
		if !strings.Contains(text.String(), want) {
			t.Errorf("%q is not in:\n%s", want, &text)
		}
	}
}
