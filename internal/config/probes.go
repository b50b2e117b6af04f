package config

import (
	"maps"
	"slices"
)

const maxProbes = 256

// builtIns run when the file lists no probes. The file's defaults override the
// fallback settings, but not the fixed ones, which define the probe.
var builtIns = []builtIn{
	{"small", settings{"kind": "latency", "op": "write", "size": "64"}, nil},
	{"large", settings{"kind": "latency", "op": "read", "size": "4KiB"}, settings{"samples": "1"}},
	{"bandwidth", settings{"kind": "bandwidth", "op": "write", "size": "64KiB"}, nil},
	{"cm", settings{"kind": "cm"}, nil},
}

type builtIn struct {
	name            string
	fixed, fallback settings
}

// probeReader reads the probes of a file whose rails are known.
type probeReader struct {
	*reader
	railNames      []string // sorted
	defaults       settings
	defaultRails   []string
	defaultSection mapping
}

func (r *reader) probes(top mapping, rails []Rail) (settings, []Probe) {
	names := map[string]bool{}
	for _, rail := range rails {
		names[rail.Name] = true
	}
	pr := probeReader{reader: r, railNames: slices.Sorted(maps.Keys(names)), defaults: settings{}}
	pr.readDefaults(top.get("defaults"))
	if isNull(top.get("probes").value) {
		return pr.defaults, pr.builtIns()
	}
	return pr.defaults, pr.listed(top.get("probes"))
}

func (r *probeReader) readDefaults(section entry) {
	r.defaultSection = r.mapping(section, slices.Concat(settingNames, []string{"rails"})...)
	r.defaultRails = r.railList(r.defaultSection.get("rails"))
	given := r.settings(r.defaultSection)
	for _, name := range settingNames {
		if text, isGiven := given[name]; isGiven {
			text, err := checkSetting(name, text)
			if r.check(r.defaultSection.get(name).line, name, err) {
				r.defaults[name] = text
			}
		}
	}
}

func (r *probeReader) builtIns() (probes []Probe) {
	for _, builtIn := range builtIns {
		defaults := settings{}
		maps.Copy(defaults, builtIn.fallback)
		maps.Copy(defaults, r.defaults)
		p := r.layered(builtIn.fixed, defaults, r.defaultSection)
		p.Name = builtIn.name
		p.BuiltIn = true
		probes = append(probes, p)
	}
	return probes
}

func (r *probeReader) listed(e entry) (probes []Probe) {
	items := r.list(e)
	if len(items) > maxProbes {
		r.addf(e.value.Line, "there are %d probes; keep at most %d", len(items), maxProbes)
		return nil
	}
	lines := map[string]int{}
	for _, item := range items {
		p := r.probe(item)
		if line, taken := lines[p.Name]; taken && p.Name != "" {
			r.addf(item.line, "probe name %q is already used on line %d; give each probe its own name", p.Name, line)
		} else {
			lines[p.Name] = item.line
		}
		probes = append(probes, p)
	}
	return probes
}

func (r *probeReader) probe(item entry) Probe {
	m := r.mapping(item, slices.Concat([]string{"name"}, settingNames, []string{"rails", "built_in"})...)
	if m.wrongShape {
		return Probe{}
	}
	p := r.layered(r.settings(m), r.defaults, m)
	if m.get("name").value == nil {
		r.addf(m.line, "the probe has no name; add one, as in name: small")
	}
	valid := r.fill(m, p.identityKeys()...)
	isBuiltIn := slices.ContainsFunc(builtIns, func(b builtIn) bool { return b.name == p.Name })
	if valid && p.BuiltIn && !isBuiltIn {
		r.addf(m.get("built_in").line, "built_in marks only the probes small, large, bandwidth and cm; remove it")
	}
	if rails := m.get("rails"); rails.value != nil {
		p.Rails = r.railList(rails)
	}
	return p
}

func (r *probeReader) settings(m mapping) settings {
	given := settings{}
	for _, name := range settingNames {
		e := m.get(name)
		if text, ok := r.text(e); ok && e.value != nil {
			given[name] = text
		}
	}
	return given
}

// layered calls newProbe, and reports each failure on the line that gave the value, in m or in the defaults.
func (r *probeReader) layered(own, defaults settings, m mapping) Probe {
	p, failures := newProbe(own, defaults)
	for _, failure := range failures {
		e := m.get(failure.Key)
		if inherited := r.defaultSection.get(failure.Key); e.value == nil && inherited.value != nil {
			e = inherited
		}
		r.addf(e.line, "%v", failure)
	}
	p.Rails = r.defaultRails
	return p
}

// railList returns the rails that a probe names, each once.
func (r *probeReader) railList(e entry) (names []string) {
	const mostToSuggest = 64
	candidates := r.railNames[:min(len(r.railNames), mostToSuggest)]
	listed := map[string]bool{}
	for line, text := range r.texts(e) {
		for _, name := range r.railsNamedBy(text, line) {
			if listed[name] {
				continue
			}
			listed[name] = true
			names = append(names, name)
			_, err := parseRequiredName(name)
			if r.check(line, "rail name", err) && !r.hasRail(name) && len(r.railNames) > 0 {
				r.addf(line, "no rail is named %q; %s", name, suggest(name, candidates))
				break // The rest of a range would repeat the problem.
			}
		}
	}
	return names
}

func (r *probeReader) hasRail(name string) bool {
	_, configured := slices.BinarySearch(r.railNames, name)
	return configured
}

// railsNamedBy expands the ranges of a text that is not itself the name of a rail.
func (r *probeReader) railsNamedBy(text string, line int) []string {
	if r.hasRail(text) || !numberRange.MatchString(text) {
		return []string{text}
	}
	names := r.expand(text, line)
	if len(names) > maxRailsInRange {
		r.addf(line, "%.80q stands for more than %d rails; check its range", text, maxRailsInRange)
		return nil
	}
	return names
}
