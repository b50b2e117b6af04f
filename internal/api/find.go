package api

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// ErrUnknownNode marks a question about a node that is not in the peer list.
var ErrUnknownNode = errors.New("no such node")

// UnknownNodes is the error for nodes that nobody knows.
func UnknownNodes(nodes []string) error {
	more := ""
	if len(nodes) > 1 {
		more = fmt.Sprintf(" (and %d more)", len(nodes)-1)
	}
	return fmt.Errorf("%w: %.80q%s is neither in the peer list nor a known address of a rail; check --nodes", ErrUnknownNode, nodes[0], more)
}

// Find names nodes as the snapshot does, each once. A node is given by its
// name, short or in full, or by the address or GID of one of its rails.
func (s *Snapshot) Find(nodes []string) (names []string, err error) {
	if len(nodes) == 0 {
		return nil, nil
	}
	index := s.index()
	var unknown []string
	for _, node := range nodes {
		key := spelling(node)
		name := index[key]
		if short := shortName(key); name == "" && spelling(index[short]) == short {
			name = index[short]
		}
		if name == "" {
			unknown = append(unknown, node)
		}
		names = append(names, name)
	}
	if len(unknown) > 0 {
		return nil, UnknownNodes(unknown)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// index has "" for a short name or an address that several nodes share.
func (s *Snapshot) index() map[string]string {
	index := map[string]string{}
	add := func(key, name string) {
		if known, taken := index[key]; taken && known != name {
			name = ""
		}
		index[key] = name
	}
	for _, node := range s.Nodes {
		add(shortName(spelling(node.Name)), node.Name)
		if node.Report == nil {
			continue
		}
		for _, rail := range node.Report.Rails {
			for _, address := range rail.Addresses {
				add(spelling(address), node.Name)
			}
		}
		for _, peer := range node.Report.Peers {
			for _, address := range peer.Addresses {
				add(spelling(address), peer.Name)
			}
		}
	}
	for _, node := range s.Nodes {
		index[spelling(node.Name)] = node.Name
	}
	return index
}

// spelling is one way to write a name, and the same for an IPv4 address and its GID.
func spelling(node string) string {
	if address, err := netip.ParseAddr(node); err == nil {
		return address.Unmap().WithZone("").String()
	}
	return strings.TrimSuffix(strings.ToLower(node), ".")
}

func shortName(name string) string {
	if _, err := netip.ParseAddr(name); err == nil {
		return name
	}
	short, _, _ := strings.Cut(name, ".")
	return short
}
