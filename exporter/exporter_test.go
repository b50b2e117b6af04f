package exporter

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"go.uber.org/goleak"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	noon  = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)
	kinds = []probe.Kind{probe.Latency, probe.Bandwidth, probe.CM}
)

func linkTo(dst string, kind probe.Kind, path int) probe.LinkID {
	return probe.LinkID{SrcRail: "rail0", Dst: dst, DstRail: "rail1", Probe: string(kind), Kind: kind, Path: path}
}

func success(kind probe.Kind) *probe.Result {
	switch kind {
	case probe.Bandwidth:
		return &probe.Result{Attempts: 1, BytesPerSecond: 45e9}
	case probe.CM:
		result := &probe.Result{Attempts: 1, Samples: []time.Duration{2 * time.Millisecond}}
		for step := range cmStep.expectedValues {
			result.Steps = append(result.Steps, probe.Step{Name: fmt.Sprint("step", step), Each: result.Samples})
		}
		return result
	default:
		return &probe.Result{Attempts: 5, Samples: []time.Duration{2800, 2900, 3000, 3100, 9000}}
	}
}

func addHealthyLink(e *Exporter, id probe.LinkID, pathMTU int) *Link {
	link := e.Link(id)
	link.Connected(1, pathMTU)
	link.Record(time.Now(), success(id.Kind))
	return link
}

// scrape holds metrics by their names, less the prefix.
type scrape map[string]*dto.MetricFamily

func scrapeOf(t *testing.T, e *Exporter) scrape {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(e)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	s := scrape{}
	for _, family := range families {
		s[strings.TrimPrefix(family.GetName(), "rdmaprobe_")] = family
	}
	return s
}

// series counts the lines of the text format.
func (s scrape) series() (count int) {
	for _, family := range s {
		for _, metric := range family.Metric {
			count++
			if h := metric.Histogram; h != nil {
				count += len(h.Bucket) + 2
			}
		}
	}
	return count
}

// want checks a family's series, each written as "LABEL=VALUE". The value of a histogram is its count.
func (s scrape) want(t *testing.T, name, label string, want ...string) {
	t.Helper()
	var got []string
	for _, m := range s[name].GetMetric() {
		i := slices.IndexFunc(m.Label, func(pair *dto.LabelPair) bool { return pair.GetName() == label })
		value := m.Gauge.GetValue() + m.Counter.GetValue() + float64(m.Histogram.GetSampleCount())
		got = append(got, fmt.Sprintf("%s=%.0f", m.Label[i].GetValue(), value))
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s by %s = %q, want %q", name, label, got, want)
	}
}

func TestScopeDecidesWhichLinksShareSeries(t *testing.T) {
	for railScope, want := range map[bool]struct{ latency, mtu []string }{
		false: {latency: []string{"b=10", "c=5"}, mtu: []string{"b=1024", "c=4096"}},
		true:  {latency: []string{"=15"}},
	} {
		e := New(Options{RailScope: railScope})
		addHealthyLink(e, linkTo("b", probe.Latency, 0), 1024)
		addHealthyLink(e, linkTo("b", probe.Latency, 1), 4096)
		addHealthyLink(e, linkTo("c", probe.Latency, 0), 4096)
		s := scrapeOf(t, e)
		s.want(t, "latency_seconds", "dst", want.latency...)
		s.want(t, "path_mtu_bytes", "dst", want.mtu...)
		s.want(t, "up", "dst", "b=1", "b=1", "c=1")
	}
}

func TestAggregateByRailMovesOldAndNewLinksAndKeepsTheirOwnCounts(t *testing.T) {
	e := New(Options{})
	old := addHealthyLink(e, linkTo("b", probe.Latency, 0), 4096)
	e.AggregateByRail()
	old.Record(noon, success(probe.Latency))
	e.AggregateByRail()
	addHealthyLink(e, linkTo("c", probe.Latency, 0), 4096)

	s := scrapeOf(t, e)
	s.want(t, "latency_seconds", "dst", "=10")
	s.want(t, "attempts_total", "dst", "b=10", "c=5")
}

