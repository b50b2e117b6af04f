package api

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
)

// ErrUnknownNode marks a question about a node that is not in the peer list.
var ErrUnknownNode = errors.New("no such node")

// UnknownNodes is the error for nodes that nobody knows.
func UnknownNodes(nodes []string) error {
	more := ""
	if len(nodes) > 1 {
		more = fmt.Sprintf(" (and %d more)", len(nodes)-1)
	}
	return fmt.Errorf("%w: %.80q%s is neither in the peer list nor a known name or address of one node; check --nodes",
		ErrUnknownNode, nodes[0], more)
}

// Placement says what a name that was asked about stands for.
type Placement struct {
	Given string `json:"given"`
	Node  string `json:"node"`
	Rail  string `json:"rail,omitempty"`
	// Unprobed is set for an address or a device that no probe uses. The node's health says nothing of it.
	Unprobed bool `json:"unprobed,omitempty"`
}

// Place is the node, and the rail if there is one.
func (p Placement) Place() string { return strings.TrimSpace(p.Node + " " + p.Rail) }

// SetFocus makes the snapshot one about some nodes, or about all for none. It fails if it can place none of them.
func (s *Snapshot) SetFocus(nodes []string) error {
	names, placed, unplaced := s.place(nodes)
	if len(names) == 0 && len(unplaced) > 0 {
		return UnknownNodes(unplaced)
	}
	s.Focus, s.Placed, s.Unplaced = names, placed, unplaced
	return nil
}

// Find returns the snapshot's names for nodes, and the nodes that it cannot place, each sorted and once.
// A node is given by any of its names or addresses, or by one of its ports.
func (s *Snapshot) Find(nodes []string) (names, unplaced []string) {
	names, _, unplaced = s.place(nodes)
	return names, unplaced
}

