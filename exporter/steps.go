package exporter

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

type railProbe struct{ rail, probe string }

// stepSeries are the step histograms that the links of one probe on one rail
// share. Each is made on first use, since the steps depend on the transport.
type stepSeries struct {
	key        railProbe
	links      int
	family     *prometheus.HistogramVec
	labels     []string
	histograms map[string]prometheus.Observer // by step
}

func (e *Exporter) acquireSteps(id probe.LinkID) *stepSeries {
	key := railProbe{labelValue(id.SrcRail), labelValue(id.Probe)}
	series, ok := e.steps[key]
	if !ok {
		series = &stepSeries{
			key:        key,
			family:     e.families.cmStep,
			labels:     []string{e.node, e.group, key.rail, key.probe},
			histograms: make(map[string]prometheus.Observer),
		}
		e.steps[key] = series
	}
	series.links++
	return series
}

// releaseSteps deletes the series with their last link.
func (e *Exporter) releaseSteps(s *stepSeries) {
	if s.links--; s.links > 0 {
		return
	}
	for step := range s.histograms {
		s.family.DeleteLabelValues(with(s.labels, labelValue(step))...)
	}
	delete(e.steps, s.key)
}

func (s *stepSeries) of(step string) prometheus.Observer {
	histogram, ok := s.histograms[step]
	if !ok {
		histogram = s.family.WithLabelValues(with(s.labels, labelValue(step))...)
		s.histograms[step] = histogram
	}
	return histogram
}
