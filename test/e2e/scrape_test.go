//go:build lab

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
)

func get(ctx context.Context, url string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, testkit.Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}

type labels map[string]string

// page is one scrape of /metrics.
type page struct {
	text     []byte
	families map[string]*dto.MetricFamily
}

func metricsOf(t *testing.T, n *node.Node) page {
	t.Helper()
	text, err := get(t.Context(), n.URL()+"/metrics")
	testkit.Check(t, err)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	testkit.Check(t, err)
	return page{text, families}
}

// values returns those of the series that have the labels; for a histogram, its count.
func (p page) values(name string, want labels) []float64 {
	var values []float64
	for _, metric := range p.families[name].GetMetric() {
		matched := 0
		for _, label := range metric.GetLabel() {
			if value, asked := want[label.GetName()]; asked && value == label.GetValue() {
				matched++
			}
		}
		if matched == len(want) {
			samples := float64(metric.GetHistogram().GetSampleCount())
			values = append(values, metric.GetCounter().GetValue()+metric.GetGauge().GetValue()+samples)
		}
	}
	return values
}

func (p page) sum(name string, want labels) float64 {
	var sum float64
	for _, value := range p.values(name, want) {
		sum += value
	}
	return sum
}

// hostDelay is the seconds of it on all rails.
func (p page) hostDelay() (seconds float64) {
	for _, metric := range p.families["rdmaprobe_host_delay_seconds"].GetMetric() {
		seconds += metric.GetHistogram().GetSampleSum()
	}
	return seconds
}
