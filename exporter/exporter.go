// Package exporter turns probe results into Prometheus metrics, and serves them.
//
// An [Exporter] is a [prometheus.Collector]. Register it, take a [Link] for each
// [probe.LinkID] that you measure, and record every result on its link:
//
//	metrics := exporter.New(exporter.Options{Node: "node1"})
//	prometheus.MustRegister(metrics)
//	link := metrics.Link(probe.LinkID{SrcRail: "mlx5_0", Dst: "node2", Probe: "ping", Kind: probe.Latency})
//	link.Record(time.Now(), &result)
//
// Any HTTP server can serve the metrics. [Listen] makes one that has TLS,
// passwords and socket activation:
//
//	listener, err := exporter.Listen(exporter.ListenConfig{Addresses: []string{":14791"}})
//	...
//	err = listener.Serve(ctx, promhttp.Handler())
//
// Each link has a few small series of its own, such as rdmaprobe_up. Histograms
// are large, so links share them. In peer scope, which is the default, the paths
// of one probe to one peer share a histogram. In rail scope all peers share it.
// [CountSeries] tells what each scope costs.
//
// Everything in this package is safe for concurrent use.
package exporter

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Exporter holds the metrics of the links that start at one node.
type Exporter struct {
	descs map[*family]*prometheus.Desc

	mu      sync.Mutex // taken before a link's; Record never takes it
	options Options    // only Group and RailScope change
	links   map[*Link]struct{}
	sets    map[setKey]*seriesSet
}

// New returns an exporter without links.
func New(options Options) *Exporter {
	e := &Exporter{
		descs:   map[*family]*prometheus.Desc{},
		options: options.sortBuckets(),
		links:   map[*Link]struct{}{},
		sets:    map[setKey]*seriesSet{},
	}
	for _, f := range families {
		e.descs[f] = prometheus.NewDesc(f.name, f.help, f.labelNames(), nil)
	}
	return e
}

// Link adds a link, which the caller closes. No two open links may have the same
// id. An id without a kind is that of a latency probe.
func (e *Exporter) Link(id probe.LinkID) *Link {
	id.Kind = cmp.Or(id.Kind, probe.Latency)
	e.mu.Lock()
	defer e.mu.Unlock()
	l := &Link{
		exporter: e,
		id:       id,
		status:   probe.LinkStatus{LinkID: id, State: probe.Pending, Since: time.Now()},
		scoped:   e.acquire(perPeerProbe, id),
		probe:    e.acquire(perRailProbe, id),
		rail:     e.set(perRail, id),
	}
	e.links[l] = struct{}{}
	return l
}

// ObserveHostDelay records how late the timer that drives a rail fired.
func (e *Exporter) ObserveHostDelay(rail string, late time.Duration) {
	e.railSet(rail).observe(hostDelay, "", max(late, 0))
}

// CountFailedStep counts a connect on a rail that failed in a step, such as resolve_route.
func (e *Exporter) CountFailedStep(rail, step string) {
	e.railSet(rail).add(stepFailures, step, 1)
}

func (e *Exporter) railSet(rail string) *seriesSet {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.set(perRail, probe.LinkID{SrcRail: rail})
}

// RemoveRail deletes a rail's host delays and failed steps, which outlive its
// links. Close those links first.
func (e *Exporter) RemoveRail(rail string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.sets, setKey{perRail, probe.LinkID{SrcRail: rail}})
}

// SetGroup changes the src_group label of every series.
func (e *Exporter) SetGroup(group string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.options.Group = group
}

// AggregateByRail switches to rail scope, where the shared series start from
// zero. There is no way back, so that a fleet near a limit does not churn its series.
func (e *Exporter) AggregateByRail() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.options.RailScope {
		return
	}
	e.options.RailScope = true
	for l := range e.links {
		l.mu.Lock()
		e.release(l.scoped)
		l.scoped = e.acquire(perPeerProbe, l.id)
		l.mu.Unlock()
	}
}

// Describe implements [prometheus.Collector].
func (e *Exporter) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range e.descs {
		descs <- desc
	}
}

// Collect implements [prometheus.Collector]. It holds no lock while it sends.
func (e *Exporter) Collect(metrics chan<- prometheus.Metric) {
	e.mu.Lock()
	options := e.options
	links := slices.Collect(maps.Keys(e.links))
	sets := slices.Collect(maps.Values(e.sets))
	e.mu.Unlock()

	for _, set := range sets {
		for _, s := range set.list() {
			labels := options.labelPairs(s.family, set.key.id, s.labelValue)
			metrics <- &sample{desc: e.descs[s.family], labels: labels, metric: s.metric}
		}
	}

	now := time.Now()
	leastMTUs := map[probe.LinkID]int{}
	var status probe.LinkStatus // outside the loop, since it is on the heap
	for _, l := range links {
		status = l.Status(now)
		labels := options.labelPairs(up, l.id, "")
		for _, f := range families {
			if f.level != perLink {
				continue
			}
			if value, known := f.value(&status); known {
				metrics <- &sample{desc: e.descs[f], labels: labels, value: value, counter: f.counter}
			}
		}
		if status.PathMTU > 0 && !options.RailScope {
			pair := options.setKey(perPair, l.id).id
			leastMTUs[pair] = min(status.PathMTU, cmp.Or(leastMTUs[pair], status.PathMTU))
		}
	}
	for pair, mtu := range leastMTUs {
		metrics <- &sample{desc: e.descs[pathMTU], labels: options.labelPairs(pathMTU, pair, ""), value: float64(mtu)}
	}
}
