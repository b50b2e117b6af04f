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
	Examples []*Link

	filter   api.Filter
	findings []triage.Finding
	focus    map[string]bool
	gauge    gauge
	nodes    []api.Node // by group, and then by name
	index    map[string]int
	pairs    []Pair
}

// Link names a pair, and perhaps one of its links.
type Link struct {
	Src   string `json:"src"`
	Dst   string `json:"dst"`
	Rail  string `json:"rail,omitempty"`
	Probe string `json:"probe,omitempty"`
	Path  int    `json:"path,omitempty"`
}

// Pair is the links from one node to another.
type Pair struct {
	Src, Dst string
	Tally
	Worst *Anomaly // nil if every link is healthy

	src, dst int
	at       int  // where Dst is among the peers of Src's report
	across   bool // between groups
	level    float32
}

// Link names the pair's link that has an anomaly, or just the pair for nil.
func (p *Pair) Link(a *Anomaly) *Link {
	if a == nil {
		return &Link{Src: p.Src, Dst: p.Dst}
	}
	return &Link{p.Src, p.Dst, a.Rail, a.Probe, a.Path}
}

// New works out the state of every pair, from a snapshot and its findings. It changes neither.
func New(snapshot *api.Snapshot, findings []triage.Finding, filter api.Filter) *Fleet {
	f := &Fleet{
		Time: snapshot.Time, Window: snapshot.Window, Examples: make([]*Link, len(findings)),
		filter: filter, findings: findings, focus: map[string]bool{},
	}
	for _, name := range snapshot.Focus {
		f.focus[name] = true
	}
	f.listNodes(snapshot)
	f.listChoices()
	f.gauge = newGauge(f.nodes, filter)
	for src := range f.nodes {
		if f.nodes[src].Report != nil {
			f.addReport(src)
		}
	}
	return f
}

func (f *Fleet) matters(src, dst string) bool {
	return len(f.focus) == 0 || f.focus[src] || f.focus[dst]
}

// listNodes includes the peers that a report names and the snapshot's list lacks.
func (f *Fleet) listNodes(snapshot *api.Snapshot) {
	wanted := map[string]bool{}
	for _, n := range snapshot.Nodes {
		if f.matters(n.Name, n.Name) {
			wanted[n.Name] = true
		}
		for i := 0; n.Report != nil && i < len(n.Report.Peers); i++ {
			if peer := n.Report.Peers[i].Name; f.matters(n.Name, peer) {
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

func (f *Fleet) addReport(src int) {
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
		if !f.matters(n.Name, peer.Name) {
			continue
		}
		pair := Pair{Src: n.Name, Dst: peer.Name, src: src, dst: f.index[peer.Name], at: at}
		pair.across = n.Group != f.nodes[pair.dst].Group
		f.measure(&pair, bundles)
		if pair.Links == 0 && hasLinks(n.Report, at) {
			continue // the filter has taken them all
		}
		for _, anomaly := range f.anomalies(&pair, bundles, outlying, episodes[peer.Name]) {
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
func (f *Fleet) anomalies(pair *Pair, bundles, outlying []*api.Bundle, episodes []*api.Episode) (anomalies []*Anomaly) {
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
		if i >= 0 && bundles[i].FarRail(pair.at) == e.PeerRail && e.Path < bundles[i].Paths {
			keep(f.fromEpisode(e, bundles[i], pair.across))
		}
	}
	for _, b := range outlying {
		far := b.FarRail(pair.at)
		if far == "" || !f.gauge.isUnlike(b, pair.across) {
			continue
		}
		for path := range b.Paths {
			keep(&Anomaly{Is: Slow, Kind: b.Kind, Episode: api.Episode{
				Subject: api.Subject{Peer: pair.Dst, Rail: b.Rail, PeerRail: far, Probe: b.Probe, Path: path},
				Began:   f.nodes[pair.src].Report.Started,
				Level:   levelOf(b, pair.across), Usual: f.gauge.typical[class{b.Rail, b.Probe, pair.across}],
			}}, false)
		}
	}
	return anomalies
}
