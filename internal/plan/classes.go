package plan

import (
	"slices"
	"strconv"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
)

// Class is nodes to which a config gives the same rails.
type Class struct {
	Nodes []string
	Rails []config.Rail
}

// Classes sorts the peers by the rails that cfg lists for them, in the order of the peer list.
func Classes(cfg *config.Config) (classes []*Class) {
	indexesOf := cfg.RailIndexesByNode()
	byRails := map[string]*Class{}
	for _, peer := range cfg.Peers {
		indexes := indexesOf(peer.Name)
		var key []byte
		for _, i := range indexes {
			key = append(strconv.AppendInt(key, int64(i), 10), ' ')
		}
		class := byRails[string(key)]
		if class == nil {
			class = &Class{}
			for _, i := range indexes {
				class.Rails = append(class.Rails, cfg.Rails[i])
			}
			byRails[string(key)] = class
			classes = append(classes, class)
		}
		class.Nodes = append(class.Nodes, peer.Name)
	}
	return classes
}

// pairsWith reports whether one of the class's rails has a partner on a node of another.
// Listed rails pair by name, or because each node has only one.
func (c *Class) pairsWith(rail config.Rail, other *Class) bool {
	oneEach := len(c.Rails) == 1 && len(other.Rails) == 1
	for i := range other.Rails {
		if far := &other.Rails[i]; far.Transport == rail.Transport && (far.Name == rail.Name || oneEach) {
			return true
		}
	}
	return false
}

// unpaired returns, by the name of a rail, the nodes on which it has no partner among their targets and probers.
func unpaired(cfg *config.Config, classes []*Class) map[string][]string {
	classOf := map[string]*Class{}
	for _, class := range classes {
		for _, node := range class.Nodes {
			classOf[node] = class
		}
	}
	neighbours := neighbourClasses(cfg, classOf)
	nodes := map[string][]string{}
	for _, class := range classes {
		others := classes
		if len(class.Nodes) == 1 && len(cfg.Peers) > 1 {
			others = slices.DeleteFunc(slices.Clone(classes), func(c *Class) bool { return c == class })
		}
		var rails []string
		for i, node := range class.Nodes {
			before := others
			if neighbours != nil {
				others = neighbours[node]
			}
			if i == 0 || !slices.Equal(others, before) { // most nodes meet the same classes
				rails = class.railsWithoutPartner(others)
			}
			for _, rail := range rails {
				nodes[rail] = append(nodes[rail], node)
			}
		}
	}
	return nodes
}

func (c *Class) railsWithoutPartner(others []*Class) (names []string) {
	for _, rail := range c.Rails {
		if !slices.ContainsFunc(others, func(other *Class) bool { return c.pairsWith(rail, other) }) {
			names = append(names, rail.Name)
		}
	}
	return names
}

// neighbourClasses returns the classes of each node's targets and probers. It is nil if a node is taken to meet all.
func neighbourClasses(cfg *config.Config, classOf map[string]*Class) map[string][]*Class {
	if !isSparse(cfg) {
		return nil
	}
	neighbours := map[string][]*Class{}
	add := func(node, other string) {
		if class := classOf[other]; !slices.Contains(neighbours[node], class) {
			neighbours[node] = append(neighbours[node], class)
		}
	}
	selection := Select(cfg)
	for _, peer := range cfg.Peers {
		for _, target := range selection.Targets(peer.Name) {
			add(peer.Name, target.Name)
			add(target.Name, peer.Name)
		}
	}
	return neighbours
}

// isSparse reports whether nodes probe only some of the others, in few enough pairs to walk through them all.
func isSparse(cfg *config.Config) bool {
	const maxPairs = 1 << 21
	fanout := cfg.Mesh.Fanout
	return fanout > 0 && fanout < len(cfg.Peers)-1 && fanout*len(cfg.Peers) <= maxPairs
}
