package plan

import (
	"fmt"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Assumption stands in for what only a node's devices can tell.
type Assumption struct {
	Rails          int     // RDMA ports, if the config names no rails
	BytesPerSecond float64 // of a verbs rail without a rate; 0: 1 Gbit/s
	InfiniBand     bool    // or else RoCE v2
}

// RailsOf returns the rails that cfg gives a node, with the rest assumed.
func (a Assumption) RailsOf(cfg *config.Config, node string) []Rail {
	configured := cfg.RailsByNode()(node)
	if len(cfg.Rails) == 0 {
		configured = a.discovered(cfg.Probes)
	}
	rails := make([]Rail, len(configured))
	for i, rail := range configured {
		rails[i] = Rail{Rail: rail, Info: a.info(rail)}
	}
	return rails
}

// discovered names the assumed ports: first as the probes name rails, and then rail0, rail1 and so on.
func (a Assumption) discovered(probes []config.Probe) []config.Rail {
	var names []string
	add := func(name string) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, p := range probes {
		for _, name := range p.Rails {
			add(name)
		}
	}
	for i := 0; len(names) < a.Rails; i++ {
		add(fmt.Sprint("rail", i))
	}
	rails := make([]config.Rail, a.Rails)
	for i := range rails {
		rails[i] = config.Rail{Name: names[i], PortConfig: probe.PortConfig{Transport: probe.TransportVerbs}}
	}
	return rails
}

func (a Assumption) info(rail config.Rail) probe.PortInfo {
	switch rail.Transport {
	case probe.TransportTCP, probe.TransportPSM2:
		return probe.PortInfo{SendOnly: true}
	case probe.TransportFabric:
		return probe.PortInfo{}
	}
	if a.InfiniBand {
		return probe.PortInfo{BytesPerSecond: a.BytesPerSecond, LinkLayer: probe.InfiniBand}
	}
	return probe.PortInfo{BytesPerSecond: a.BytesPerSecond, LinkLayer: probe.Ethernet, Multipath: true}
}

// Busiest returns the name of the peer with the most rails and, among those, the
// most probers: the one to stand for a config that every node shares.
func Busiest(cfg *config.Config) string {
	probers := map[string]int{}
	if isSparse(cfg) { // otherwise all have about as many probers
		selection := Select(cfg)
		for _, peer := range cfg.Peers {
			for _, target := range selection.Targets(peer.Name) {
				probers[target.Name]++
			}
		}
	}
	railsOf := cfg.RailIndexesByNode()
	busiest, mostRails := "", -1
	for _, peer := range cfg.Peers {
		rails := len(railsOf(peer.Name))
		if rails > mostRails || rails == mostRails && probers[peer.Name] > probers[busiest] {
			busiest, mostRails = peer.Name, rails
		}
	}
	return busiest
}
