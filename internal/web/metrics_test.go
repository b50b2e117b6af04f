package web

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/rdmaprobed/rdmaprobed/exporter"
	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

func linkTo(dst string, kind probe.Kind, path int) probe.LinkID {
	return probe.LinkID{
		SrcRail: "rail0", Dst: dst, DstGroup: "r2", DstRail: "rail1", Probe: string(kind), Kind: kind, Path: path,
	}
}

func success(kind probe.Kind) *probe.Result {
	switch kind {
	case probe.Bandwidth:
		return &probe.Result{Attempts: 1, BytesPerSecond: 45e9}
	case probe.CM:
		result := &probe.Result{Attempts: 1, Samples: []time.Duration{2 * time.Millisecond}}
		for step := range 12 {
			result.Steps = append(result.Steps, probe.Step{Name: fmt.Sprint("step", step), Each: result.Samples})
		}
		return result
	default:
		return &probe.Result{Attempts: 5, Stalls: 1, Samples: []time.Duration{2800, 2900, 3000, 3100, 9000}}
	}
}

// eventfulDaemon has a link in each state, and something in nearly every metric.
func eventfulDaemon(cfg config.Metrics) *fakeDaemon {
	d := newDaemon(cfg)
	d.status.Peers = []api.PeerStatus{{Name: "b", ControlUp: true}, {Name: "c"}}
	d.status.Rails = []api.RailStatus{{
		Name: "rail0", Up: true, Transport: "verbs", Device: "mlx5_0", Port: 1, Interface: "eth2",
		Address: "192.0.2.1", GID: "::ffff:192.0.2.1", GIDIndex: new(0), LinkLayer: "Ethernet", MTU: 4096,
		Connect: "exchange", BytesPerSecond: 50e9, QueuePairs: 6,
		Probes: []api.ProbeStatus{
			{
				Name: "latency", Kind: probe.Latency, Op: probe.Write, Size: 64, Inline: 220, DSCP: 26,
				IntervalSeconds: 0.5,
			},
			{Name: "cm", Kind: probe.CM, ServiceLevel: 3, IntervalSeconds: 60},
		},
	}, {Name: "spare", Transport: "verbs"}}
	d.ObserveHostDelay("rail0", 250*time.Microsecond)

	latency := d.Link(linkTo("b", probe.Latency, 0))
	latency.Connected(1, 4096)
	latency.Record(noon, &probe.Result{Attempts: 3, Failures: 3, Reason: probe.RetryExceeded})
	latency.Record(noon, success(probe.Latency))
	latency.Record(noon.Add(time.Second), &probe.Result{Attempts: 1, HostDelays: []time.Duration{4 * time.Millisecond}})
	d.Link(linkTo("b", probe.Latency, 1))

	bandwidth := d.Link(linkTo("b", probe.Bandwidth, 0))
	bandwidth.Connected(2, 2048)
	bandwidth.Record(noon, success(probe.Bandwidth))
	bandwidth.Record(noon, &probe.Result{Attempts: 1})
	bandwidth.Record(noon, &probe.Result{Reason: probe.Busy})

	cm := d.Link(linkTo("b", probe.CM, 0))
	cm.Record(noon, &probe.Result{
		Attempts: 1, Samples: []time.Duration{2 * time.Millisecond},
		Steps: []probe.Step{{Name: "connect", Total: time.Second, Each: []time.Duration{time.Millisecond}}},
	})
	cm.Record(noon, &probe.Result{Attempts: 1, Failures: 1, Reason: probe.Rejected})
	d.Link(linkTo("c", probe.CM, 0)).Record(noon, &probe.Result{Reason: probe.NoControl})
	return d
}

func (d *fakeDaemon) scrape(t *testing.T) string {
	t.Helper()
	code, body := d.request(http.MethodGet, "/metrics")
	if code != http.StatusOK {
		t.Fatalf("status %d: %s", code, body)
	}
	return body
}

