package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// settings is the text of a probe's single values, by key. A probe's own
// settings override the file's defaults, which override those of its kind.
type settings map[string]string

var (
	specNames    = namesOf(specKeys(new(probe.Spec)))
	settingNames = namesOf(new(Probe).settingKeys())

	defaultIntervals = map[probe.Kind]time.Duration{
		probe.Latency:   time.Second,
		probe.Bandwidth: 2 * time.Minute,
		probe.CM:        time.Minute,
	}
)

// uses reports whether a setting has any effect on the probe.
func (p *Probe) uses(name string) bool { return p.Spec.Uses(name) || !slices.Contains(specNames, name) }

// newProbe makes a probe from its own settings and from defaults that checkSetting
// has passed. A key that the probe does not use is an error in own, and is ignored in defaults.
func newProbe(own, defaults settings) (Probe, []*probe.SettingError) {
	spec, failure := baseSpec(own, defaults)
	if failure != nil {
		return Probe{}, []*probe.SettingError{failure}
	}
	p := Probe{Interval: defaultIntervals[spec.Kind], Paths: 1, Spec: spec}
	_, p.ownDSCP = own["dscp"]
	_, p.ownServiceLevel = own["service_level"]

	// baseSpec has chosen the kind and operation, and an atomic's size is fixed.
	fixed := map[string]bool{"kind": true, "op": true, "size": spec.Op.Atomic()}
	var failures []*probe.SettingError
	for _, k := range p.settingKeys() {
		text, isOwn := own[k.name]
		var err error
		switch {
		case isOwn && !p.uses(k.name):
			err = unusedSetting(spec, k.name)
		case isOwn:
			err = k.set(text)
		case defaults[k.name] != "" && p.uses(k.name) && !fixed[k.name]:
			err = k.set(defaults[k.name])
		}
		if err != nil {
			failures = append(failures, &probe.SettingError{Key: k.name, Problem: err.Error()})
		}
	}
	if spec.Uses("bytes") && own["bytes"] == "" && defaults["bytes"] == "" {
		p.Spec.Bytes = max(p.Spec.Bytes, int64(p.Spec.Size))
	}
	return p, append(failures, settingErrors(p.Spec)...)
}

// baseSpec chooses the kind and operation, on which every other key depends.
func baseSpec(own, defaults settings) (probe.Spec, *probe.SettingError) {
	kind := probe.Kind(cmp.Or(defaults["kind"], string(probe.Latency)))
	if text, given := own["kind"]; given {
		ownKind, err := checkSetting("kind", text)
		if err != nil {
			return probe.Spec{}, &probe.SettingError{Key: "kind", Problem: err.Error()}
		}
		kind = probe.Kind(ownKind)
	}
	spec := probe.Defaults(kind, "")
	if !spec.Uses("op") {
		return spec, nil
	}
	if text, given := own["op"]; given {
		op, err := parseOp(text)
		if err != nil {
			return spec, &probe.SettingError{Key: "op", Problem: err.Error()}
		}
		spec = probe.Defaults(kind, op)
		return spec, settingError(spec, "op")
	}
	if inherited := probe.Defaults(kind, probe.Op(defaults["op"])); settingError(inherited, "op") == nil {
		return inherited, nil
	}
	return spec, nil
}

// exampleSpec returns the defaults of a probe on which a setting has an effect.
func exampleSpec(name string) probe.Spec {
	for _, spec := range []probe.Spec{
		probe.Defaults(probe.Latency, probe.Write),
		probe.Defaults(probe.Bandwidth, probe.Read),
		probe.Defaults(probe.Bandwidth, probe.Send),
	} {
		if spec.Uses(name) {
			return spec
		}
	}
	return probe.Defaults(probe.CM, "")
}

func unusedSetting(spec probe.Spec, name string) error {
	example := exampleSpec(name)
	if example.Kind == spec.Kind {
		return fmt.Errorf("does not apply to op %s; leave it out, or use op %s", spec.Op, example.Op)
	}
	return fmt.Errorf("does not apply to a %s probe; leave it out, or use kind %s", spec.Kind, example.Kind)
}

// checkSetting checks a value outside any probe, and returns it as the effective
// config spells it. Limits that depend on other keys are left to newProbe.
func checkSetting(name, text string) (string, error) {
	p := Probe{Spec: exampleSpec(name)}
	p.Spec.Size = 1
	k := p.settingKeys()[slices.Index(settingNames, name)]
	if err := k.set(text); err != nil {
		return "", err
	}
	if name == "post_list" {
		p.Spec.Depth = max(p.Spec.Depth, p.Spec.PostList)
	}
	if failure := settingError(p.Spec, name); failure != nil {
		return "", errors.New(failure.Problem)
	}
	return k.write().Value, nil
}

func settingErrors(spec probe.Spec) (failures []*probe.SettingError) {
	if joined, ok := spec.Validate().(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			if failure, ok := errors.AsType[*probe.SettingError](err); ok {
				failures = append(failures, failure)
			}
		}
	}
	return failures
}

func settingError(spec probe.Spec, name string) *probe.SettingError {
	for _, failure := range settingErrors(spec) {
		if failure.Key == name {
			return failure
		}
	}
	return nil
}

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
func SpecKeys() (keys []SpecKey) {
	for _, k := range specKeys(new(probe.Spec)) {
		keys = append(keys, SpecKey{Name: k.name, Help: k.help, Bool: k.isBool})
	}
	return keys
}

// SpecFrom makes a probe from the flags that the user gave, by [SpecKey.Name], and
// the file's defaults. The probe is named after its kind and applies to every rail.
// The error is one line that names the first flag at fault.
func (c *Config) SpecFrom(values map[string]string) (Probe, error) {
	own := settings{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !slices.Contains(specNames, name) {
			return Probe{}, fmt.Errorf("--%s is not a probe setting; %s", flagName(name), suggest(name, specNames))
		}
		own[name] = strings.TrimSpace(values[name])
	}
	p, failures := newProbe(own, c.defaults)
	if len(failures) == 0 {
		p.Name = string(p.Spec.Kind)
		return p, nil
	}
	flag := "--" + flagName(failures[0].Key)
	if _, given := own[failures[0].Key]; !given {
		flag += ", from the config's defaults,"
	}
	return Probe{}, fmt.Errorf("%s %s", flag, failures[0].Problem)
}
