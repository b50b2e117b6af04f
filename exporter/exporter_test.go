package exporter

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/series"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestScopeDecidesWhichLinksShareSeries(t *testing.T) {
	for scope, want := range map[string]struct{ latency, mtu []string }{
		config.ScopePeer: {latency: []string{"b=10", "c=5"}, mtu: []string{"b=1024", "c=4096"}},
		config.ScopeRail: {latency: []string{"=15"}},
	} {
		t.Run(scope, func(t *testing.T) {
			n := newNode(config.Metrics{Scope: scope})
			for _, link := range []probe.LinkStatus{
				{LinkID: linkTo("b", probe.Latency, 0), State: probe.Up, PathMTU: 1024},
				{LinkID: linkTo("b", probe.Latency, 1), State: probe.Up, PathMTU: 4096},
				{LinkID: linkTo("c", probe.Latency, 0), State: probe.Up, PathMTU: 4096},
			} {
				n.add(link).Record(noon, success(probe.Latency))
			}
			s := n.scrape(t)
			s.want(t, "latency_seconds", "dst", want.latency...)
			s.want(t, "path_mtu_bytes", "dst", want.mtu...)
			s.want(t, "up", "dst", "b=1", "b=1", "c=1")
		})
	}
}

func TestAutoScopeTurnsToRailAtTheLimitAndStaysThere(t *testing.T) {
	for _, histograms := range []string{config.HistogramsBoth, config.HistogramsNative} {
		t.Run(histograms, func(t *testing.T) {
			auto := newNode(config.Metrics{Histograms: histograms, Scope: config.ScopeAuto})
			peer := newNode(config.Metrics{Histograms: histograms, Scope: config.ScopePeer})
			var links []api.LinkRecorder
			for i := 0; !auto.railScope.Load(); i++ {
				links = append(links, auto.addHealthyPeer(fmt.Sprint("n", i))...)
				peer.addHealthyPeer(fmt.Sprint("n", i))
				count := peer.scrape(t).series()
				if auto.census.PeerScope() != count || auto.railScope.Load() != (count > series.AutoScopeLimit) {
					t.Fatalf("peer scope has %d series; auto counts %d, rail scope %t",
						count, auto.census.PeerScope(), auto.railScope.Load())
				}
			}
			auto.scrape(t).want(t, "connects_total", "dst", slices.Repeat([]string{"=0"}, 8*3)...)

			// A link from before the switch records into the new series.
			links[0].Record(noon, &probe.Result{Reason: probe.Busy})
			auto.scrape(t).want(t, "skips_total", "dst", "=1")

			for _, link := range links {
				link.Close()
			}
			auto.Link(linkTo("b", probe.Latency, 0))
			auto.scrape(t).want(t, "latency_seconds", "dst", "=0")
		})
	}
}

func TestDefaultFanoutOnEightRailsStaysWithin6000Series(t *testing.T) {
	n := newNode(config.Metrics{})
	for i := range 16 {
		for _, link := range n.addHealthyPeer(fmt.Sprint("n", i)) {
			for _, reason := range []probe.Reason{probe.Busy, probe.Budget, probe.NoControl, probe.PeerStopped} {
				link.Record(noon, &probe.Result{Reason: reason})
			}
			for _, reason := range []probe.Reason{probe.PeerDown, probe.RailDown, probe.Unreachable} {
				link.Record(noon, &probe.Result{Attempts: 1, Failures: 1, Reason: reason})
			}
		}
	}
	const goAndProcessSeries = 100
	series := n.scrape(t).series()
	t.Logf("%d rdmaprobe series", series)
	if series+goAndProcessSeries > 6000 {
		t.Errorf("%d rdmaprobe series leave no room within 6,000", series)
	}
}