func TestScrapeMatchesGolden(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(noon.Add(time.Second)))
		text := eventfulDaemon(config.Metrics{}).scrape(t)
		var own strings.Builder
		for line := range strings.Lines(text) {
			if strings.Contains(line, "rdmaprobe_") && !strings.Contains(line, "rdmaprobe_build_info") {
				own.WriteString(line)
			}
		}
		testkit.Golden(t, "testdata/scrape.prom", own.String())
		for _, varying := range []string{"rdmaprobe_build_info{", "go_goroutines ", "process_cpu_seconds_total "} {
			if !strings.Contains(text, "\n"+varying) {
				t.Errorf("scrape lacks %s", varying)
			}
		}
	})
}

func TestScrapePassesLint(t *testing.T) {
	for _, histograms := range []string{config.HistogramsBoth, config.HistogramsNative} {
		text := eventfulDaemon(config.Metrics{Histograms: histograms}).scrape(t)
		if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
			t.Errorf("%s: promlint: %v, %v", histograms, problems, err)
		}
		promtool := exec.CommandContext(t.Context(), "promtool", "check", "metrics")
		promtool.Stdin = strings.NewReader(text)
		if output, err := promtool.CombinedOutput(); err != nil {
			t.Errorf("%s: promtool check metrics (Debian package prometheus): %v\n%s", histograms, err, output)
		}
	}
}

func TestTheConfigChoosesHistogramFormsAndBuckets(t *testing.T) {
	for histograms, want := range map[string]exporter.HistogramForms{
		config.HistogramsBoth:    exporter.NativeAndClassic,
		config.HistogramsNative:  exporter.NativeOnly,
		config.HistogramsClassic: exporter.ClassicOnly,
	} {
		if got := plan.ExporterOptions(config.Metrics{Histograms: histograms}, "", "").Histograms; got != want {
			t.Errorf("%s: got forms %d", histograms, got)
		}
	}
	buckets := config.Buckets{Latency: []float64{1}, Bandwidth: []float64{2}, CM: []float64{3}}
	text := eventfulDaemon(config.Metrics{Buckets: buckets}).scrape(t)
	for name, want := range map[string]string{
		"latency_seconds": "1", "bandwidth_bytes_per_second": "2", "cm_setup_seconds": "3", "cm_step_seconds": "3",
	} {
		bounds := regexp.MustCompile(name+`_bucket\{.*le="(\d.*)"`).FindAllStringSubmatch(text, -1)
		if len(bounds) == 0 || slices.ContainsFunc(bounds, func(match []string) bool { return match[1] != want }) {
			t.Errorf("%s has the buckets %q, want only %s", name, bounds, want)
		}
	}
}

func TestDuplicateSeriesDoNotFailAScrape(t *testing.T) {
	d := eventfulDaemon(config.Metrics{})
	d.Link(linkTo("b", probe.Latency, 0)).Record(noon, success(probe.Latency))
	if text := d.scrape(t); strings.Count(text, "\nrdmaprobe_up{") != 3 {
		t.Errorf("want the three rdmaprobe_up series once each in:\n%s", text)
	}
}

func TestTheDaemonsStateIsExportedEvenWithNamesThatAreNotUTF8(t *testing.T) {
	d := newDaemon(config.Metrics{})
	d.status.LogLinesDropped = 7
	d.status.Peers = []api.PeerStatus{{Name: "a", Maintenance: true}, {Name: "\xfe", Maintenance: true}}
	d.status.Rails = []api.RailStatus{{Name: "r\xff", PSM2: map[string]uint64{"tx_num": 3, "unheard_of": 1}}}
	text := d.scrape(t)
	for _, want := range []string{
		`rdmaprobe_log_lines_dropped_total 7`,
		`rdmaprobe_maintenance{node="\\xfe",src="a"} 1`,
		`rdmaprobe_psm2_tx_num_total{src="a",src_group="r1",src_rail="r\\xff"} 3`,
	} {
		if !strings.Contains(text, want) || strings.Contains(text, "unheard_of") {
			t.Errorf("want %s in:\n%s", want, text)
		}
	}
}

