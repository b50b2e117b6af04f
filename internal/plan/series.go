package plan

import (
	"github.com/rdmaprobed/rdmaprobed/exporter"
	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// autoScopeLimit is the most series that `scope: auto` keeps in peer scope.
const autoScopeLimit = 5000

// ExporterOptions returns the options of a node's exporter. With `scope: auto`
// it starts in peer scope, and [Series] says when it must switch.
func ExporterOptions(cfg config.Metrics, node, group string) exporter.Options {
	options := exporter.Options{
		Node: node, Group: group, RailScope: cfg.Scope == config.ScopeRail,
		LatencyBuckets: cfg.Buckets.Latency, BandwidthBuckets: cfg.Buckets.Bandwidth, CMBuckets: cfg.Buckets.CM,
	}
	switch cfg.Histograms {
	case config.HistogramsClassic:
		options.Histograms = exporter.ClassicOnly
	case config.HistogramsNative:
		options.Histograms = exporter.NativeOnly
	}
	return options
}

// Series returns the scope of a node with these links, config.ScopePeer or
// config.ScopeRail, and how many rdmaprobe series it exports while they are
// healthy. Failures do not count, so that an outage never changes the scope.
func Series(cfg config.Metrics, links []probe.LinkID) (count int, scope string) {
	const buildInfo = 1
	ofNode := buildInfo + api.CountSeries(links)
	options := ExporterOptions(cfg, "", "")
	if !options.RailScope {
		count = ofNode + exporter.CountSeries(options, links)
		if cfg.Scope == config.ScopePeer || count <= autoScopeLimit {
			return count, config.ScopePeer
		}
	}
	options.RailScope = true
	return ofNode + exporter.CountSeries(options, links), config.ScopeRail
}
