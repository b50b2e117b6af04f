package config

import (
	"iter"
	"net/netip"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// The library's decoder drops the line of a key, and stops at a repeated one.
// So the library parses the file, and these functions walk its nodes.

// topLevel stands for the key of the document's root in messages.
const topLevel = "the file"

// entry is a key of a YAML mapping with its value, or with one item of its list.
type entry struct {
	key   string
	line  int
	value *yaml.Node // never an alias; nil for a key that is not given
}

// mapping is a YAML mapping with merges applied.
type mapping struct {
	line       int
	entries    []entry
	wrongShape bool // the value was no mapping, which has been reported
}

// get returns the first entry of a key. A key that is not given has the mapping's own line.
func (m mapping) get(key string) entry {
	for _, e := range m.entries {
		if e.key == key {
			return e
		}
	}
	return entry{key: key, line: m.line}
}

func resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool {
	return node == nil || node.Kind == yaml.ScalarNode && node.Tag == "!!null"
}

var shapes = map[yaml.Kind]string{
	yaml.MappingNode:  "a set of keys",
	yaml.SequenceNode: "a list",
	yaml.ScalarNode:   "a single value",
}

// mapping reads a section that takes the known keys. An absent or null value is an empty mapping.
func (r *reader) mapping(section entry, known ...string) mapping {
	node := section.value
	if isNull(node) {
		return mapping{}
	}
	if node.Kind != yaml.MappingNode {
		r.addf(node.Line, `%s has %s where keys belong; write "key: value" with keys such as %s`,
			section.key, shapes[node.Kind], strings.Join(known[:min(3, len(known))], ", "))
		return mapping{line: node.Line, wrongShape: true}
	}
	var given, guessed []entry
	for _, e := range r.entries(node) {
		switch {
		case section.key == topLevel && strings.HasPrefix(e.key, "x-"): // Such keys only hold anchors.
		case slices.Contains(known, e.key):
			given = append(given, e)
		default:
			r.addf(e.line, "unknown key %.80q in %s; %s", e.key, section.key, suggest(e.key, known))
			// A misspelt key is read as the one that was meant, so that one mistake gives one message.
			guessed = append(guessed, entry{closest(e.key, known), e.line, e.value})
		}
	}
	return mapping{line: node.Line, entries: append(given, guessed...)}
}

// entries flattens a mapping node. Its own keys win over merged ones, and earlier merges over later.
func (r *reader) entries(node *yaml.Node) []entry {
	var own, merged []entry
	lines := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := resolved(pair[0])
		e := entry{key.Value, pair[0].Line, resolved(pair[1])}
		switch {
		case key.Kind != yaml.ScalarNode:
			r.addf(key.Line, "%s is used as a key; put values with brackets or braces in quotes", shapes[key.Kind])
		case key.Tag == "!!merge":
			merged = append(merged, r.merged(e)...)
		case lines[e.key] != 0:
			r.addf(e.line, "key %.80q is already given on line %d; keep one of them", e.key, lines[e.key])
		default:
			lines[e.key] = e.line
			own = append(own, e)
		}
	}
	for _, e := range merged {
		if lines[e.key] == 0 {
			lines[e.key] = e.line
			own = append(own, e)
		}
	}
	return own
}

// merged returns the entries that a "<<" key brings in.
func (r *reader) merged(e entry) (entries []entry) {
	sources := []*yaml.Node{e.value}
	if e.value.Kind == yaml.SequenceNode {
		sources = e.value.Content
	}
	for _, source := range sources {
		source = resolved(source)
		if source.Kind == yaml.MappingNode {
			entries = append(entries, r.entries(source)...)
		} else {
			r.addf(e.line, `"<<" cannot merge %s; give it the *alias of a set of keys`, shapes[source.Kind])
		}
	}
	return entries
}

// list returns the items of a sequence. A single value is a list of one.
func (r *reader) list(e entry) (items []entry) {
	switch {
	case isNull(e.value):
		return nil
	case e.value.Kind == yaml.ScalarNode:
		return []entry{{e.key, e.value.Line, e.value}}
	case e.value.Kind == yaml.MappingNode:
		r.addf(e.value.Line, `%s must be a list, not a set of keys; start each entry with "- "`, e.key)
		return nil
	}
	for _, item := range e.value.Content {
		if value := resolved(item); isNull(value) {
			r.addf(item.Line, "%s has an empty entry; fill it in or remove it", e.key)
		} else {
			items = append(items, entry{e.key, value.Line, value})
		}
	}
	return items
}

// text returns a single value as written, whatever type YAML would give it.
func (r *reader) text(e entry) (string, bool) {
	switch node := e.value; {
	case isNull(node):
		return "", true
	case node.Kind == yaml.ScalarNode:
		return strings.TrimSpace(node.Value), true
	case node.Kind == yaml.SequenceNode && len(node.Content) == 1: // YAML reads [fd00::1] as a list of one.
		if addr, _ := netip.ParseAddr(node.Content[0].Value); addr.Is6() {
			return node.Content[0].Value, true
		}
	}
	r.addf(e.value.Line, "%s has %s where a single value belongs; write one value, in quotes if it has brackets",
		e.key, shapes[e.value.Kind])
	return "", false
}

// texts yields the line and text of each single value in a list.
func (r *reader) texts(e entry) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for _, item := range r.list(e) {
			if text, ok := r.text(item); ok && !yield(item.line, text) {
				return
			}
		}
	}
}
