package triage

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
)

// groupByNetwork puts the ports that pair with each other on one rail, whatever their nodes call them.
func (g *graph) groupByNetwork() {
	if !slices.ContainsFunc(g.ports, g.pairsAcrossNames) {
		return
	}
	partners := make([][]int32, len(g.ports))
	for from := range int32(len(g.ports)) {
		for _, to := range g.ports[from].partners() {
			if to != noPort {
				partners[from], partners[to] = append(partners[from], to), append(partners[to], from)
			}
		}
	}
	placed := make([]bool, len(g.ports))
	lastNetwork := slices.Repeat([]int32{noPort}, len(g.nodes)) // by node; a network is known by its first port
	for first := range int32(len(g.ports)) {
		var network []int32
		add := func(port int32) {
			// Two ports of one node stay on two rails, even where a third pairs with both.
			if node := g.ports[port].node; !placed[port] && lastNetwork[node] != first {
				placed[port], lastNetwork[node] = true, first
				network = append(network, port)
			}
		}
		add(first)
		for i := 0; i < len(network); i++ {
			for _, partner := range partners[network[i]] {
				add(partner)
			}
		}
		g.nameNetwork(network)
	}
}

// partners has a discovered port's at each peer, or noPort.
func (p *port) partners() []int32 {
	i := slices.IndexFunc(p.bundles, func(b *api.Bundle) bool { return !b.CrossRail })
	if i < 0 || p.described == nil || !p.described.Discovered {
		return nil
	}
	return p.far[i]
}

func (g *graph) pairsAcrossNames(p port) bool {
	return slices.ContainsFunc(p.partners(), func(to int32) bool { return to != noPort && g.ports[to].name != p.name })
}

// nameNetwork gives some ports the rail of their most common name.
func (g *graph) nameNetwork(ports []int32) {
	counts, most, common := map[int32]int{}, 0, int32(0)
	for _, port := range ports {
		name := g.ports[port].name
		counts[name]++
		if counts[name] > most {
			most, common = counts[name], name
		}
	}
	for _, port := range ports {
		g.ports[port].rail = common
	}
}

func (j *judge) notePartnerless(ports []int32) {
	var names []string
	for _, port := range ports {
		names = append(names, j.nodeAt(port).Name+" "+j.railAt(port))
	}
	note := "no partner, since no peer has a port on its network"
	if len(ports) > 0 && j.ports[ports[0]].described.Discovered {
		note += "; if it is no rail, add " + j.excludeLine(ports)
	}
	j.note(names, note)
}

// excludeLine is the config that leaves out some ports which their nodes describe. It names their
// interfaces if only those tell them from the other nodes' rails.
func (g *graph) excludeLine(ports []int32) string {
	chosen := map[int32]bool{}
	for _, port := range ports {
		chosen[port] = true
	}
	inUse := map[int32]bool{} // the names of the other ports
	for i := range int32(len(g.ports)) {
		if p := &g.ports[i]; !chosen[i] && p.described != nil {
			inUse[p.name] = true
		}
	}
	var entries []string
	for _, port := range ports {
		p, entry := &g.ports[port], g.railAt(port)
		if inUse[p.name] && p.described.Interface != "" {
			entry = p.described.Interface
		}
		entries = append(entries, fmt.Sprintf("%q", entry))
	}
	slices.Sort(entries)
	return "`discovery: {exclude: [" + strings.Join(slices.Compact(entries), ", ") + "]}` to the config"
}