func TestSeriesAreDeletedWithTheirLastLink(t *testing.T) {
	for _, kind := range []probe.Kind{probe.Latency, probe.Bandwidth, probe.CM} {
		n := newNode(config.Metrics{})
		first, second := n.Link(linkTo("b", kind, 0)), n.Link(linkTo("b", kind, 1))
		first.Record(noon, success(kind))
		first.Record(noon, &probe.Result{Reason: probe.Budget})
		first.Record(noon, &probe.Result{Attempts: 1, Failures: 1, Reason: probe.Corrupt})
		before := n.scrape(t).series()

		first.Close()
		first.Close()
		if after := n.scrape(t).series(); after != before {
			t.Errorf("%s: %d of %d series are left while a link uses them", kind, after, before)
		}
		second.Close()
		second.Record(noon, &probe.Result{Reason: probe.Busy})
		left := slices.Sorted(maps.Keys(n.scrape(t)))
		if want := []string{"build_info", "config_last_reload_successful", "host_delay_seconds", "log_lines_dropped_total", "maintenance", "refusals_total"}; !slices.Equal(left, want) {
			t.Errorf("%s: %q are left, want %q", kind, left, want)
		}
		if held := len(n.links) + len(n.scoped) + len(n.steps) + n.census.Sets(); held > 0 {
			t.Errorf("%s: %d entries outlive their links", kind, held)
		}
	}
}

func TestUnknownReasonNeverBecomesALabel(t *testing.T) {
	n := newNode(config.Metrics{})
	n.Link(linkTo("b", probe.Latency, 0)).Record(noon, &probe.Result{Attempts: 2, Failures: 2, Reason: "free text"})
	n.scrape(t).want(t, "failure_reasons_total", "reason", "local_error=2", "retry_exceeded=0", "timeout=0")
}

func TestInvalidUTF8IsSpeltOutInLabels(t *testing.T) {
	n := newNode(config.Metrics{})
	n.Exporter = New("a\xff", "r\xff", config.Metrics{})
	n.state.Rails = []api.RailStatus{{Name: "r\xff", Device: "d\xff", Probes: []api.ProbeStatus{{Name: "p\xff"}}}}
	for _, dst := range []string{"é\xfe", "é\xff"} {
		n.state.Peers = append(n.state.Peers, api.PeerStatus{Name: dst})
		id := probe.LinkID{SrcRail: "r\xff", Dst: dst, DstGroup: "\xff", DstRail: "\xff", Probe: "p\xff", Kind: probe.CM}
		result := success(probe.CM)
		result.Steps[0].Name = "\xff"
		n.add(probe.LinkStatus{LinkID: id, State: probe.Up, PathMTU: 1024}).Record(noon, result)
	}
	s := n.scrape(t)
	s.want(t, "cm_setup_seconds", "dst", `é\xfe=1`, `é\xff=1`)
	s.want(t, "up", "dst", `é\xfe=1`, `é\xff=1`)
}

func TestRecordingDoesNotAllocate(t *testing.T) {
	n := newNode(config.Metrics{})
	for _, kind := range []probe.Kind{probe.Latency, probe.Bandwidth, probe.CM} {
		link := n.Link(linkTo("b", kind, 0))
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
			link.Connected(1)
			n.HostDelay("rail0", 80*time.Microsecond)
		})
		if allocations > 0 {
			t.Errorf("%s: %v allocations in each round of results", kind, allocations)
		}
	}
}

func TestNativeHistogramsStayBounded(t *testing.T) {
	n := newNode(config.Metrics{})
	link := n.Link(linkTo("b", probe.Latency, 0))
	for sample := 100 * time.Nanosecond; sample < time.Minute; sample += sample / 20 {
		link.Record(noon, &probe.Result{Attempts: 1, Samples: []time.Duration{sample}})
	}
	histogram := n.scrape(t)["latency_seconds"].Metric[0].Histogram
	if buckets := len(histogram.PositiveDelta); buckets == 0 || buckets > maxNativeBuckets {
		t.Errorf("%d native buckets, want 1 to %d", buckets, maxNativeBuckets)
	}
}

func BenchmarkRecordFiveSamples(b *testing.B) {
	link, result := newNode(config.Metrics{}).Link(linkTo("b", probe.Latency, 0)), success(probe.Latency)
	b.ReportAllocs()
	for b.Loop() {
		link.Record(noon, result)
	}
}