// healthyDaemon has the four default probes on eight rails to each peer, all of which have succeeded.
func healthyDaemon(peers int) (d *fakeDaemon, links []*exporter.Link, calculated int, scope string) {
	probes := []api.ProbeStatus{
		{Name: "small", Kind: probe.Latency}, {Name: "large", Kind: probe.Latency},
		{Name: "bandwidth", Kind: probe.Bandwidth}, {Name: "cm", Kind: probe.CM},
	}
	d = newDaemon(config.Metrics{})
	for r := range 8 {
		rail := api.RailStatus{Name: fmt.Sprint("mlx5_", r), Up: true, BytesPerSecond: 50e9, Probes: probes}
		d.status.Rails = append(d.status.Rails, rail)
	}
	var ids []probe.LinkID
	for i := range peers {
		peer := fmt.Sprintf("gpu%03d", i)
		d.status.Peers = append(d.status.Peers, api.PeerStatus{Name: peer, ControlUp: true})
		for _, r := range d.status.Rails {
			for _, p := range probes {
				ids = append(ids, probe.LinkID{
					SrcRail: r.Name, Dst: peer, DstRail: r.Name, Probe: p.Name, Kind: p.Kind,
				})
			}
		}
	}
	calculated, scope = plan.Series(config.Metrics{Scope: config.ScopeAuto}, ids)
	if scope == config.ScopeRail {
		d.AggregateByRail()
	}
	for _, id := range ids {
		link := d.Link(id)
		link.Connected(1, 4096)
		link.Record(time.Now(), success(id.Kind))
		links = append(links, link)
	}
	return d, links, calculated, scope
}

// Small fleets matter most: the largest scrape is the last one in peer scope.
func TestEightRailsStayWithin6000SeriesAsCalculatedAtAnyFleetSize(t *testing.T) {
	const goAndProcessSeries = 100
	for peers, wantScope := range map[int]string{
		1: config.ScopePeer, 3: config.ScopePeer, 4: config.ScopeRail, 9: config.ScopeRail, 16: config.ScopeRail,
	} {
		synctest.Test(t, func(t *testing.T) { // time stands still, so every latency stays recent
			d, links, calculated, scope := healthyDaemon(peers)
			if healthy := strings.Count(d.scrape(t), "\nrdmaprobe_"); healthy != calculated || scope != wantScope {
				t.Errorf("%d peers: %d series, calculated as %d in %s scope", peers, healthy, calculated, scope)
			}
			for _, link := range links {
				for _, reason := range []probe.Reason{
					probe.Busy, probe.Budget, probe.NoControl, probe.NotListed, probe.PeerStopped,
				} {
					link.Record(noon, &probe.Result{Reason: reason})
				}
				for _, reason := range []probe.Reason{probe.PeerDown, probe.RailDown, probe.Unreachable} {
					link.Record(noon, &probe.Result{Attempts: 1, Failures: 1, Reason: reason})
				}
			}
			if failing := strings.Count(d.scrape(t), "\nrdmaprobe_"); failing+goAndProcessSeries > 6000 {
				t.Errorf("%d peers: %d rdmaprobe series leave no room within 6,000", peers, failing)
			}
		})
	}
}

func BenchmarkScrapeOf32PeersOn8Rails(b *testing.B) {
	d, _, _, _ := healthyDaemon(32)
	handler := d.handler()
	request := httptest.NewRequest(http.MethodGet, "/metrics", nil)
	request.Header.Set("Accept-Encoding", "gzip")
	b.ReportAllocs()
	for b.Loop() {
		handler.ServeHTTP(httptest.NewRecorder(), request)
	}
}
