package config

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"gopkg.in/yaml.v3"
)

// YAML returns the effective config, with host lists expanded and defaults
// filled in. [Parse] reads it back to a config that behaves the same.
func (c *Config) YAML() ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(mappingNode(c.keys())), encoder.Close()); err != nil {
		return nil, fmt.Errorf("write the effective config: %w", err)
	}
	return out.Bytes(), nil
}

func (c *Control) listenNode() *yaml.Node { return nameNode(formatAddress(c.Host, c.Port)) }

func (c *Config) peersNode() *yaml.Node {
	return listNode(c.Peers, func(peer Peer) *yaml.Node {
		node := &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle}
		put(node, "name", nameNode(peer.Name))
		if peer.Host != peer.Name || peer.Port != c.Control.Port {
			put(node, "address", nameNode(formatAddress(peer.Host, peer.Port)))
		}
		put(node, "group", nameNode(peer.Group))
		return node
	})
}

func (c *Config) railsNode() *yaml.Node {
	return listNode(c.Rails, func(rail Rail) *yaml.Node {
		return mappingNode(slices.DeleteFunc(rail.keys(), func(k key) bool { return !k.fits(rail.Transport) }))
	})
}

func (c *Config) defaultsNode() *yaml.Node {
	node := mappingNode(nil)
	for _, name := range settingNames {
		put(node, name, plainNode(c.defaults[name]))
	}
	return node
}

func (c *Config) probesNode() *yaml.Node {
	railSetsDSCP := slices.ContainsFunc(c.Rails, func(r Rail) bool { return r.DSCP != nil })
	railSetsServiceLevel := slices.ContainsFunc(c.Rails, func(r Rail) bool { return r.ServiceLevel != nil })
	return listNode(c.Probes, func(p Probe) *yaml.Node {
		// An inherited value is left out, since on the probe it would override the rail's.
		inherited := map[string]bool{
			"dscp":          railSetsDSCP && !p.ownDSCP,
			"service_level": railSetsServiceLevel && !p.ownServiceLevel,
		}
		keys := slices.DeleteFunc(p.settingKeys(), func(k key) bool { return inherited[k.name] || !p.uses(k.name) })
		node := mappingNode(append(p.identityKeys(), keys...))
		rails := listNode(p.Rails, nameNode)
		rails.Style = yaml.FlowStyle
		put(node, "rails", rails)
		return node
	})
}

func mappingNode(keys []key) *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode}
	for _, k := range keys {
		put(node, k.name, k.write())
	}
	return node
}

// put adds a key to a mapping, unless its value is missing, or empty text without quotes.
func put(mapping *yaml.Node, name string, value *yaml.Node) {
	if value != nil && (value.Kind != yaml.ScalarNode || value.Value != "" || value.Style == yaml.DoubleQuotedStyle) {
		mapping.Content = append(mapping.Content, plainNode(name), value)
	}
}

func listNode[T any](items []T, nodeOf func(T) *yaml.Node) *yaml.Node {
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for _, item := range items {
		list.Content = append(list.Content, nodeOf(item))
	}
	return list
}

// optionalList returns a list on one line, or nil for an empty one.
func optionalList[T any](items []T, nodeOf func(T) *yaml.Node) *yaml.Node {
	if len(items) == 0 {
		return nil
	}
	list := listNode(items, nodeOf)
	list.Style = yaml.FlowStyle
	return list
}

func plainNode(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }

// needsQuotes matches the names that some YAML reader takes for another type.
var needsQuotes = regexp.MustCompile(`(?i)^([^a-z]|(y|n|yes|no|on|off|true|false|null)$)`)

func nameNode(name string) *yaml.Node {
	node := plainNode(name)
	if needsQuotes.MatchString(name) {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}
