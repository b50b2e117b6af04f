package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

// key ties a name in the file to the variable that holds its value.
type key struct {
	name       string
	initial    string   // the default, as the file would spell it
	help       string   // for the key's flag
	isBool     bool     // the flag takes no value
	transports []string // of the rails that take the key; empty: all

	set   func(text string) error // reads a single value; the error follows the key's name
	read  func(*reader, entry)    // reads a list or a section
	write func() *yaml.Node       // returns nil to leave the key out of the effective config
}

func (k key) byDefault(text string) key {
	k.initial = text
	return k
}

func (k key) withHelp(help string) key {
	k.help = help
	return k
}

func (k key) onlyOn(transports ...string) key {
	k.transports = transports
	return k
}

// unlessEmpty leaves a section without values out of the effective config.
func (k key) unlessEmpty() key {
	write := k.write
	k.write = func() *yaml.Node {
		if node := write(); len(node.Content) > 0 {
			return node
		}
		return nil
	}
	return k
}

func (k key) fits(transport string) bool {
	return len(k.transports) == 0 || slices.Contains(k.transports, transport)
}

func namesOf(keys []key) []string {
	var names []string
	for _, k := range keys {
		names = append(names, k.name)
	}
	return names
}

// bind makes a key with a single value.
func bind[T comparable](name string, target *T, s syntax[T]) key {
	_, isBool := any(target).(*bool)
	_, isName := any(target).(*string)
	set := func(text string) error {
		value, err := s.parse(text)
		if err == nil {
			*target = value
		}
		return err
	}
	write := func() *yaml.Node {
		if isName {
			return nameNode(s.format(*target))
		}
		return plainNode(s.format(*target))
	}
	return key{name: name, isBool: isBool, set: set, write: write}
}

// section makes a key that holds other keys.
func section(name string, keys ...key) key {
	return key{
		name:  name,
		read:  func(r *reader, e entry) { r.fill(r.mapping(e, namesOf(keys)...), keys...) },
		write: func() *yaml.Node { return mappingNode(keys) },
	}
}

// fill sets the keys from m or from their defaults, and reports whether all were valid.
func (r *reader) fill(m mapping, keys ...key) bool {
	before := len(r.problems)
	for _, k := range keys {
		e := m.get(k.name)
		if k.initial != "" {
			r.check(e.line, k.name, k.set(k.initial))
		}
		if k.read != nil {
			k.read(r, e)
		}
		if k.set == nil || e.value == nil {
			continue
		}
		if text, ok := r.text(e); ok {
			r.check(e.line, k.name, k.set(text))
		}
	}
	return len(r.problems) == before
}

// bindPaths makes a key for a list of files. A relative path starts from the config file's directory.
func bindPaths(name string, paths *[]string) key {
	read := func(r *reader, e entry) {
		for line, path := range r.texts(e) {
			if path == "" {
				continue
			}
			if strings.Contains(path, "*") {
				r.addf(line, "%s has the pattern %.80q; name each file", name, path)
			}
			if !filepath.IsAbs(path) {
				path = filepath.Join(filepath.Dir(r.path), path)
			}
			if absolute, err := filepath.Abs(path); err == nil {
				path = absolute
			}
			_, err := parseName(filepath.Base(path))
			r.check(line, "file name", err)
			*paths = append(*paths, path)
		}
	}
	return key{name: name, read: read, write: func() *yaml.Node { return listNode(*paths, nameNode) }}
}

// bindNodes makes a key for host lists that name nodes.
func bindNodes(name string, nodes *[]string) key {
	read := func(r *reader, e entry) {
		for _, list := range r.list(e) {
			for _, host := range r.hosts(list) {
				node, err := parseNodeName(host)
				if !r.check(list.line, "node name", err) {
					break
				}
				*nodes = append(*nodes, node)
			}
		}
	}
	return key{name: name, read: read, write: func() *yaml.Node { return optionalList(*nodes, nameNode) }}
}

// bindBuckets makes a key for the rising bounds of a histogram. A bare number is
// in the metric's own unit, as in Prometheus.
func bindBuckets(name string, bounds *[]float64, parseWithUnit func(string) (float64, error)) key {
	const maxBuckets = 256
	read := func(r *reader, e entry) {
		if count := len(r.list(e)); count > maxBuckets {
			r.addf(e.line, "%s has %d buckets; keep at most %d", name, count, maxBuckets)
			return
		}
		last := 0.0
		for line, text := range r.texts(e) {
			bound, err := parseWithUnit(text)
			if _, notBare := strconv.ParseFloat(text, 64); notBare == nil {
				bound, err = parsePositive(text)
			}
			if err == nil && bound <= last {
				err = fmt.Errorf("%.80q is not above the one before it; list the bounds in rising order", text)
			}
			if r.check(line, name+" bucket", err) {
				*bounds = append(*bounds, bound)
				last = bound
			}
		}
	}
	boundNode := func(bound float64) *yaml.Node { return plainNode(formatFloat(bound)) }
	return key{name: name, read: read, write: func() *yaml.Node { return optionalList(*bounds, boundNode) }}
}
