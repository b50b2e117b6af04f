package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// SpecKey is a config key that fills a [probe.Spec], and so also a flag.
type SpecKey struct {
	Name string // as in the file: max_duration
	Help string
	Bool bool
}

// Flag returns the name of the key's flag, without dashes before it: max-duration.
func (k SpecKey) Flag() string { return flagName(k.Name) }

func flagName(key string) string { return strings.ReplaceAll(key, "_", "-") }

// SpecKeys lists the keys that [Config.SpecFrom] takes.
func SpecKeys() []SpecKey {
	var keys []SpecKey
	for _, f := range specFields(new(probe.Spec)) {
		keys = append(keys, SpecKey{Name: f.key, Help: f.help, Bool: f.isBool})
	}
	return keys
}

// SpecFrom lays the flags that the user gave, by [SpecKey.Name], over the file's
// defaults. The probe is named after its kind and applies to every rail. The
// error is one line that names the first flag at fault.
func (c *Config) SpecFrom(values map[string]string) (Probe, error) {
	known := keysOf(specFields(new(probe.Spec)))
	own := settings{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if !slices.Contains(known, key) {
			return Probe{}, fmt.Errorf("--%s is not a probe setting; %s", flagName(key), suggest(key, known))
		}
		own[key] = strings.TrimSpace(values[key])
	}
	p, failures := newProbe(own, c.defaults)
	if len(failures) == 0 {
		p.Name = string(p.Spec.Kind)
		return p, nil
	}
	first, origin := failures[0], ""
	if _, given := own[first.Key]; !given {
		origin = ", from the config's defaults,"
	}
	return Probe{}, fmt.Errorf("--%s%s %s", flagName(first.Key), origin, first.Problem)
}
