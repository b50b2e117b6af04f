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
	return fmt.Errorf("%w: %.80q%s is neither in the peer list nor a known address of a rail; check --nodes",
		ErrUnknownNode, nodes[0], more)
}

// Find returns the snapshot's names for nodes, each once. A node is given by its
// name, short or in full, or by the address or GID of one of its rails.
func (s *Snapshot) Find(nodes []string) (names []string, err error) {
	if len(nodes) == 0 {
		return nil, nil
	}
	index := s.index()
	var unknown []string
	for _, node := range nodes {
		key := canonical(node)
		name := index[key]
		if short := shortName(key); name == "" && canonical(index[short]) == short {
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

// index maps names and addresses to node names. A key that several nodes share maps to "".
func (s *Snapshot) index() map[string]string {
	index := map[string]string{}
	add := func(key, name string) {
		if known, taken := index[key]; taken && known != name {
			name = ""
		}
		index[key] = name
	}
	for _, node := range s.Nodes {
		add(shortName(canonical(node.Name)), node.Name)
		if node.Report == nil {
			continue
		}
		for _, rail := range node.Report.Rails {
			for _, address := range rail.Addresses {
				add(canonical(address), node.Name)
			}
		}
		for _, peer := range node.Report.Peers {
			for _, address := range peer.Addresses {
				add(canonical(address), peer.Name)
			}
		}
	}
	for _, node := range s.Nodes {
		index[canonical(node.Name)] = node.Name
	}
	return index
}

// canonical returns the canonical form of a name or an address. An IPv4 address and its GID have the same.
func canonical(node string) string {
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
