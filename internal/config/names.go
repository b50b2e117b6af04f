package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxNameBytes = 253

// parseName accepts text that is safe in labels, logs and terminals.
func parseName(text string) (string, error) {
	switch {
	case len(text) > maxNameBytes:
		return "", fmt.Errorf("is %d bytes long; shorten it to at most %d", len(text), maxNameBytes)
	case !utf8.ValidString(text):
		return "", fmt.Errorf("%q is not valid UTF-8; retype it", text)
	case strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }):
		return "", fmt.Errorf("%q has a control or invisible character; remove it", text)
	}
	return text, nil
}

func parseRequiredName(text string) (string, error) {
	if text == "" {
		return "", errors.New("is empty; write a name")
	}
	return parseName(text)
}

// parseNodeName gives a name that is an IP address its canonical spelling.
func parseNodeName(text string) (string, error) {
	if addr, isIP := parseIP(text); isIP {
		text = addr.String()
	}
	return parseName(text)
}

// SameNode reports whether two names mean the same node. Case does not count, and a
// short name is the same as its FQDN.
func SameNode(a, b string) bool {
	a, b = foldName(a), foldName(b)
	return a == b || a == shortName(b) || shortName(a) == b
}

// CanonicalNames returns a node's name in lower case, without its domain and with it.
func CanonicalNames(name string) (short, full string) { return plainName(name), foldName(name) }

// PeerFinder returns a function that finds, in constant time, the index in
// Peers of the one peer that a name can mean.
func (c *Config) PeerFinder() func(name string) (index int, found bool) {
	return c.peerIndex().findOnly
}

// PeerMatcher returns a function that reports, in constant time, whether a name can mean any peer.
func (c *Config) PeerMatcher() func(name string) bool {
	index := c.peerIndex()
	return func(name string) bool {
		_, found := index.find(name)
		return found
	}
}

func (c *Config) peerIndex() *nodeIndex {
	var index nodeIndex
	for i, peer := range c.Peers {
		index.add(peer.Name, i)
	}
	return &index
}

func foldName(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

// plainName is the same for every spelling of a node's name.
func plainName(name string) string { return shortName(foldName(name)) }

// shortName drops the domain of a name. An IP address has none.
func shortName(name string) string {
	short, _, qualified := strings.Cut(name, ".")
	if !qualified {
		return name
	}
	if _, isIP := parseIP(name); isIP {
		return name
	}
	return short
}

// nodeIndex maps nodes to numbers, matching as [SameNode] does in constant time.
type nodeIndex struct {
	numbers   map[string]int
	fullNames map[string][]string // the first two FQDNs of each short name
}

func (x *nodeIndex) add(name string, number int) {
	if x.numbers == nil {
		x.numbers, x.fullNames = map[string]int{}, map[string][]string{}
	}
	name = foldName(name)
	x.numbers[name] = number
	short := shortName(name)
	if known := x.fullNames[short]; short != name && len(known) < 2 && !slices.Contains(known, name) {
		x.fullNames[short] = append(known, name)
	}
}

func (x *nodeIndex) addAll(names []string, number int) {
	for _, name := range names {
		x.add(name, number)
	}
}

func (x *nodeIndex) find(name string) (number int, found bool) {
	name = foldName(name)
	if number, found := x.numbers[name]; found {
		return number, true
	}
	if full := x.fullNames[name]; len(full) > 0 {
		return x.numbers[full[0]], true
	}
	number, found = x.numbers[shortName(name)]
	return number, found
}

// findOnly is like find, but fails for a short name that several nodes have.
func (x *nodeIndex) findOnly(name string) (number int, found bool) {
	number, found = x.find(name)
	return number, found && len(x.fullNames[foldName(name)]) < 2
}

// ambiguous reports whether name's short form is listed and could be several nodes.
func (x *nodeIndex) ambiguous(name string) bool {
	short := plainName(name)
	_, listed := x.numbers[short]
	return listed && len(x.fullNames[short]) > 1
}
