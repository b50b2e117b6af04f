package web

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
)

// roster is the nodes that can be asked: the listed ones, and this one.
type roster struct {
	cfg    *config.Config
	self   config.Peer
	peers  []config.Peer
	byName map[string][]int // by the first label of a name or a control address
}

func firstLabel(name string) string {
	if address, err := netip.ParseAddr(name); err == nil {
		return address.Unmap().String()
	}
	label, _, _ := strings.Cut(strings.ToLower(name), ".")
	return label
}

func newRoster(cfg *config.Config, self config.Peer) *roster {
	r := &roster{cfg: cfg, self: self, peers: cfg.Peers, byName: map[string][]int{}}
	if !slices.ContainsFunc(r.peers, func(p config.Peer) bool { return config.SameNode(p.Name, self.Name) }) {
		r.peers = append(slices.Clip(r.peers), self)
	}
	for i, p := range r.peers {
		for _, label := range slices.Compact([]string{firstLabel(p.Name), firstLabel(p.Host)}) {
			r.byName[label] = append(r.byName[label], i)
		}
	}
	return r
}

// find takes a name, short or in full, or a control address.
func (r *roster) find(name string) (int, bool) {
	alike := r.byName[firstLabel(name)]
	for _, spelling := range []func(config.Peer) string{func(p config.Peer) string { return p.Name }, func(p config.Peer) string { return p.Host }} {
		matches := slices.DeleteFunc(slices.Clone(alike), func(i int) bool { return !config.SameNode(spelling(r.peers[i]), name) })
		if len(matches) == 1 {
			return matches[0], true
		}
	}
	return 0, false
}

// spell gives nodes the names that the list has for them.
func (r *roster) spell(nodes []string) []string {
	nodes = slices.Clone(nodes)
	for at, name := range nodes {
		if i, listed := r.find(name); listed {
			nodes[at] = r.peers[i].Name
		}
	}
	return nodes
}

func (r *roster) nodes() []api.Node {
	nodes := make([]api.Node, len(r.peers))
	for i, p := range r.peers {
		_, maintained := slices.BinarySearch(r.cfg.Maintenance, p.Name)
		nodes[i] = api.Node{Name: p.Name, Group: p.Group, Maintenance: maintained}
	}
	return nodes
}

// concerned returns some nodes and their probers. Only its own node knows a
// rail's address, so for one of those it returns all, as it does for no nodes.
func (r *roster) concerned(nodes []string) ([]int, error) {
	chosen, everybody := map[int]bool{}, len(nodes) == 0
	var unknown []string
	var selection *plan.Selection
	for _, name := range nodes {
		i, listed := r.find(name)
		if _, err := netip.ParseAddr(name); !listed && err == nil {
			everybody = true
		} else if !listed {
			unknown = append(unknown, name)
		} else {
			if selection == nil {
				selection = plan.Select(r.cfg)
			}
			chosen[i] = true
			for _, prober := range selection.Probers(r.peers[i].Name) {
				at, _ := r.find(prober.Name)
				chosen[at] = true
			}
		}
	}
	if len(unknown) > 0 {
		return nil, api.UnknownNodes(unknown)
	}
	for i := 0; everybody && i < len(r.peers); i++ {
		chosen[i] = true
	}
	return slices.Sorted(maps.Keys(chosen)), nil
}

// suspects are the nodes, not yet asked, to which some nodes have bad links.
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
			if listed && e.State != api.Unclear && (e.State != api.Lossy || e.Count > 1) && snapshot.Nodes[peer].Report == nil && snapshot.Nodes[peer].Silence == nil {
				suspects[peer] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(suspects))
}
