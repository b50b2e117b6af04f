package exporter

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// eventfulNode has a link in each state, and something in every metric.
func eventfulNode(cfg config.Metrics) *node {
	n := newNode(cfg)
	n.state.Peers = []api.PeerStatus{{Name: "b", ControlUp: true}, {Name: "c"}}
	n.state.Rails = []api.RailStatus{{
		Name: "rail0", Up: true, Transport: "verbs", Device: "mlx5_0", Port: 1, Interface: "eth2",
		Address: "192.0.2.1", GID: "::ffff:192.0.2.1", GIDIndex: new(0), LinkLayer: "Ethernet", MTU: 4096,
		Connect: "exchange", BytesPerSecond: 50e9, QueuePairs: 6,
		Probes: []api.ProbeStatus{
			{Name: "latency", Kind: probe.Latency, Op: probe.Write, Size: 64, Inline: 220, DSCP: 26, IntervalSeconds: 0.5},
			{Name: "cm", Kind: probe.CM, ServiceLevel: 3, IntervalSeconds: 60},
		},
	}, {Name: "spare", Transport: "verbs"}}
	n.HostDelay("rail0", 250*time.Microsecond)

	latency := n.add(probe.LinkStatus{
		LinkID: linkTo("b", probe.Latency, 0), State: probe.Up,
		Attempts: 9, Failures: 3, Stalls: 1, RecentLatency: 3e-6, PathMTU: 4096,
	})
	latency.Connected(1)
	latency.Record(noon, success(probe.Latency))
	latency.Record(noon.Add(time.Second), &probe.Result{Attempts: 1, HostDelays: []time.Duration{4 * time.Millisecond}})
	latency.Record(noon.Add(time.Minute), &probe.Result{Attempts: 3, Failures: 3, Reason: probe.RetryExceeded})
	n.add(probe.LinkStatus{LinkID: linkTo("b", probe.Latency, 1), State: probe.Pending})

	bandwidth := n.add(probe.LinkStatus{
		LinkID: linkTo("b", probe.Bandwidth, 0), State: probe.Up, Attempts: 2, LastBytesPerSecond: 45e9, PathMTU: 2048,
	})
	bandwidth.Connected(2)
	bandwidth.Record(noon, success(probe.Bandwidth))
	bandwidth.Record(noon, &probe.Result{Attempts: 1})
	bandwidth.Record(noon, &probe.Result{Reason: probe.Busy})

	cm := n.add(probe.LinkStatus{LinkID: linkTo("b", probe.CM, 0), State: probe.Down, Attempts: 2, Failures: 1})
	cm.Record(noon, &probe.Result{
		Attempts: 1, Samples: []time.Duration{2 * time.Millisecond},
		Steps: []probe.Step{{Name: "connect", Total: time.Second, Each: []time.Duration{time.Millisecond}}},
	})
	cm.Record(noon, &probe.Result{Attempts: 1, Failures: 1, Reason: probe.Rejected})
	n.add(probe.LinkStatus{LinkID: linkTo("c", probe.CM, 0), State: probe.Skipped}).
		Record(noon, &probe.Result{Reason: probe.NoControl})
	return n
}

func (n *node) handler(t testing.TB) http.Handler {
	t.Helper()
	return n.routes(n.snapshot, n.ticking, nil, slog.New(slog.DiscardHandler))
}

func (n *node) scrapeAs(t *testing.T, format expfmt.FormatType) []byte {
	t.Helper()
	request, response := httptest.NewRequest(http.MethodGet, "/metrics", nil), httptest.NewRecorder()
	request.Header.Set("Accept", string(expfmt.NewFormat(format)))
	n.handler(t).ServeHTTP(response, request)
	if response.Code != http.StatusOK {
		t.Fatalf("status %d: %s", response.Code, response.Body)
	}
	return response.Body.Bytes()
}

