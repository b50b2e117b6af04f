package exporter

import (
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// labelSet is a series' labels as a scrape encodes them. It is never changed,
// so that several samples can share it.
type labelSet []*dto.LabelPair

func newLabelSet(names []string, values ...string) labelSet {
	pairs := make([]dto.LabelPair, len(names))
	set := make(labelSet, len(names))
	for i := range names {
		values[i] = labelValue(values[i])
		pairs[i].Name, pairs[i].Value = &names[i], &values[i]
		set[i] = &pairs[i]
	}
	slices.SortFunc(set, func(a, b *dto.LabelPair) int { return strings.Compare(*a.Name, *b.Name) })
	return set
}

// sample is a gauge's or a counter's value in one scrape. Unlike client_golang's
// constant metrics it shares its labels, which are most of a scrape's memory.
type sample struct {
	desc    *prometheus.Desc
	labels  labelSet
	value   float64
	counter bool
}

func (s *sample) Desc() *prometheus.Desc { return s.desc }

func (s *sample) Write(out *dto.Metric) error {
	out.Label = s.labels
	if s.counter {
		out.Counter = &dto.Counter{Value: &s.value}
	} else {
		out.Gauge = &dto.Gauge{Value: &s.value}
	}
	return nil
}

// samples is where a scrape's samples go.
type samples chan<- prometheus.Metric

func (out samples) gauge(desc *prometheus.Desc, labels labelSet, value float64) {
	out <- &sample{desc: desc, labels: labels, value: value}
}

// figure is a gauge that is left out while it is unknown, which is to say zero.
func (out samples) figure(desc *prometheus.Desc, labels labelSet, value float64) {
	if value > 0 {
		out.gauge(desc, labels, value)
	}
}

func (out samples) flag(desc *prometheus.Desc, labels labelSet, set bool) {
	value := 0.0
	if set {
		value = 1
	}
	out.gauge(desc, labels, value)
}

func (out samples) counter(desc *prometheus.Desc, labels labelSet, count uint64) {
	out <- &sample{desc: desc, labels: labels, value: float64(count), counter: true}
}
