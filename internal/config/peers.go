package config

import (
	"cmp"
	"fmt"

	"gopkg.in/yaml.v3"

	"github.com/rdmaprobed/rdmaprobed/internal/text/hostlist"
)

const (
	maxPeers = hostlist.MaxHosts
	// maxHostsInFile bounds the work of all host lists together, repeats included.
	maxHostsInFile = 16 * maxPeers

	peersRemedy = `list the nodes to probe, as in peers: ["node[1-3]"]`
)

// hosts expands a host list. It returns nil after a problem.
func (r *reader) hosts(key string, node *yaml.Node) []string {
	text, ok := r.text(key, node)
	if !ok {
		return nil
	}
	if node.Tag == "!!bool" {
		r.addf(node.Line, "%s has %.80q where a host belongs; name a host, in quotes if that is its name", key, text)
		return nil
	}
	return r.expand(text, node.Line)
}

func (r *reader) expand(list string, line int) []string {
	if r.hostsExpanded > maxHostsInFile {
		return nil
	}
	hosts, err := hostlist.Expand(list)
	if err != nil {
		r.addf(line, "%v", err)
	}
	if r.hostsExpanded += len(hosts); r.hostsExpanded > maxHostsInFile {
		r.addf(line, "the host lists stand for more than %d names in all; check their ranges", maxHostsInFile)
		return nil
	}
	return hosts
}

func (r *reader) peers(top mapping, defaultPort uint16, hasFiles bool) []Peer {
	var set peerSet
	before := len(r.problems)
	items := r.list("peers", top.value("peers"))
	if len(items) == 0 && !hasFiles && len(r.problems) == before {
		r.addf(top.lineOf("peers"), "there are no peers; %s", peersRemedy)
	}
	for _, item := range items {
		names, addresses, group := r.peerEntry(item)
		for i, address := range addresses {
			peer, err := newPeer(names[i], address, group, defaultPort)
			if err == nil {
				err = set.add(peer, place{line: item.Line})
			}
			if err != nil {
				r.addf(item.Line, "peer %v", err)
				break // the rest of the list would only repeat it
			}
		}
	}
	return set.peers
}

// peerEntry returns as many names as addresses. A name is empty where the
// address gives it.
func (r *reader) peerEntry(item *yaml.Node) (names, addresses []string, group string) {
	if item.Kind != yaml.MappingNode {
		addresses = r.hosts("peers", item)
		return make([]string, len(addresses)), addresses, ""
	}
	before := len(r.problems)
	m, _ := r.mapping(item, "peers", "name", "address", "group")
	r.fill(m, []field{bindName("group", &group, parseName)})
	name, address := m.value("name"), m.value("address")
	switch {
	case name == nil && address == nil:
		if len(r.problems) == before {
			r.addf(item.Line, "the peer has no name; add one, as in name: gpu001")
		}
		return nil, nil, ""
	case name == nil:
		addresses = r.hosts("address", address)
	case address == nil:
		addresses = r.hosts("name", name)
	default:
		names, addresses = r.hosts("name", name), r.hosts("address", address)
		if len(names) == len(addresses) {
			return names, addresses, group
		}
		if names != nil && addresses != nil {
			r.addf(item.Line, "name stands for %d peers and address for %d; give one address for each name", len(names), len(addresses))
		}
		return nil, nil, ""
	}
	return make([]string, len(addresses)), addresses, group
}

func newPeer(name, address, group string, defaultPort uint16) (Peer, error) {
	host, port, err := parseAddress(address)
	if err != nil {
		return Peer{}, err
	}
	if host == "" {
		return Peer{}, notAnAddress(address)
	}
	if name, err = parseNodeName(cmp.Or(name, host)); err != nil {
		return Peer{}, fmt.Errorf("name %w", err)
	}
	return Peer{Name: name, Group: group, Host: host, Port: cmp.Or(port, defaultPort)}, nil
}
