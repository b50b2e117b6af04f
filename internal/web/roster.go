package web

import (
	"maps"
	"slices"
	"sync"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
)

// roster is the nodes that can be asked: the listed ones, and this one.
type roster struct {
	cfg    *config.Config
	self   config.Peer
	peers  []config.Peer
	byName map[string][]int // indexes of peers, by the short form of a name or a control address
	// selection says who probes whom. It is costly, so it is made on first use.
	selection func() *plan.Selection
}

func shortName(name string) string {
	short, _ := config.CanonicalNames(name)
	return short
}

func newRoster(cfg *config.Config, self config.Peer) *roster {
	r := &roster{cfg: cfg, self: self, peers: cfg.Peers, byName: map[string][]int{}}
	r.selection = sync.OnceValue(func() *plan.Selection { return plan.Select(cfg) })
	if !slices.ContainsFunc(r.peers, func(p config.Peer) bool { return config.SameNode(p.Name, self.Name) }) {
		r.peers = append(slices.Clip(r.peers), self)
	}
	for i, p := range r.peers {
		for _, label := range slices.Compact([]string{shortName(p.Name), shortName(p.Host)}) {
			r.byName[label] = append(r.byName[label], i)
		}
	}
	return r
}

// find returns the index of the one peer with a name, short or in full, or else with that control address.
func (r *roster) find(name string) (int, bool) {
	var byName, byHost []int
	for _, i := range r.byName[shortName(name)] {
		if config.SameNode(r.peers[i].Name, name) {
			byName = append(byName, i)
		}
		if config.SameNode(r.peers[i].Host, name) {
			byHost = append(byHost, i)
		}
	}
	switch {
	case len(byName) == 1:
		return byName[0], true
	case len(byHost) == 1:
		return byHost[0], true
	}
	return 0, false
}

func (r *roster) peersAt(indexes []int) []config.Peer {
	peers := make([]config.Peer, len(indexes))
	for i, at := range indexes {
		peers[i] = r.peers[at]
	}
	return peers
}

func (r *roster) nodes() []api.Node {
	nodes := make([]api.Node, len(r.peers))
	for i, p := range r.peers {
		nodes[i] = api.Node{Name: p.Name, Group: p.Group, Maintenance: r.cfg.InMaintenance(p.Name), Port: p.Port}
	}
	return nodes
}

// maxSampled is how many other nodes are asked about some nodes, so that those are held against the fleet.
const maxSampled = 256

// toAsk returns the indexes of the given nodes, of their probers, and of an even sample of the others.
// It returns all for no nodes, and for a name that is not listed, which any node may be the one to know.
func (r *roster) toAsk(nodes []string) []int {
	chosen := map[int]bool{}
	everybody := len(nodes) == 0
	for _, name := range nodes {
		if i, listed := r.find(name); listed {
			chosen[i] = true
			for _, prober := range r.selection().Probers(r.peers[i].Name) {
				at, _ := r.find(prober.Name)
				chosen[at] = true
			}
		} else {
			everybody = true
		}
	}
	step := 1
	if !everybody {
		step = (len(r.peers) + maxSampled - 1) / maxSampled
	}
	for i := 0; i < len(r.peers); i += step {
		chosen[i] = true
	}
	return slices.Sorted(maps.Keys(chosen))
}

// suspects are the nodes, not yet asked, to which the given nodes have bad links.
// Only their own reports can show that the fault is theirs.
func (r *roster) suspects(snapshot *api.Snapshot, nodes []string) []int {
	suspects := map[int]bool{}
	for _, name := range nodes {
		i, listed := r.find(name)
		if !listed || snapshot.Nodes[i].Report == nil {
			continue
		}
		for _, e := range snapshot.Nodes[i].Report.Episodes {
			peer, listed := r.find(e.Peer)
			bad := e.IsAbnormal() && e.State != api.Unclear && (e.State != api.Lossy || e.Count > 1)
			if listed && bad && snapshot.Nodes[peer].Report == nil && snapshot.Nodes[peer].Silence == nil {
				suspects[peer] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(suspects))
}
