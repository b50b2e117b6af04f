package exporter

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// link records one link. It holds its series, so that recording a result
// neither allocates nor looks up labels.
type link struct {
	exporter  *Exporter
	id        probe.LinkID
	scoped    *scopedSeries // nil once closed
	steps     *stepSeries
	hostDelay prometheus.Observer
}

func (l *link) Connected(queuePairs int) {
	if l.scoped != nil && l.scoped.connects != nil {
		l.scoped.connects.Add(float64(queuePairs))
	}
}

func (l *link) Record(at time.Time, result *probe.Result) {
	series := l.scoped
	if series == nil {
		return
	}
	if result.Reason.Skip() {
		series.skips.of(result.Reason).Inc()
	}
	if result.Failures > 0 {
		reason := result.Reason
		if !reason.Failure() {
			reason = probe.LocalError // the label is never free text
		}
		series.failures.of(reason).Add(float64(result.Failures))
	}
	if result.Attempts > result.Failures {
		series.succeeded(at)
	}

	if l.id.Kind != probe.Bandwidth {
		observe(series.figures, result.Samples)
	} else if result.BytesPerSecond > 0 {
		series.figures.Observe(result.BytesPerSecond)
	}
	for _, step := range result.Steps {
		observe(l.steps.of(step.Name), step.Each)
	}
	observe(l.hostDelay, result.HostDelays)
}

func (l *link) Close() {
	if l.scoped == nil {
		return
	}
	e := l.exporter
	e.releaseScoped(l.scoped)
	e.releaseSteps(l.steps)
	e.census.Count(l.id, -1)
	delete(e.links, l)
	l.scoped = nil
}

func observe(histogram prometheus.Observer, durations []time.Duration) {
	for _, d := range durations {
		histogram.Observe(d.Seconds())
	}
}