func TestALinksStatusAndSeriesFollowItsResults(t *testing.T) {
	e := New(Options{})
	link := e.Link(probe.LinkID{Dst: "b"})
	for _, step := range []struct {
		result *probe.Result
		state  probe.State
		up     []string
	}{
		{&probe.Result{Reason: probe.NoControl}, probe.Skipped, nil},
		{&probe.Result{Attempts: 2, Failures: 2, Reason: probe.Timeout}, probe.Down, []string{"b=0"}},
		{&probe.Result{Attempts: 3, Stalls: 1, Samples: []time.Duration{9e6, 2e3, 3e3}}, probe.Up, []string{"b=1"}},
		{&probe.Result{Reason: probe.Busy}, probe.Up, []string{"b=1"}},
	} {
		link.Record(noon, step.result)
		if link.State() != step.state {
			t.Errorf("after %+v the link is %s", step.result, link.State())
		}
		scrapeOf(t, e).want(t, "up", "dst", step.up...)
	}
	s := scrapeOf(t, e)
	s.want(t, "attempts_total", "kind", "latency=5")
	s.want(t, "failures_total", "dst", "b=2")
	s.want(t, "stalls_total", "dst", "b=1")
	s.want(t, "skips_total", "reason", "busy=1", "no_control=1")
	if recent, later := link.Status(noon), link.Status(noon.Add(time.Minute)); recent.RecentLatency != 3e-6 ||
		later.RecentLatency != 0 || len(link.RecentSamples(noon)) != 3 {
		t.Errorf("the status is %+v, and a minute later %+v", recent, later)
	}
}

func TestCountSeriesMatchesAHealthyScrape(t *testing.T) {
	for _, options := range []Options{
		{}, {RailScope: true}, {Histograms: NativeOnly}, {Histograms: ClassicOnly, CMBuckets: []float64{2, 1, 2}},
	} {
		e := New(options)
		var ids []probe.LinkID
		for i := range 36 {
			id := linkTo(fmt.Sprint("n", i/12), kinds[i%3], i/3%2)
			id.SrcRail = fmt.Sprint("rail", i/6%2)
			ids = append(ids, id)
			addHealthyLink(e, id, 4096)
		}
		if got, want := CountSeries(options, ids), scrapeOf(t, e).series(); got != want {
			t.Errorf("%+v: counted %d series, scraped %d", options, got, want)
		}
	}
}

func TestSeriesAreDeletedWithTheirLastLinkAndTheirRail(t *testing.T) {
	for _, kind := range kinds {
		e := New(Options{})
		first := addHealthyLink(e, linkTo("b", kind, 0), 4096)
		second := e.Link(linkTo("b", kind, 1))
		e.CountFailedStep("rail0", "connect")
		first.Record(noon, &probe.Result{Reason: probe.Budget})
		first.Close()
		first.Close()
		scrapeOf(t, e).want(t, "skips_total", "reason", "budget=1")

		second.Close()
		second.Record(noon, &probe.Result{Reason: probe.Busy})
		second.Connected(1, 4096)
		left := slices.Sorted(maps.Keys(scrapeOf(t, e)))
		if want := []string{"cm_step_failures_total", "host_delay_seconds"}; !slices.Equal(left, want) {
			t.Errorf("%s: %q are left, want %q", kind, left, want)
		}
		e.RemoveRail("rail0")
		if held := len(e.links) + len(e.sets); held > 0 {
			t.Errorf("%s: %d entries outlive their links and rail", kind, held)
		}
	}
}

func TestSetGroupRelabelsEverySeries(t *testing.T) {
	e := New(Options{Group: "old"})
	addHealthyLink(e, linkTo("b", probe.Latency, 0), 4096)
	e.ObserveHostDelay("rail0", -time.Second)
	e.SetGroup("new")
	s := scrapeOf(t, e)
	s.want(t, "up", "src_group", "new=1")
	s.want(t, "host_delay_seconds", "src_group", "new=1")
}

func TestUnknownReasonNeverBecomesALabel(t *testing.T) {
	e := New(Options{})
	e.Link(linkTo("b", probe.Latency, 0)).Record(noon, &probe.Result{Attempts: 2, Failures: 2, Reason: "free text"})
	scrapeOf(t, e).want(t, "failure_reasons_total", "reason", "local_error=2", "retry_exceeded=0", "timeout=0")
}

func TestInvalidUTF8IsSpeltOutInLabels(t *testing.T) {
	e := New(Options{Node: "a\xff", Group: "r\xff"})
	for _, dst := range []string{"é\xfe", "é\xff"} {
		id := probe.LinkID{SrcRail: "r\xff", Dst: dst, DstGroup: "\xff", DstRail: "\xff", Probe: "\xff", Kind: probe.CM}
		addHealthyLink(e, id, 1024)
	}
	e.CountFailedStep("r\xff", "\xff")
	s := scrapeOf(t, e)
	s.want(t, "cm_setup_seconds", "dst", `é\xfe=1`, `é\xff=1`)
	s.want(t, "up", "dst", `é\xfe=1`, `é\xff=1`)
}

