package config

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestBuiltInProbesAreTheDocumentedFour(t *testing.T) {
	want := mustParse(t, onePeer+`probes:
  - {name: small, built_in: true, kind: latency, op: write, size: 64, samples: 5, interval: 1s}
  - {name: large, built_in: true, kind: latency, op: read, size: 4KiB, samples: 1, interval: 1s}
  - {name: bandwidth, built_in: true, kind: bandwidth, op: write, size: 64KiB, bytes: 32MiB,
     max_duration: 100ms, interval: 2m}
  - {name: cm, built_in: true, kind: cm, connections: 1, interval: 1m}`)
	expectEqual(t, mustParse(t, onePeer).Probes, want.Probes)
}

func TestEmptyProbeListOnlyResponds(t *testing.T) {
	expectEqual(t, len(mustParse(t, onePeer+"probes: []").Probes), 0)
}

func TestDefaultsReachBuiltInProbesExceptOpAndSize(t *testing.T) {
	c := mustParse(t, onePeer+"defaults: {op: send, size: 1k, samples: 9, depth: 4, interval: 5s, rails: r}")
	large, bandwidth := probe.Defaults(probe.Latency, probe.Read), probe.Defaults(probe.Bandwidth, probe.Write)
	large.Size, large.Samples, bandwidth.Depth = 4096, 9, 4
	expectEqual(t, c.Probes[1:3], []Probe{
		{Name: "large", Interval: 5 * time.Second, Rails: []string{"r"}, Paths: 1, BuiltIn: true, Spec: large},
		{Name: "bandwidth", Interval: 5 * time.Second, Rails: []string{"r"}, Paths: 1, BuiltIn: true, Spec: bandwidth},
	})
}

func TestDefaultsSkipProbesThatCannotUseThem(t *testing.T) {
	probes := mustParse(t, onePeer+`defaults: {op: fetch-add, size: 64MiB, inline: 32}
probes: [{name: a}, {name: b, kind: bandwidth}, {name: c, kind: cm}]`).Probes
	raised := probe.Defaults(probe.Bandwidth, probe.Write)
	raised.Size, raised.Bytes = 64<<20, 64<<20
	expectEqual(t, []probe.Spec{probes[0].Spec, probes[1].Spec, probes[2].Spec},
		[]probe.Spec{probe.Defaults(probe.Latency, probe.FetchAdd), raised, probe.Defaults(probe.CM, "")})
}

func TestInlineTakesASizeOrASwitch(t *testing.T) {
	for text, want := range map[string]int{"false": 0, "true": 220, "1": 1, "1k": 1024} {
		expectEqual(t, mustParse(t, onePeer+"defaults: {inline: "+text+"}").Probes[0].Spec.Inline, want)
	}
}

const layered = onePeer + `defaults: {dscp: 1, service_level: 1, post_list: 8}
rails: [{name: plain}, {name: marked, dscp: 2, service_level: 2}]
probes: [{name: inherits}, {name: own, dscp: 0}]`

// classesOf returns the DSCP and service level of p on each rail.
func classesOf(c *Config, p Probe) (classes [][2]int) {
	for _, rail := range c.Rails {
		classes = append(classes, [2]int{p.SpecOn(rail).DSCP, p.SpecOn(rail).ServiceLevel})
	}
	return classes
}

func TestRailOverridesDefaultsAndProbeOverridesBoth(t *testing.T) {
	c := mustParse(t, layered)
	expectEqual(t, classesOf(c, c.Probes[0]), [][2]int{{1, 1}, {2, 2}})
	expectEqual(t, classesOf(c, c.Probes[1]), [][2]int{{0, 1}, {0, 2}})
}

func TestFlagsLayerLikeAProbeInTheFile(t *testing.T) {
	c := mustParse(t, layered)
	p, err := c.SpecFrom(map[string]string{"dscp": "0", "size": "4k"})
	testkit.Check(t, err)
	if p.Spec.Kind != probe.Latency || p.Spec.Size != 4096 {
		t.Errorf("got %+v", p.Spec)
	}
	expectEqual(t, classesOf(c, p), [][2]int{{0, 1}, {0, 2}})
}

func TestFlagErrorsAreOneLineNamingTheFlag(t *testing.T) {
	c := mustParse(t, layered)
	for want, values := range map[string]map[string]string{
		"--max-duration does not apply to a latency probe": {"max_duration": "1s", "depth": "1"},
		`--timeout "5" is ambiguous`:                       {"timeout": "5"},
		`--op is "cmp_swap"`:                               {"kind": "bandwidth", "op": "cmp-swap"},
		"--post-list, from the config's defaults, is 8":    {"kind": "bandwidth", "depth": "4"},
		"--interval is not a probe setting":                {"interval": "1s"},
	} {
		_, err := c.SpecFrom(values)
		if err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestEverySpecFieldHasAKeyWithHelp(t *testing.T) {
	var keys []string
	for _, key := range SpecKeys() {
		if key.Help == "" || !exampleSpec(key.Name).Uses(key.Name) {
			t.Errorf("%s has no help, or no probe that uses it", key.Name)
		}
		keys = append(keys, key.Name)
	}
	var fields []string
	for field := range reflect.TypeFor[probe.Spec]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		fields = append(fields, name)
	}
	slices.Sort(keys)
	slices.Sort(fields)
	expectEqual(t, keys, fields)
}