func TestScrapeMatchesGolden(t *testing.T) {
	const golden = "testdata/scrape.prom"
	text := string(eventfulNode(config.Metrics{}).scrapeAs(t, expfmt.TypeTextPlain))
	var got strings.Builder
	for line := range strings.Lines(text) {
		if strings.Contains(line, "rdmaprobe_") && !strings.Contains(line, "rdmaprobe_build_info") {
			got.WriteString(line)
		}
	}
	if *update {
		if err := os.WriteFile(golden, []byte(got.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(golden)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got.String()); diff != "" {
		t.Errorf("scrape differs from %s (-want +got):\n%s", golden, diff)
	}
	for _, varying := range []string{"rdmaprobe_build_info{", "go_goroutines ", "process_cpu_seconds_total "} {
		if !strings.Contains(text, "\n"+varying) {
			t.Errorf("scrape lacks %s", varying)
		}
	}
}

func TestScrapePassesLint(t *testing.T) {
	for _, histograms := range []string{config.HistogramsBoth, config.HistogramsNative} {
		text := eventfulNode(config.Metrics{Histograms: histograms}).scrapeAs(t, expfmt.TypeTextPlain)
		if problems, err := promlint.New(bytes.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
			t.Errorf("%s: promlint: %v, %v", histograms, problems, err)
		}
		promtool := exec.CommandContext(t.Context(), "promtool", "check", "metrics")
		promtool.Stdin = bytes.NewReader(text)
		if output, err := promtool.CombinedOutput(); err != nil {
			t.Errorf("%s: promtool check metrics (Debian package prometheus): %v\n%s", histograms, err, output)
		}
	}
}

func TestProtobufScrapeHasTheConfiguredHistogramForms(t *testing.T) {
	for histograms, want := range map[string]struct{ native, classic bool }{
		config.HistogramsBoth:    {native: true, classic: true},
		config.HistogramsNative:  {native: true},
		config.HistogramsClassic: {classic: true},
	} {
		body := eventfulNode(config.Metrics{Histograms: histograms}).scrapeAs(t, expfmt.TypeProtoDelim)
		decoder := expfmt.NewDecoder(bytes.NewReader(body), expfmt.NewFormat(expfmt.TypeProtoDelim))
		found := 0
		for {
			var family dto.MetricFamily
			if err := decoder.Decode(&family); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				t.Fatal(err)
			}
			if h := family.Metric[0].Histogram; h != nil {
				found++
				if native, classic := len(h.PositiveDelta) > 0, len(h.Bucket) > 0; native != want.native || classic != want.classic {
					t.Errorf("%s: %s is native %t, classic %t", histograms, family.GetName(), native, classic)
				}
			}
		}
		if found != 5 {
			t.Errorf("%s: %d histogram families, want 5", histograms, found)
		}
	}
}

func TestConfiguredBucketsReplaceTheDefaults(t *testing.T) {
	s := eventfulNode(config.Metrics{Buckets: config.Buckets{
		Latency: []float64{1}, Bandwidth: []float64{2}, CM: []float64{3},
	}}).scrape(t)
	for name, want := range map[string]float64{
		"latency_seconds": 1, "bandwidth_bytes_per_second": 2, "cm_setup_seconds": 3, "cm_step_seconds": 3,
	} {
		if got := s[name].Metric[0].Histogram.Bucket; len(got) != 1 || got[0].GetUpperBound() != want {
			t.Errorf("%s has buckets %v, want only %v", name, got, want)
		}
	}
}

func TestDuplicateSeriesDoNotFailAScrape(t *testing.T) {
	n := eventfulNode(config.Metrics{})
	n.state.Links = append(n.state.Links, n.state.Links[0])
	if text := n.scrapeAs(t, expfmt.TypeTextPlain); bytes.Count(text, []byte("\nrdmaprobe_up{")) != 3 {
		t.Errorf("want the three rdmaprobe_up series once each in:\n%s", text)
	}
}

func BenchmarkScrapeOf32PeersOn8Rails(b *testing.B) {
	n := newNode(config.Metrics{})
	for i := range 32 {
		n.addHealthyPeer(fmt.Sprintf("gpu%03d", i))
	}
	handler, request := n.handler(b), httptest.NewRequest(http.MethodGet, "/metrics", nil)
	request.Header.Set("Accept-Encoding", "gzip")
	b.ReportAllocs()
	for b.Loop() {
		handler.ServeHTTP(httptest.NewRecorder(), request)
	}
}
