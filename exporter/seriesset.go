package exporter

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// A native histogram that outgrows its buckets starts afresh if it is this old,
// and halves its resolution until then.
const (
	maxNativeBuckets = 160
	nativeResetAge   = time.Hour
)

// seriesSet holds the series that some links share.
type seriesSet struct {
	key     setKey
	options *Options // only its histogram settings are read, which never change
	links   int      // guarded by the exporter's lock

	mu     sync.Mutex
	series []series // only ever appended to
}

// series gets its labels when it is scraped, so its metric has none.
type series struct {
	family     *family
	labelValue string // of the family's own label
	metric     prometheus.Metric
}

// set returns a link's set of a level. A new one has the histograms and counters
// that start from 0. Like acquire and release, it needs the exporter's lock.
func (e *Exporter) set(level level, id probe.LinkID) *seriesSet {
	key := e.options.setKey(level, id)
	if set := e.sets[key]; set != nil {
		return set
	}
	set := &seriesSet{key: key, options: &e.options}
	e.sets[key] = set
	for _, f := range families {
		if f.level != level || !f.appliesTo(id.Kind) {
			continue
		}
		for _, value := range f.initialValues {
			set.metric(f, value)
		}
		if f.label == "" && (f.counter || f.buckets != nil) {
			set.metric(f, "")
		}
	}
	return set
}

func (e *Exporter) acquire(level level, id probe.LinkID) *seriesSet {
	set := e.set(level, id)
	set.links++
	return set
}

// release deletes a set with its last link.
func (e *Exporter) release(set *seriesSet) {
	set.links--
	if set.links == 0 {
		delete(e.sets, set.key)
	}
}

func (s *seriesSet) list() []series {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.series
}

// metric makes a series on its first use.
func (s *seriesSet) metric(f *family, labelValue string) prometheus.Metric {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, series := range s.series {
		if series.family == f && series.labelValue == labelValue {
			return series.metric
		}
	}
	metric := s.options.newMetric(f)
	s.series = append(s.series, series{f, labelValue, metric})
	return metric
}

func (o *Options) newMetric(f *family) prometheus.Metric {
	if f.counter {
		return prometheus.NewCounter(prometheus.CounterOpts{Name: f.name})
	}
	if f.buckets == nil {
		return prometheus.NewGauge(prometheus.GaugeOpts{Name: f.name})
	}
	opts := prometheus.HistogramOpts{Name: f.name, Buckets: o.buckets(f)}
	if o.Histograms != ClassicOnly {
		opts.NativeHistogramBucketFactor = f.growth
		opts.NativeHistogramMaxBucketNumber = maxNativeBuckets
		opts.NativeHistogramMinResetDuration = nativeResetAge
		opts.NativeHistogramMaxExemplars = -1 // none, and no memory for them
	}
	return prometheus.NewHistogram(opts)
}

func (s *seriesSet) add(f *family, labelValue string, count int) {
	s.metric(f, labelValue).(prometheus.Counter).Add(float64(count))
}

func (s *seriesSet) observe(f *family, labelValue string, durations ...time.Duration) {
	histogram := s.metric(f, labelValue).(prometheus.Histogram)
	for _, duration := range durations {
		histogram.Observe(duration.Seconds())
	}
}
