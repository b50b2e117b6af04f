package exporter

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rdmaprobed/rdmaprobed/internal/series"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// scopedKey is the values of linkLabels.
type scopedKey [8]string

// scopedSeries are shared by the links that have the same scoped labels: the
// paths of a probe, and in rail scope its peers too.
type scopedSeries struct {
	key   scopedKey
	links int

	histograms *prometheus.HistogramVec
	figures    prometheus.Observer
	failures   reasonCounters
	skips      reasonCounters
	connects   prometheus.Counter // nil for a cm probe, which keeps no queue pair

	lastSuccesses *prometheus.GaugeVec
	lastSuccess   prometheus.Gauge // nil until there is one
}

func (e *Exporter) acquireScoped(id probe.LinkID) *scopedSeries {
	if e.railScope.Load() {
		id.Dst, id.DstGroup, id.DstRail = "", "", ""
	}
	key := scopedKey{
		e.node, e.group, labelValue(id.SrcRail),
		labelValue(id.Dst), labelValue(id.DstGroup), labelValue(id.DstRail),
		labelValue(id.Probe), string(id.Kind),
	}
	series, ok := e.scoped[key]
	if !ok {
		series = newScopedSeries(e.families, key, id.Kind)
		e.scoped[key] = series
	}
	series.links++
	return series
}

func newScopedSeries(f families, key scopedKey, kind probe.Kind) *scopedSeries {
	s := &scopedSeries{key: key, histograms: f.byKind[kind], lastSuccesses: f.lastSuccess}
	labels := s.key[:]
	s.figures = s.histograms.WithLabelValues(labels...)
	s.failures = reasonCounters{family: f.failures, labels: labels}
	s.skips = reasonCounters{family: f.skips, labels: labels}
	for _, reason := range series.CommonFailures {
		s.failures.of(reason)
	}
	if kind != probe.CM {
		s.connects = f.connects.WithLabelValues(labels...)
	}
	return s
}

// releaseScoped deletes the series with their last link.
func (e *Exporter) releaseScoped(s *scopedSeries) {
	if s.links--; s.links > 0 {
		return
	}
	labels := s.key[:]
	s.histograms.DeleteLabelValues(labels...)
	s.lastSuccesses.DeleteLabelValues(labels...)
	e.families.connects.DeleteLabelValues(labels...)
	s.failures.deleteAll()
	s.skips.deleteAll()
	delete(e.scoped, s.key)
}

func (s *scopedSeries) succeeded(at time.Time) {
	if s.lastSuccess == nil {
		s.lastSuccess = s.lastSuccesses.WithLabelValues(s.key[:]...)
	}
	s.lastSuccess.Set(float64(at.UnixMilli()) / 1e3)
}

// reasonCounters are the counters of one scoped series, made on first use.
type reasonCounters struct {
	family   *prometheus.CounterVec
	labels   []string
	counters map[probe.Reason]prometheus.Counter
}

func (r *reasonCounters) of(reason probe.Reason) prometheus.Counter {
	counter, ok := r.counters[reason]
	if !ok {
		if r.counters == nil {
			r.counters = make(map[probe.Reason]prometheus.Counter)
		}
		counter = r.family.WithLabelValues(with(r.labels, string(reason))...)
		r.counters[reason] = counter
	}
	return counter
}

func (r *reasonCounters) deleteAll() {
	for reason := range r.counters {
		r.family.DeleteLabelValues(with(r.labels, string(reason))...)
	}
}
