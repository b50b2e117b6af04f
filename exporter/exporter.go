// Package exporter turns the mesh's results into Prometheus metrics, and serves
// them over HTTP together with the node's status.
//
// Histograms and scoped series are updated as results arrive. Every other
// metric is made from one snapshot at each scrape.
package exporter

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/series"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Exporter is the [api.Recorder] that feeds /metrics. It relies on that
// interface's promise of one call at a time; scrapes may run alongside.
type Exporter struct {
	node, group string // as label values; a scrape has its snapshot's group
	families    families
	autoScope   bool
	railScope   atomic.Bool // scrapes read it

	links      map[*link]struct{}
	scoped     map[scopedKey]*scopedSeries
	steps      map[railProbe]*stepSeries
	hostDelays map[string]prometheus.Observer // by rail; a rail outlives its links
	census     series.Census
}

var _ api.Recorder = (*Exporter)(nil)

// New returns the exporter of a node. The settings must come from a checked
// config; empty ones are the defaults.
func New(node, group string, cfg config.Metrics) *Exporter {
	buckets := series.ClassicBuckets(cfg)
	e := &Exporter{
		node:       labelValue(node),
		group:      labelValue(group),
		families:   newFamilies(buckets, cfg.Histograms != config.HistogramsClassic),
		autoScope:  cfg.Scope != config.ScopePeer && cfg.Scope != config.ScopeRail,
		links:      make(map[*link]struct{}),
		scoped:     make(map[scopedKey]*scopedSeries),
		steps:      make(map[railProbe]*stepSeries),
		hostDelays: make(map[string]prometheus.Observer),
		census:     series.NewCensus(buckets),
	}
	e.railScope.Store(cfg.Scope == config.ScopeRail)
	return e
}

// Link starts the record of a new link.
func (e *Exporter) Link(id probe.LinkID) api.LinkRecorder {
	e.census.Count(id, +1)
	if e.autoScope && !e.railScope.Load() && e.census.PeerScope() > series.AutoScopeLimit {
		e.switchToRailScope()
	}
	l := &link{
		exporter:  e,
		id:        id,
		scoped:    e.acquireScoped(id),
		steps:     e.acquireSteps(id),
		hostDelay: e.hostDelayOf(id.SrcRail),
	}
	e.links[l] = struct{}{}
	return l
}

// HostDelay records how late the timer that drives a rail fired.
func (e *Exporter) HostDelay(rail string, late time.Duration) {
	e.hostDelayOf(rail).Observe(max(late, 0).Seconds())
}

// SetupFailed counts a connect that failed in a step.
func (e *Exporter) SetupFailed(rail, step string) {
	e.families.stepFailures.WithLabelValues(e.node, e.group, labelValue(rail), step).Inc()
}

// RailGone deletes the series of a rail that has left the config.
func (e *Exporter) RailGone(rail string) {
	delete(e.hostDelays, rail)
	e.families.stepFailures.DeletePartialMatch(prometheus.Labels{"src_rail": labelValue(rail)})
	e.families.hostDelay.DeleteLabelValues(e.node, e.group, labelValue(rail))
}

// Regroup labels the series to come with another group.
func (e *Exporter) Regroup(group string) { e.group = labelValue(group) }

func (e *Exporter) hostDelayOf(rail string) prometheus.Observer {
	histogram, ok := e.hostDelays[rail]
	if !ok {
		histogram = e.families.hostDelay.WithLabelValues(e.node, e.group, labelValue(rail))
		e.hostDelays[rail] = histogram
	}
	return histogram
}

// switchToRailScope is never undone, so that a fleet near the limit does not
// churn its series.
func (e *Exporter) switchToRailScope() {
	e.railScope.Store(true)
	for l := range e.links {
		e.releaseScoped(l.scoped)
	}
	for l := range e.links {
		l.scoped = e.acquireScoped(l.id)
	}
}
