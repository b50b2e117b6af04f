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

	filter    api.Filter
	focus     map[string]bool
	gauge     gauge
	nodes     []api.Node // by group, and then by name
	index     map[string]int
	pairs     []Pair
	anomalies map[[2]string][]*Anomaly // by pair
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

// New sums up by pair what triage made of a snapshot's links. It changes neither.
func New(snapshot *api.Snapshot, verdict triage.Verdict, filter api.Filter) *Fleet {
	f := &Fleet{
		Time: snapshot.Time, Window: snapshot.Window, Examples: make([]*Link, len(verdict.Findings)),
		filter: filter, focus: map[string]bool{},
	}
	for _, name := range snapshot.Focus {
		f.focus[name] = true
	}
	f.listNodes(snapshot)
	f.listChoices()
	f.gauge = newGauge(f.nodes, filter)
	f.anomalies = f.worstByLink(verdict.Links())
	for src := range f.nodes {
		if f.nodes[src].Report != nil {
			f.addReport(src)
		}
	}
	return f
}

// StateOf is the state of one link.
func (f *Fleet) StateOf(link Link) State {
	for _, a := range f.anomalies[[2]string{link.Src, link.Dst}] {
		if a.Rail == link.Rail && a.Probe == link.Probe && a.Path == link.Path {
			return a.Is
		}
	}
	if i, listed := f.index[link.Src]; !listed || f.nodes[i].Report == nil || f.nodes[i].Report.Cut {
		return Unmeasured
	}
	return Healthy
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
	// An incomplete report, or a gap in its record, shows no link to be healthy.
	complete := !n.Report.Cut && len(n.Report.Gaps(f.Window)) == 0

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
		for _, anomaly := range f.anomalies[[2]string{n.Name, peer.Name}] {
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

// worstByLink returns the worst anomaly of each chosen link that has one, by pair.
// It keeps each finding's first as its example.
func (f *Fleet) worstByLink(links []triage.Link) map[[2]string][]*Anomaly {
	byPair := map[[2]string][]*Anomaly{}
	for _, link := range links {
		if !f.filter.Allows(link.Rail, link.Probe, link.Kind) || !f.matters(link.Src, link.Peer) {
			continue
		}
		if link.Finding >= 0 && f.Examples[link.Finding] == nil {
			f.Examples[link.Finding] = &Link{link.Src, link.Peer, link.Rail, link.Probe, link.Path}
		}
		anomaly, pair := &Anomaly{link, statesOf[link.State]}, [2]string{link.Src, link.Peer}
		i := slices.IndexFunc(byPair[pair], func(other *Anomaly) bool { return other.Subject == link.Subject })
		if i >= 0 {
			byPair[pair][i] = worse(byPair[pair][i], anomaly)
		} else {
			byPair[pair] = append(byPair[pair], anomaly)
		}
	}
	return byPair
}
