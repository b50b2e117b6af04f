package exporter

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"
	"go.uber.org/goleak"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/series"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

// node stands in for the mesh: it keeps an exporter and a snapshot in step.
type node struct {
	*Exporter
	state api.Status
	stuck bool
}

func newNode(cfg config.Metrics) *node {
	return &node{Exporter: New("a", "r1", cfg), state: api.Status{Node: "a", Group: "r1", Time: noon, Refusals: api.Refusals()}}
}

func (n *node) snapshot() api.Status { return n.state }

func (n *node) add(link probe.LinkStatus) api.LinkRecorder {
	n.state.Links = append(n.state.Links, link)
	return n.Link(link.LinkID)
}

// addHealthyPeer gives the node a peer with the four default probes on each
// rail, every one of which has succeeded.
func (n *node) addHealthyPeer(peer string) (links []api.LinkRecorder) {
	const rails = 8
	n.state.Peers = append(n.state.Peers, api.PeerStatus{Name: peer, ControlUp: true})
	probes := []api.ProbeStatus{
		{Name: "small", Kind: probe.Latency}, {Name: "large", Kind: probe.Latency},
		{Name: "bandwidth", Kind: probe.Bandwidth}, {Name: "cm", Kind: probe.CM},
	}
	for r := range rails {
		rail := fmt.Sprintf("mlx5_%d", r)
		if r == len(n.state.Rails) {
			n.state.Rails = append(n.state.Rails, api.RailStatus{Name: rail, Up: true, BytesPerSecond: 50e9, Probes: probes})
		}
		for _, p := range probes {
			link := probe.LinkStatus{State: probe.Up, PathMTU: 4096}
			link.LinkID = probe.LinkID{SrcRail: rail, Dst: peer, DstRail: rail, Probe: p.Name, Kind: p.Kind}
			switch p.Kind {
			case probe.Latency:
				link.RecentLatency = 3e-6
			case probe.Bandwidth:
				link.LastBytesPerSecond = 45e9
			}
			recorder := n.add(link)
			recorder.Record(noon, success(p.Kind))
			links = append(links, recorder)
		}
	}
	return links
}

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
		for step := range series.CMSteps {
			result.Steps = append(result.Steps, probe.Step{Name: fmt.Sprint("step", step), Each: []time.Duration{time.Millisecond}})
		}
		return result
	default:
		return &probe.Result{Attempts: 5, Samples: []time.Duration{2800, 2900, 3000, 3100, 9000}}
	}
}

// scrape is the node's rdmaprobe metrics by name.
type scrape map[string]*dto.MetricFamily

func (n *node) scrape(t *testing.T) scrape {
	t.Helper()
	families, err := n.registry(n.snapshot).Gather()
	if err != nil {
		t.Fatal(err)
	}
	s := make(scrape)
	for _, family := range families {
		if name, ok := strings.CutPrefix(family.GetName(), "rdmaprobe_"); ok {
			s[name] = family
		}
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

// values lists a family's series as "LABEL=VALUE", where the value of a
// histogram is its count.
func (s scrape) values(name, label string) []string {
	var values []string
	for _, m := range s[name].GetMetric() {
		i := slices.IndexFunc(m.Label, func(pair *dto.LabelPair) bool { return pair.GetName() == label })
		value := m.Gauge.GetValue() + m.Counter.GetValue() + float64(m.Histogram.GetSampleCount())
		values = append(values, fmt.Sprintf("%s=%.0f", m.Label[i].GetValue(), value))
	}
	return values
}

func (s scrape) want(t *testing.T, name, label string, want ...string) {
	t.Helper()
	if got := s.values(name, label); !slices.Equal(got, want) {
		t.Errorf("%s by %s = %q, want %q", name, label, got, want)
	}
}

func (n *node) ticking(time.Duration) bool { return !n.stuck }
