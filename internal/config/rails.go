package config

import (
	"cmp"
	"fmt"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// RailsOf returns the configured rails that the named node has. It is an error
// for the file to leave it none.
func (c *Config) RailsOf(node string) ([]Rail, error) {
	own := c.RailsByNode()(node)
	if len(own) == 0 {
		return nil, fmt.Errorf("no rail applies to %s; add it to the nodes of a rail", node)
	}
	return own, nil
}

// RailsByNode returns a function that gives the configured rails of a node, for
// callers that ask about many.
func (c *Config) RailsByNode() func(node string) []Rail {
	indexesOf := c.RailIndexesByNode()
	return func(node string) (own []Rail) {
		for _, i := range indexesOf(node) {
			own = append(own, c.Rails[i])
		}
		return own
	}
}

// RailIndexesByNode is like [Config.RailsByNode], and gives indexes in Rails.
func (c *Config) RailIndexesByNode() func(node string) []int {
	nodes := make([]nodeIndex, len(c.Rails))
	for i, rail := range c.Rails {
		nodes[i].addAll(rail.Nodes, 0)
	}
	return func(node string) (own []int) {
		for i := range nodes {
			if _, named := nodes[i].find(node); named || len(c.Rails[i].Nodes) == 0 {
				own = append(own, i)
			}
		}
		return own
	}
}

// maxRails bounds what ranges make of a file. A fleet may list a few rails for each of its nodes.
const maxRails = 1 << 17

func (r *reader) rails(e entry) (rails []Rail) {
	uses := railNameUses{}
	for _, item := range r.list(e) {
		before := len(r.problems)
		for _, m := range r.expandRail(r.mapping(item, namesOf(new(Rail).keys())...)) {
			rail := r.rail(m, item.line)
			rails = append(rails, rail)
			if len(r.problems) > before {
				break // Its name or nodes may be missing, and the rest of a range would repeat the problem.
			}
			if line, taken := uses.claim(rail, item.line); taken {
				r.addf(item.line, "rail name %q is already used on line %d; give each rail of a node its own name",
					rail.Name, line)
				break
			}
		}
		if len(rails) > maxRails {
			r.addf(item.line, "there are more than %d rails; give like nodes one entry, with nodes", maxRails)
			break
		}
	}
	return rails
}

func (r *reader) rail(m mapping, line int) (rail Rail) {
	keys := rail.keys()
	r.fill(m, keys...)
	for _, k := range keys {
		if e := m.get(k.name); e.value != nil && !k.fits(rail.Transport) {
			r.addf(e.line, "%s does not apply to a %s rail; remove it, or use transport %s",
				k.name, rail.Transport, k.transports[0])
		}
	}
	// Left to choose, libfabric may take its tcp provider.
	if rail.Transport == probe.TransportFabric && isNull(m.get("provider").value) {
		r.addf(line, "a fabric rail needs a provider, as in provider: efa; `fi_info -l` lists them")
	}
	if rail.Name == "" && rail.Device != "" && rail.Port > 1 {
		rail.Name = fmt.Sprintf("%s_%d", rail.Device, rail.Port)
	}
	rail.Name = cmp.Or(rail.Name, rail.Device, rail.Interface, rail.Provider, rail.Transport)
	return rail
}

// railNameUses are by the name of a rail.
type railNameUses map[string]*railNameUse

// claim records a rail's name for its nodes, or returns the line of a rail that has it on one of them.
func (uses railNameUses) claim(rail Rail, line int) (earlier int, taken bool) {
	use := uses[rail.Name]
	if use == nil {
		use = &railNameUse{firstLine: line, everywhere: len(rail.Nodes) == 0}
		uses[rail.Name] = use
	} else if earlier, taken := use.conflict(rail.Nodes); taken {
		return earlier, true
	}
	use.lines.addAll(rail.Nodes, line)
	return 0, false
}

// railNameUse records the nodes that have a rail of one name, and the lines of those rails.
type railNameUse struct {
	firstLine  int
	everywhere bool
	lines      nodeIndex
}

// conflict returns the line of a rail that has the name on one of nodes. No nodes means every node.
func (u *railNameUse) conflict(nodes []string) (line int, taken bool) {
	for _, node := range nodes {
		if line, taken := u.lines.find(node); taken {
			return line, true
		}
	}
	return u.firstLine, u.everywhere || len(nodes) == 0
}

// probeInt parses a probe key that a rail overrides, with the probe's own range.
func probeInt(name string) func(string) (int, error) {
	return func(text string) (int, error) {
		if _, err := checkSetting(name, text); err != nil {
			return 0, err
		}
		return integer.parse(text)
	}
}
