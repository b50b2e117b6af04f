package api

import (
	"errors"
	"fmt"
	"maps"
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

// SetFocus makes the snapshot one about some nodes, or about all for none. It fails if it can place none of them.
func (s *Snapshot) SetFocus(nodes []string) error {
	names, unplaced := s.Find(nodes)
	if len(names) == 0 && len(unplaced) > 0 {
		return UnknownNodes(unplaced)
	}
	s.Focus, s.Unplaced = names, unplaced
	return nil
}

// Find returns the snapshot's names for nodes, and the nodes that it cannot place, each sorted and once.
// A node is given by its name, short or in full, or by the address or GID of one of its rails.
func (s *Snapshot) Find(nodes []string) (names, unplaced []string) {
	if len(nodes) == 0 {
		return nil, nil
	}
	index := s.index()
	for _, node := range nodes {
		key := canonical(node)
		name := index[key]
		if short := shortName(key); name == "" && canonical(index[short]) == short {
			name = index[short]
		}
		if name == "" {
			unplaced = append(unplaced, node)
		} else {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	slices.Sort(unplaced)
	return slices.Compact(names), slices.Compact(unplaced)
}

// nodeIndex maps names and addresses to node names. A key that several nodes share maps to "".
type nodeIndex map[string]string

func (index nodeIndex) add(key, name string) {
	if known, taken := index[key]; taken && known != name {
		name = ""
	}
	index[key] = name
}

// addNames lets a full name win over the same short one.
func (index nodeIndex) addNames(names map[string]bool) {
	for name := range names {
		index.add(shortName(canonical(name)), name)
	}
	for name := range names {
		index[canonical(name)] = name
	}
}

// index also has the peers that only reports list, such as those that have left the peer list since.
// A listed node wins over them.
func (s *Snapshot) index() nodeIndex {
	listed, listedNames, reportedNames := nodeIndex{}, map[string]bool{}, map[string]bool{}
	for _, node := range s.Nodes {
		listedNames[node.Name] = true
		if node.Report == nil {
			continue
		}
		for _, rail := range node.Report.Rails {
			for _, address := range rail.Addresses {
				listed.add(canonical(address), node.Name)
			}
		}
		for _, peer := range node.Report.Peers {
			reportedNames[peer.Name] = true
			for _, address := range peer.Addresses {
				listed.add(canonical(address), peer.Name)
			}
		}
	}
	listed.addNames(listedNames)
	index := nodeIndex{}
	index.addNames(reportedNames)
	maps.Copy(index, listed)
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
