package config

import (
	"regexp"
	"slices"
	"strconv"

	"gopkg.in/yaml.v3"
)

// maxRailsInRange is more ports than any host has.
const maxRailsInRange = 256

// numberRange matches the brackets of a host list, and not those of an IPv6 address.
var numberRange = regexp.MustCompile(`\[\s*\d[\d\s,-]*\]`)

// expandRail returns a mapping for each rail that an entry stands for. Several ranges advance together.
func (r *reader) expandRail(m mapping) []mapping {
	before := len(r.problems)
	values := map[string][]string{}
	var first entry
	for _, key := range []string{"device", "port", "interface", "subnet", "name"} {
		e := m.get(key)
		// A name alone selects no port, so its brackets are a part of it.
		if e.value == nil || !numberRange.MatchString(e.value.Value) || key == "name" && first.value == nil {
			continue
		}
		values[key] = r.expand(e.value.Value, e.line)
		if first.value == nil {
			first = e
		}
		if count, want := len(values[key]), len(values[first.key]); count != want && len(r.problems) == before {
			r.addf(e.line, "%s stands for %d rails and %s for %d; make their ranges equally long",
				first.key, want, key, count)
		}
	}
	count := len(values[first.key])
	switch name := m.get("name"); {
	case first.value == nil:
		return []mapping{m}
	case len(r.problems) > before:
	case count > maxRailsInRange:
		r.addf(first.line, "%s stands for more than %d rails; check its range", first.key, maxRailsInRange)
	case count > 1 && !isNull(name.value) && values["name"] == nil:
		r.addf(name.line, "%s stands for %d rails, which cannot share a name; leave name out, or write it as in %s",
			first.key, count, strconv.Quote("rail[0-"+strconv.Itoa(count-1)+"]"))
	default:
		return withValues(m, values, count)
	}
	return nil
}

// withValues returns count copies of m, each with the next of every key's values.
func withValues(m mapping, values map[string][]string, count int) (copies []mapping) {
	for i := range count {
		m.entries = slices.Clone(m.entries)
		for at, e := range m.entries {
			if list := values[e.key]; list != nil {
				m.entries[at].value = &yaml.Node{Kind: yaml.ScalarNode, Value: list[i], Line: e.line}
			}
		}
		copies = append(copies, m)
	}
	return copies
}