func TestRecordingDoesNotAllocate(t *testing.T) {
	e := New(Options{})
	for _, kind := range kinds {
		link := e.Link(linkTo("b", kind, 0))
		results := []*probe.Result{
			success(kind),
			{Attempts: 1, HostDelays: []time.Duration{time.Millisecond}},
			{Attempts: 1, Failures: 1, Reason: probe.PeerDown},
			{Reason: probe.Busy},
		}
		allocations := testing.AllocsPerRun(100, func() {
			for _, result := range results {
				link.Record(noon, result)
			}
			link.Connected(1, 4096)
			e.ObserveHostDelay("rail0", 80*time.Microsecond)
		})
		if allocations > 0 {
			t.Errorf("%s: %v allocations in each round of results", kind, allocations)
		}
	}
}

func TestHistogramsHaveTheChosenForms(t *testing.T) {
	for _, forms := range []HistogramForms{NativeAndClassic, NativeOnly, ClassicOnly} {
		e := New(Options{Histograms: forms})
		e.ObserveHostDelay("rail0", time.Millisecond)
		for _, kind := range kinds {
			addHealthyLink(e, linkTo("b", kind, 0), 4096)
		}
		found := 0
		for name, family := range scrapeOf(t, e) {
			if h := family.Metric[0].Histogram; h != nil {
				found++
				native, classic := len(h.PositiveDelta) > 0, len(h.Bucket) > 0
				if native == (forms == ClassicOnly) || classic == (forms == NativeOnly) {
					t.Errorf("forms %d: %s is native %t, classic %t", forms, name, native, classic)
				}
			}
		}
		if found != 5 {
			t.Errorf("forms %d: %d histogram families, want 5", forms, found)
		}
	}
}

func TestNativeHistogramsStayBounded(t *testing.T) {
	e := New(Options{})
	link := e.Link(linkTo("b", probe.Latency, 0))
	for sample := 100 * time.Nanosecond; sample < time.Minute; sample += sample / 20 {
		link.Record(noon, &probe.Result{Attempts: 1, Samples: []time.Duration{sample}})
	}
	histogram := scrapeOf(t, e)["latency_seconds"].Metric[0].Histogram
	if buckets := len(histogram.PositiveDelta); buckets == 0 || buckets > maxNativeBuckets {
		t.Errorf("%d native buckets, want 1 to %d", buckets, maxNativeBuckets)
	}
}

func TestAStalledScrapeHoldsUpNothing(t *testing.T) {
	e := New(Options{})
	link := addHealthyLink(e, linkTo("b", probe.Latency, 0), 4096)
	metrics := make(chan prometheus.Metric)
	go func() {
		e.Collect(metrics)
		close(metrics)
	}()
	for range metrics { // Collect is waiting to send the next one
		link.Record(noon, success(probe.Latency))
		e.ObserveHostDelay("rail0", 0)
		e.Link(linkTo("c", probe.Latency, 0)).Close()
	}
	if attempts := link.Status(noon).Attempts; attempts <= 5 {
		t.Errorf("only %d attempts were recorded", attempts)
	}
}

func TestEveryMethodRunsAlongsideScrapes(t *testing.T) {
	e := New(Options{})
	var writers sync.WaitGroup
	defer writers.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, kind := range kinds {
		writers.Go(func() {
			for ctx.Err() == nil {
				link := addHealthyLink(e, linkTo("b", kind, 0), 4096)
				e.CountFailedStep("rail0", "connect")
				link.Status(noon)
				link.Close()
				e.RemoveRail("rail0")
			}
		})
	}
	for i := range 20 {
		scrapeOf(t, e)
		e.SetGroup(fmt.Sprint(i))
		if i == 10 {
			e.AggregateByRail()
		}
	}
}

func BenchmarkRecordFiveSamples(b *testing.B) {
	link := New(Options{}).Link(linkTo("b", probe.Latency, 0))
	result, at := success(probe.Latency), noon
	b.ReportAllocs()
	for b.Loop() {
		at = at.Add(500 * time.Millisecond)
		link.Record(at, result)
	}
}
