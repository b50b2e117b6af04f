package config

import (
	"net/netip"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// topLevel is the section of the keys that are in no other.
const topLevel = "the file"

// entry is one key of a YAML mapping.
type entry struct {
	key   string
	line  int
	value *yaml.Node
}

// mapping is a YAML mapping with merges applied, and each known key at most once.
type mapping struct {
	line    int
	entries []entry
}

func (m mapping) find(key string) (entry, bool) {
	for _, e := range m.entries {
		if e.key == key {
			return e, true
		}
	}
	return entry{key: key, line: m.line}, false
}

// value is nil for a key that is not given.
func (m mapping) value(key string) *yaml.Node {
	e, _ := m.find(key)
	return e.value
}

// lineOf is the mapping's own line for a key that is not given.
func (m mapping) lineOf(key string) int {
	e, _ := m.find(key)
	return e.line
}

func resolved(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool {
	return node == nil || node.Kind == yaml.ScalarNode && node.Tag == "!!null"
}

func shapeOf(node *yaml.Node) string {
	switch node.Kind {
	case yaml.MappingNode:
		return "a set of keys"
	case yaml.SequenceNode:
		return "a list"
	default:
		return "a single value"
	}
}

// mapping reads a section that takes the known keys. An absent or null node is
// an empty mapping; it reports false only for a node of another shape.
func (r *reader) mapping(node *yaml.Node, section string, known ...string) (mapping, bool) {
	if isNull(node) {
		return mapping{}, true
	}
	m := mapping{line: node.Line}
	if node.Kind != yaml.MappingNode {
		r.addf(node.Line, `%s has %s where keys belong; write "key: value" with keys such as %s`,
			section, shapeOf(node), strings.Join(known[:min(3, len(known))], ", "))
		return m, false
	}
	var guessed []entry
	for _, e := range r.entries(node) {
		switch {
		case section == topLevel && strings.HasPrefix(e.key, "x-"): // a home for anchors
		case slices.Contains(known, e.key):
			m.entries = append(m.entries, e)
		default:
			r.addf(e.line, "unknown key %.80q in %s; %s", e.key, section, suggest(e.key, known))
			guessed = append(guessed, entry{closest(e.key, known), e.line, e.value})
		}
	}
	// Reading on as if the key were spelt right keeps one slip to one message.
	for _, e := range guessed {
		if e.key != "" && m.value(e.key) == nil {
			m.entries = append(m.entries, e)
		}
	}
	return m, true
}

// entries flattens a mapping node. Its own keys win over merged ones, and
// earlier merges over later.
func (r *reader) entries(node *yaml.Node) []entry {
	var own, merged []entry
	lines := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := resolved(pair[0]), resolved(pair[1])
		switch first, repeated := lines[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			r.addf(key.Line, "%s is used as a key; put values with brackets or braces in quotes", shapeOf(key))
		case key.Tag == "!!merge":
			merged = append(merged, r.merged(pair[0].Line, value)...)
		case repeated:
			r.addf(pair[0].Line, "key %.80q is already given on line %d; keep one of them", key.Value, first)
		default:
			lines[key.Value] = pair[0].Line
			own = append(own, entry{key.Value, pair[0].Line, value})
		}
	}
	for _, e := range merged {
		if _, overridden := lines[e.key]; !overridden {
			lines[e.key] = e.line
			own = append(own, e)
		}
	}
	return own
}

func (r *reader) merged(line int, value *yaml.Node) []entry {
	sources := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		sources = value.Content
	}
	var entries []entry
	for _, source := range sources {
		if source = resolved(source); source.Kind == yaml.MappingNode {
			entries = append(entries, r.entries(source)...)
		} else {
			r.addf(line, `"<<" cannot merge %s; give it the *alias of a set of keys`, shapeOf(source))
		}
	}
	return entries
}

// list returns the items of a sequence. A single value is a list of one.
func (r *reader) list(key string, node *yaml.Node) []*yaml.Node {
	switch {
	case isNull(node):
		return nil
	case node.Kind == yaml.ScalarNode:
		return []*yaml.Node{node}
	case node.Kind == yaml.MappingNode:
		r.addf(node.Line, `%s must be a list, not a set of keys; start each entry with "- "`, key)
		return nil
	}
	var items []*yaml.Node
	for _, item := range node.Content {
		if isNull(resolved(item)) {
			r.addf(item.Line, "%s has an empty entry; fill it in or remove it", key)
		} else {
			items = append(items, resolved(item))
		}
	}
	return items
}

// text returns a single value as written, whatever type YAML would give it.
func (r *reader) text(key string, node *yaml.Node) (string, bool) {
	switch {
	case isNull(node):
		return "", true
	case node.Kind == yaml.ScalarNode:
		return strings.TrimSpace(node.Value), true
	}
	if address, ok := unquotedIPv6(node); ok {
		return address, true
	}
	r.addf(node.Line, "%s has %s where a single value belongs; write one value, in quotes if it has brackets", key, shapeOf(node))
	return "", false
}

// unquotedIPv6 recognises [fd00::1], which YAML reads as a list of one.
func unquotedIPv6(node *yaml.Node) (string, bool) {
	if node.Kind != yaml.SequenceNode || len(node.Content) != 1 {
		return "", false
	}
	text := node.Content[0].Value
	addr, err := netip.ParseAddr(text)
	return text, err == nil && addr.Is6()
}
