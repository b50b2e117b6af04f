package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// settings is one layer of a probe: the text of its single values, by key.
type settings map[string]string

var defaultIntervals = map[probe.Kind]time.Duration{
	probe.Latency:   time.Second,
	probe.Bandwidth: 2 * time.Minute,
	probe.CM:        time.Minute,
}

// newProbe lays own over defaults, which checkAlone has passed, and those over
// the defaults of the probe's kind and operation. A key that the probe has no
// use for is an error in own and passed over in defaults.
func newProbe(own, defaults settings) (Probe, []*probe.SettingError) {
	spec, failure := baseSpec(own, defaults)
	if failure != nil {
		return Probe{}, []*probe.SettingError{failure}
	}
	p := Probe{Interval: defaultIntervals[spec.Kind], Paths: 1, Spec: spec}
	_, p.ownDSCP = own["dscp"]
	_, p.ownServiceLevel = own["service_level"]

	var failures []*probe.SettingError
	schedule := keysOf(p.scheduleFields())
	for _, f := range p.settingFields() {
		text, isOwn := own[f.key]
		var err error
		switch {
		case !spec.Uses(f.key) && !slices.Contains(schedule, f.key):
			if isOwn {
				err = misfit(spec, f.key)
			}
		case isOwn:
			err = f.set(text)
		case defaults[f.key] != "" && inherits(spec, f.key):
			err = f.set(defaults[f.key])
		}
		if err != nil {
			failures = append(failures, &probe.SettingError{Key: f.key, Problem: err.Error()})
		}
	}
	if spec.Uses("bytes") && own["bytes"] == "" && defaults["bytes"] == "" {
		p.Spec.Bytes = max(p.Spec.Bytes, int64(p.Spec.Size))
	}
	return p, append(failures, settingErrors(p.Spec)...)
}

// baseSpec settles the kind and operation, on which every other key depends.
func baseSpec(own, defaults settings) (probe.Spec, *probe.SettingError) {
	kind := probe.Kind(cmp.Or(defaults["kind"], string(probe.Latency)))
	var err error
	if text, given := own["kind"]; given {
		if kind, err = parseWord[probe.Kind](text); err != nil {
			return probe.Spec{}, &probe.SettingError{Key: "kind", Problem: err.Error()}
		}
	}
	spec := probe.Defaults(kind, "")
	if failure := settingError(spec, "kind"); failure != nil || !spec.Uses("op") {
		return spec, failure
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

// inherits leaves out what baseSpec has settled, and the fixed size of an atomic.
func inherits(spec probe.Spec, key string) bool {
	atomic := spec.Op == probe.FetchAdd || spec.Op == probe.CmpSwap
	return key != "kind" && key != "op" && (key != "size" || !atomic)
}

// userOf returns a probe on which key has an effect.
func userOf(key string) probe.Spec {
	for _, spec := range []probe.Spec{
		probe.Defaults(probe.Latency, probe.Write),
		probe.Defaults(probe.Bandwidth, probe.Read),
		probe.Defaults(probe.Bandwidth, probe.Send),
	} {
		if spec.Uses(key) {
			return spec
		}
	}
	return probe.Defaults(probe.CM, "")
}

func misfit(spec probe.Spec, key string) error {
	user := userOf(key)
	if user.Kind == spec.Kind {
		return fmt.Errorf("does not apply to op %s; leave it out, or use op %s", spec.Op, user.Op)
	}
	return fmt.Errorf("does not apply to a %s probe; leave it out, or use kind %s", spec.Kind, user.Kind)
}

// checkAlone checks a value outside any probe, and returns it as the effective
// config spells it. Limits that depend on other keys wait for a real probe.
func checkAlone(key, text string) (string, error) {
	p := Probe{Spec: userOf(key)}
	p.Spec.Size = 1
	f := p.field(key)
	if err := f.set(text); err != nil {
		return "", err
	}
	if key == "post_list" {
		p.Spec.Depth = max(p.Spec.Depth, p.Spec.PostList)
	}
	if failure := settingError(p.Spec, key); failure != nil {
		return "", errors.New(failure.Problem)
	}
	return f.get(), nil
}

func settingErrors(spec probe.Spec) []*probe.SettingError {
	joined, ok := spec.Validate().(interface{ Unwrap() []error })
	if !ok {
		return nil
	}
	var failures []*probe.SettingError
	for _, err := range joined.Unwrap() {
		if failure, ok := errors.AsType[*probe.SettingError](err); ok {
			failures = append(failures, failure)
		}
	}
	return failures
}

func settingError(spec probe.Spec, key string) *probe.SettingError {
	for _, failure := range settingErrors(spec) {
		if failure.Key == key {
			return failure
		}
	}
	return nil
}
