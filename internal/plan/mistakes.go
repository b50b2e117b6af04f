package plan

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/internal/text/hostlist"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Mistakes returns a "cause; remedy" for each part of a valid config that is unlikely
// to be meant. classes are cfg's. The daemon runs with them, since its peers may change.
func Mistakes(cfg *config.Config, classes []*Class) []string {
	if len(cfg.Rails) == 0 {
		return nil
	}
	mistakes := slices.Concat(unlistedNodes(cfg), sharedPorts(classes))
	for _, class := range classes {
		if len(class.Rails) == 0 {
			mistakes = append(mistakes, fmt.Sprintf("no rail applies to %s; add to the nodes of a rail, or take out of the peers",
				Nodes(class.Nodes)))
		}
	}
	for _, group := range groupRails(unpaired(cfg, classes)) {
		mistakes = append(mistakes, fmt.Sprintf("on %s, %s pairs with no rail of a target or prober; "+
			"give rails of one network the same name and transport, and their nodes one group",
			Nodes(group.nodes), hostlist.Fold(group.rails)))
	}
	if idle := railsWithoutProbe(cfg); len(idle) > 0 {
		mistakes = append(mistakes, fmt.Sprintf("no probe runs on %s; add to the rails of a probe, or remove from rails",
			hostlist.Fold(idle)))
	}
	if len(cfg.Discovery.Exclude) > 0 {
		mistakes = append(mistakes, "discovery.exclude has no effect, since rails replaces discovery; remove one of them")
	}
	return mistakes
}

// railsWithoutProbe is empty for a config without probes, whose nodes only respond.
func railsWithoutProbe(cfg *config.Config) (names []string) {
	for _, rail := range cfg.Rails {
		if len(cfg.Probes) > 0 && !slices.ContainsFunc(cfg.Probes, Rail{Rail: rail}.Runs) {
			names = append(names, rail.Name)
		}
	}
	return names
}

// Nodes names some nodes in a few words.
func Nodes(nodes []string) string {
	if len(nodes) == 1 {
		return nodes[0]
	}
	return fmt.Sprintf("%s (%s)", format.Shorten(hostlist.Fold(nodes), 60), format.Plural(len(nodes), "node"))
}

// railGroup is rails of which the same is to be said, about the same nodes.
type railGroup struct{ rails, nodes []string }

func groupRails(nodesByRail map[string][]string) (groups []railGroup) {
	for _, rail := range slices.Sorted(maps.Keys(nodesByRail)) {
		nodes := nodesByRail[rail]
		i := slices.IndexFunc(groups, func(g railGroup) bool { return slices.Equal(g.nodes, nodes) })
		if i < 0 {
			i, groups = len(groups), append(groups, railGroup{nodes: nodes})
		}
		groups[i].rails = append(groups[i].rails, rail)
	}
	return groups
}

var leadingZeros = regexp.MustCompile(`(^|\D)0+(\d)`)

func withoutPadding(node string) string {
	short, _ := config.CanonicalNames(node)
	return leadingZeros.ReplaceAllString(short, "$1$2")
}

// unlistedNodes finds the nodes of rails that are neither a peer nor the config's own node.
func unlistedNodes(cfg *config.Config) (mistakes []string) {
	isListed := cfg.PeerMatcher()
	unlisted := map[string][]string{}
	for _, rail := range cfg.Rails {
		for _, node := range rail.Nodes {
			if !isListed(node) && !config.SameNode(node, cfg.Node) {
				unlisted[rail.Name] = append(unlisted[rail.Name], node)
			}
		}
	}
	if len(unlisted) == 0 {
		return nil
	}
	alike := map[string]string{}
	for _, peer := range cfg.Peers {
		alike[withoutPadding(peer.Host)], alike[withoutPadding(peer.Name)] = peer.Name, peer.Name
	}
	for _, group := range groupRails(unlisted) {
		remedy := "correct the rail's nodes, or list them as peers"
		if meant := alike[withoutPadding(group.nodes[0])]; meant != "" {
			remedy = fmt.Sprintf("write names as the peers have them: %s, not %s", meant, group.nodes[0])
		}
		mistakes = append(mistakes, fmt.Sprintf("no peer matches %s in the nodes of %s; %s",
			Nodes(group.nodes), hostlist.Fold(group.rails), remedy))
	}
	return mistakes
}

// sharedPorts finds rails of one node that measure the same thing under two names.
func sharedPorts(classes []*Class) (mistakes []string) {
	type duplicate struct{ first, second, port string }
	var duplicates []duplicate
	nodes := map[duplicate][]string{}
	for _, class := range classes {
		for i, rail := range class.Rails {
			at := slices.IndexFunc(class.Rails[:i], func(earlier config.Rail) bool { return measureAlike(earlier, rail) })
			if at < 0 {
				continue
			}
			d := duplicate{class.Rails[at].Name, rail.Name, Selectors(rail)}
			if nodes[d] == nil {
				duplicates = append(duplicates, d)
			}
			nodes[d] = append(nodes[d], class.Nodes...)
		}
	}
	for _, d := range duplicates {
		mistakes = append(mistakes, fmt.Sprintf("on %s, the rails %s and %s are the same port (%s); "+
			"give each its own device, subnet or dscp, or remove one", Nodes(nodes[d]), d.first, d.second, d.port))
	}
	return mistakes
}

// measureAlike reports whether two rails select one port, and do not differ in address, partition, class or setup.
func measureAlike(a, b config.Rail) bool {
	if a.Device != b.Device || a.Interface != b.Interface {
		return false
	}
	a.Port, b.Port = max(a.Port, 1), max(b.Port, 1)
	a.Name, a.Nodes, a.Rate = b.Name, b.Nodes, b.Rate
	return reflect.DeepEqual(a, b)
}

// Selectors says which port a listed rail takes.
func Selectors(rail config.Rail) string {
	var words []string
	if rail.Transport != probe.TransportVerbs {
		words = append(words, rail.Transport)
	}
	words = append(words, rail.Provider, rail.Device, rail.PCI, rail.Interface)
	if rail.Port > 1 {
		words = append(words, fmt.Sprint("port ", rail.Port))
	}
	if rail.Subnet.IsValid() {
		words = append(words, rail.Subnet.String())
	}
	return cmp.Or(strings.Join(strings.Fields(strings.Join(words, " ")), " "), "the first port")
}