// place also returns what each node stands for that is not given by its listed name.
func (s *Snapshot) place(nodes []string) (names []string, placed []Placement, unplaced []string) {
	if len(nodes) == 0 {
		return nil, nil, nil
	}
	var listed nameIndex
	for _, node := range s.Nodes {
		listed.add(node.Name, node.Name)
	}
	others := sync.OnceValue(func() *fleetIndex { return newFleetIndex(s, listed) })
	for _, given := range slices.Compact(slices.Sorted(slices.Values(nodes))) {
		if name := listed.find(canonical(given)); name != "" && !strings.Contains(given, ":") {
			names = append(names, name)
			continue
		}
		found := others().find(given)
		if len(found) == 0 {
			unplaced = append(unplaced, given)
		}
		for _, p := range found {
			names = append(names, p.Node)
			if p != (Placement{Given: p.Node, Node: p.Node}) {
				placed = append(placed, p)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), placed, unplaced
}

// nameIndex maps names and addresses to nodes. A key that several nodes share maps to "".
type nameIndex struct{ full, short map[string]string }

func (x *nameIndex) add(name, node string) {
	if x.full == nil {
		x.full, x.short = map[string]string{}, map[string]string{}
	}
	put := func(index map[string]string, key string) {
		if known, taken := index[key]; !taken {
			index[key] = node
		} else if known != node {
			index[key] = ""
		}
	}
	name = canonical(name)
	put(x.full, name)
	if short := shortName(name); short != name {
		put(x.short, short)
	}
}

func (x *nameIndex) addAll(names []string, node string) {
	for _, name := range names {
		x.add(name, node)
	}
}

// find takes a short name for its FQDN, and the other way round. It returns "" for no node, or for several.
func (x *nameIndex) find(key string) string {
	return cmp.Or(x.full[key], x.short[key], x.full[shortName(key)])
}

// railOf is a rail with its node.
type railOf struct {
	node string
	*Rail
}

// fleetIndex has all that a snapshot knows nodes by. Its names are in the order in which they win.
type fleetIndex struct {
	listed, control nameIndex
	rails           map[string][]railOf // by the key of a loggedName
	// hosts has what nodes say of themselves, and peers what their probers say, also of nodes that have left the list.
	hosts, peers nameIndex

	reports map[string]*Report
	linked  map[[2]string]bool // the nodes and rails at which a link ends
}

func newFleetIndex(s *Snapshot, listed nameIndex) *fleetIndex {
	x := &fleetIndex{
		listed: listed, rails: map[string][]railOf{}, reports: map[string]*Report{}, linked: map[[2]string]bool{},
	}
	for _, node := range s.Nodes {
		x.control.addAll(node.Aliases, node.Name)
		if node.Report != nil {
			x.addReport(node.Name, node.Report)
		}
	}
	return x
}

func (x *fleetIndex) addReport(node string, report *Report) {
	x.reports[node] = report
	x.hosts.addAll(report.Aliases, node)
	for i := range report.Rails {
		rail := railOf{node, &report.Rails[i]}
		for _, key := range rail.keys() {
			x.rails[key] = append(x.rails[key], rail)
		}
	}
	for _, peer := range report.Peers {
		x.peers.add(peer.Name, peer.Name)
		x.peers.addAll(peer.Addresses, peer.Name)
	}
	for i := range report.Bundles {
		b := &report.Bundles[i]
		if i > 0 && b.Rail == report.Bundles[i-1].Rail && slices.Equal(b.To, report.Bundles[i-1].To) {
			continue // Most probes of a rail have the same ends.
		}
		for at, peer := range report.Peers {
			if far := b.FarRail(at); far != "" {
				x.linked[[2]string{node, b.Rail}] = true
				x.linked[[2]string{peer.Name, far}] = true
			}
		}
	}
}

// keys returns each key of a loggedName that stands for the rail, once.
func (r *Rail) keys() (keys []string) {
	for _, text := range slices.Concat(r.Addresses, r.OtherGIDs) {
		keys = append(keys, canonical(text))
		if gid, _ := netip.ParseAddr(text); gid.Unmap().Is6() {
			keys = append(keys, guidKey(gid.AsSlice()[8:]))
		}
	}
	if r.LID != 0 {
		keys = append(keys, lidKey(r.LID))
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// find returns several places for an address or a LID that several rails have, since any of them may be meant.
func (x *fleetIndex) find(given string) []Placement {
	name := parseLoggedName(given)
	if node := x.listed.find(canonical(given)); node != "" && !name.isGID {
		return []Placement{{Given: given, Node: node}}
	}
	known := cmp.Or(x.listed.find(name.key), x.control.find(name.key))
	// A control address stands for its node, unless a job has sent RDMA traffic to it.
	isControl := known != "" && !name.isGID
	var found []Placement
	for _, rail := range x.rails[name.key] {
		probed := x.linked[[2]string{rail.node, rail.Name}] && (!isAddress(name.key) || rail.Probes(name.key))
		if !isControl || probed && rail.node == known {
			found = append(found, Placement{Given: given, Node: rail.node, Rail: rail.Name, Unprobed: !probed})
		}
	}
	if node := cmp.Or(known, x.hosts.find(name.key), x.peers.find(name.key)); len(found) == 0 && node != "" {
		unprobed := isAddress(name.key) && !isControl && !name.isSocket && x.reports[node] != nil
		found = append(found, Placement{Given: given, Node: node, Unprobed: unprobed})
	}
	if name.device != "" {
		for i := range found {
			x.placeOnDevice(&found[i], name.device)
		}
	}
	return slices.Compact(found)
}

func (x *fleetIndex) placeOnDevice(p *Placement, device string) {
	report := x.reports[p.Node]
	if report == nil {
		return
	}
	p.Rail, p.Unprobed = "", true
	for _, rail := range report.Rails {
		if strings.EqualFold(rail.Device, device) && p.Unprobed {
			p.Rail, p.Unprobed = rail.Name, !x.linked[[2]string{p.Node, rail.Name}]
		}
	}
}
