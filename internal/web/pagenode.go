package web

import (
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/internal/view/heatmap"
)

// nodeView is one node, with its ports and its pairs in both directions. static/types.js mirrors it.
type nodeView struct {
	Name string `json:"name"`
	// Unknown is set if no node has that name or address, and Excluded if the question is about other nodes.
	Unknown     bool         `json:"unknown,omitempty"`
	Excluded    bool         `json:"excluded,omitempty"`
	Group       string       `json:"group,omitempty"`
	Maintenance bool         `json:"maintenance,omitempty"`
	Silence     *api.Silence `json:"silence,omitempty"`
	// Ports are given only for the present. Ranked counts all the ports among which they are ranked.
	Ports  []nodePort `json:"ports,omitempty"`
	Ranked int        `json:"ranked,omitempty"`
	Peers  []nodePeer `json:"peers,omitempty"`
}

type nodePort struct {
	triage.RankedPort
	Rank   int    `json:"rank"` // 1 is the worst
	Device string `json:"device,omitempty"`
	Detail string `json:"detail,omitempty"` // why it is down
}

// nodePeer has no cell for a direction that is not probed.
type nodePeer struct {
	Name string `json:"name"`
	Out  *cell  `json:"out"`
	In   *cell  `json:"in"`
}

// newNodeView takes a node's name, or the address or GID of one of its rails.
func newNodeView(asked string, snapshot *api.Snapshot, verdict triage.Verdict, survey *heatmap.Fleet) *nodeView {
	names, _ := snapshot.Find([]string{asked}) // an unknown node gives no name
	if len(names) == 0 {
		return &nodeView{Name: asked, Unknown: true}
	}
	node := &api.Node{Name: names[0]} // only its probers know a node that has left the peer list
	if at := slices.IndexFunc(snapshot.Nodes, func(n api.Node) bool { return n.Name == node.Name }); at >= 0 {
		node = &snapshot.Nodes[at]
	}
	v := &nodeView{Name: node.Name, Group: node.Group, Maintenance: node.Maintenance, Silence: node.Silence}
	if len(snapshot.Focus) > 0 && !slices.Contains(snapshot.Focus, node.Name) {
		v.Excluded = true
		return v
	}
	v.Peers = each(survey.Peers(node.Name), func(p *heatmap.Peer) nodePeer {
		return nodePeer{p.Name, cellOf(p.Out), cellOf(p.In)}
	})
	if snapshot.Window.IsZero() && node.Report != nil {
		ranking := verdict.Rank(nil)
		v.Ports = portsOf(node, ranking)
		v.Ranked = len(ranking.Ports)
	}
	return v
}

func portsOf(node *api.Node, ranking triage.Ranking) (ports []nodePort) {
	for i, ranked := range ranking.Ports {
		if ranked.Node != node.Name {
			continue
		}
		port := nodePort{RankedPort: ranked, Rank: i + 1}
		for _, rail := range node.Report.Rails {
			if rail.Name == ranked.Rail {
				port.Device, port.Detail = rail.Device, rail.Detail
			}
		}
		ports = append(ports, port)
	}
	return ports
}
