package config

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"

	"gopkg.in/yaml.v3"
)

// YAML returns the effective config, with host lists expanded and defaults
// filled in. [Parse] reads it back to a config that behaves the same.
func (c *Config) YAML() ([]byte, error) {
	root := mappingOf(c.fields())
	put(root, "peers", listOf(c.Peers, c.peerNode))
	put(root, "peer_files", listOf(c.PeerFiles, nameNode))
	put(root, "maintenance_files", listOf(c.MaintenanceFiles, nameNode))
	put(root, "control", mappingOf(c.Control.fields()))
	put(root, "mesh", mappingOf(c.Mesh.fields()))
	put(root, "rails", listOf(c.Rails, railNode))
	put(root, "defaults", c.defaultsNode())
	put(root, "probes", listOf(c.Probes, c.probeNode))
	put(root, "limits", mappingOf(c.Limits.fields()))
	put(root, "metrics", metricsNode(c.Metrics))

	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := encoder.Encode(root)
	if err == nil {
		err = encoder.Close()
	}
	if err != nil {
		return nil, fmt.Errorf("write the effective config: %w", err)
	}
	return out.Bytes(), nil
}

func (c *Config) peerNode(peer Peer) *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle}
	put(node, "name", nameNode(peer.Name))
	if peer.Host != peer.Name || peer.Port != c.Control.Port {
		put(node, "address", nameNode(formatAddress(peer.Host, peer.Port)))
	}
	if peer.Group != "" {
		put(node, "group", nameNode(peer.Group))
	}
	return node
}

func railNode(rail Rail) *yaml.Node {
	node := mappingOf(slices.DeleteFunc(rail.fields(), func(f field) bool { return !rail.takes(f.key) }))
	if len(rail.Nodes) > 0 {
		put(node, "nodes", oneLine(listOf(rail.Nodes, nameNode)))
	}
	return node
}

func (c *Config) defaultsNode() *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode}
	for _, key := range keysOf(new(Probe).settingFields()) {
		if text, given := c.defaults[key]; given {
			put(node, key, plainNode(text))
		}
	}
	return node
}

func (c *Config) probeNode(p Probe) *yaml.Node {
	// Written on the probe, an inherited value would override the rail's.
	leftOut := map[string]bool{
		"built_in":      !p.BuiltIn,
		"dscp":          !p.ownDSCP && slices.ContainsFunc(c.Rails, func(r Rail) bool { return r.DSCP != nil }),
		"service_level": !p.ownServiceLevel && slices.ContainsFunc(c.Rails, func(r Rail) bool { return r.ServiceLevel != nil }),
	}
	used := slices.DeleteFunc(specFields(&p.Spec), func(f field) bool { return !p.Spec.Uses(f.key) })
	fields := slices.Concat(p.identityFields(), used, p.scheduleFields())
	node := mappingOf(slices.DeleteFunc(fields, func(f field) bool { return leftOut[f.key] }))
	put(node, "rails", oneLine(listOf(p.Rails, nameNode)))
	return node
}

func metricsNode(metrics Metrics) *yaml.Node {
	buckets := &yaml.Node{Kind: yaml.MappingNode}
	putBounds := func(key string, bounds []float64) {
		if len(bounds) > 0 {
			put(buckets, key, oneLine(listOf(bounds, func(bound float64) *yaml.Node { return plainNode(formatFloat(bound)) })))
		}
	}
	putBounds("latency", metrics.Buckets.Latency)
	putBounds("bandwidth", metrics.Buckets.Bandwidth)
	putBounds("cm", metrics.Buckets.CM)
	node := mappingOf(metrics.fields())
	put(node, "buckets", buckets)
	return node
}

func mappingOf(fields []field) *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode}
	for _, f := range fields {
		switch text := f.get(); {
		case text == "":
		case f.isName:
			put(node, f.key, nameNode(text))
		default:
			put(node, f.key, plainNode(text))
		}
	}
	return node
}

func put(mapping *yaml.Node, key string, value *yaml.Node) {
	mapping.Content = append(mapping.Content, plainNode(key), value)
}

func listOf[T any](items []T, nodeOf func(T) *yaml.Node) *yaml.Node {
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for _, item := range items {
		list.Content = append(list.Content, nodeOf(item))
	}
	return list
}

func oneLine(node *yaml.Node) *yaml.Node {
	node.Style = yaml.FlowStyle
	return node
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
