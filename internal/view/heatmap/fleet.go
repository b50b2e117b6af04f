package heatmap

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

// Fleet is the chosen links of every probed pair. If the snapshot has a focus,
// it is only the pairs that touch those nodes.
type Fleet struct {
	Time   time.Time
	Window api.Window
	Total  Tally
	// Rails and Probes are all that a filter can choose from.
	Rails, Probes []string
	// Examples has, for each finding, a link that shows it, or nil.
	Examples []*Example

	filter   api.Filter
	findings []triage.Finding
	focused  bool
	gauge    gauge
	nodes    []api.Node // by group, and then by name
	index    map[string]int
	pairs    []Pair
}

// Example names a link.
type Example struct {
	Src string
	api.Subject
}

// Pair is the links from one node to another.
type Pair struct {
	Src, Dst string
	Tally
	Worst *Anomaly // nil if every link is healthy

	src, dst int
	level    float32
}

// New works out the state of every pair, from a snapshot and its findings. It changes neither.
func New(snapshot *api.Snapshot, findings []triage.Finding, filter api.Filter) *Fleet {
	f := &Fleet{
		Time: snapshot.Time, Window: snapshot.Window, Examples: make([]*Example, len(findings)),
		filter: filter, findings: findings,
	}
	focus := map[string]bool{}
	for _, name := range snapshot.Focus {
		focus[name] = true
	}
	f.focused = len(focus) > 0
	matters := func(src, dst string) bool { return !f.focused || focus[src] || focus[dst] }
	f.listNodes(snapshot, matters)
	f.listChoices()
	f.gauge = newGauge(f.nodes, filter)
	for src := range f.nodes {
		if f.nodes[src].Report != nil {
			f.addReport(src, matters)
		}
	}
	return f
}

// listNodes includes the peers that a report names and the snapshot's list lacks.
func (f *Fleet) listNodes(snapshot *api.Snapshot, matters func(src, dst string) bool) {
	wanted := map[string]bool{}
	for _, n := range snapshot.Nodes {
		if matters(n.Name, n.Name) {
			wanted[n.Name] = true
		}
		for i := 0; n.Report != nil && i < len(n.Report.Peers); i++ {
			if peer := n.Report.Peers[i].Name; matters(n.Name, peer) {
				wanted[n.Name], wanted[peer] = true, true
			}
		}
	}
	for _, n := range snapshot.Nodes {
		if wanted[n.Name] {
			f.nodes = append(f.nodes, n)
			delete(wanted, n.Name)
		}
	}
	for name := range wanted {
		f.nodes = append(f.nodes, api.Node{Name: name})
	}
	slices.SortFunc(f.nodes, func(a, b api.Node) int {
		return cmp.Or(byNumber(a.Group, b.Group), byNumber(a.Name, b.Name))
	})
	f.index = make(map[string]int, len(f.nodes))
	for i, n := range f.nodes {
		f.index[n.Name] = i
	}
}

func (f *Fleet) listChoices() {
	rails, probes := map[string]bool{}, map[string]bool{}
	for _, n := range f.nodes {
		if n.Report == nil {
			continue
		}
		for _, rail := range n.Report.Rails {
			rails[rail.Name] = true
		}
		for i := range n.Report.Bundles {
			probes[n.Report.Bundles[i].Probe] = true
		}
	}
	f.Rails = slices.SortedFunc(maps.Keys(rails), byNumber)
	f.Probes = slices.SortedFunc(maps.Keys(probes), byNumber)
}

func (f *Fleet) addReport(src int, matters func(src, dst string) bool) {
	n := &f.nodes[src]
	var bundles []*api.Bundle
	for i := range n.Report.Bundles {
		if b := &n.Report.Bundles[i]; f.filter.Allows(b.Rail, b.Probe, b.Kind) {
			bundles = append(bundles, b)
		}
	}
	episodes := map[string][]*api.Episode{}
	for i := range n.Report.Episodes {
		e := &n.Report.Episodes[i]
		episodes[e.Peer] = append(episodes[e.Peer], e)
	}
	outlying := f.outlyingBundles(bundles)
	// An incomplete report, or a daemon younger than the window, shows no link to be healthy.
	complete := !n.Report.Cut && (f.Window.IsZero() || !n.Report.Started.After(f.Window.Since))

	for at, peer := range n.Report.Peers {
		if !matters(n.Name, peer.Name) {
			continue
		}
		pair := Pair{Src: n.Name, Dst: peer.Name, src: src, dst: f.index[peer.Name]}
		f.measure(&pair, at, bundles)
		if pair.Links == 0 && hasLinks(n.Report, at) {
			continue // the filter has taken them all
		}
		for _, anomaly := range f.anomalies(&pair, at, bundles, outlying, episodes[peer.Name]) {
			*pair.of(anomaly.Is)++
			pair.Worst = worse(pair.Worst, anomaly)
		}
		if !complete {
			pair.Unmeasured = pair.Links - pair.Bad()
		}
		f.Total.add(pair.Tally)
		f.pairs = append(f.pairs, pair)
	}
}

func hasLinks(report *api.Report, peer int) bool {
	return slices.ContainsFunc(report.Bundles, func(b api.Bundle) bool { return b.FarRail(peer) != "" })
}

// anomalies returns the worst anomaly of each of a pair's links that has one, in a fixed order.
func (f *Fleet) anomalies(
	pair *Pair, at int, bundles, outlying []*api.Bundle, episodes []*api.Episode,
) (anomalies []*Anomaly) {
	keep := func(anomaly *Anomaly, lasting bool) {
		if anomaly == nil || !f.explain(pair, anomaly) && !lasting {
			return
		}
		i := slices.IndexFunc(anomalies, func(other *Anomaly) bool { return other.Subject == anomaly.Subject })
		if i >= 0 {
			anomalies[i] = worse(anomalies[i], anomaly)
		} else {
			anomalies = append(anomalies, anomaly)
		}
	}
	for _, e := range episodes {
		i := slices.IndexFunc(bundles, func(b *api.Bundle) bool { return b.Rail == e.Rail && b.Probe == e.Probe })
		if i >= 0 && bundles[i].FarRail(at) == e.PeerRail && e.Path < bundles[i].Paths {
			keep(f.fromEpisode(e, bundles[i], f.crosses(pair)))
		}
	}
	for _, b := range outlying {
		for path := 0; path < b.Paths && b.FarRail(at) != ""; path++ {
			link := api.Subject{Peer: pair.Dst, Rail: b.Rail, PeerRail: b.FarRail(at), Probe: b.Probe, Path: path}
			keep(f.alwaysSlow(pair, b, link), false)
		}
	}
	return anomalies
}
