package config

import (
	"maps"
	"slices"

	"gopkg.in/yaml.v3"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

const maxProbes = 256

// builtIns run when the file lists no probes. The file's defaults cannot change
// what is fixed, as that is what each is for.
var builtIns = []struct {
	name         string
	fixed, usual settings
}{
	{name: "small", fixed: settings{"kind": "latency", "op": "write", "size": "64"}},
	{name: "large", fixed: settings{"kind": "latency", "op": "read", "size": "4KiB"}, usual: settings{"samples": "1"}},
	{name: "bandwidth", fixed: settings{"kind": "bandwidth", "op": "write", "size": "64KiB"}},
	{name: "cm", fixed: settings{"kind": "cm"}},
}

// probeReader reads the probes of a file whose rails are known.
type probeReader struct {
	*reader
	railNames      []string // sorted
	defaults       settings
	defaultRails   []string
	defaultEntries mapping
}

func (r *reader) probes(top mapping, rails []Rail) (settings, []Probe) {
	pr := probeReader{reader: r}
	for _, rail := range rails {
		pr.railNames = append(pr.railNames, rail.Name)
	}
	slices.Sort(pr.railNames)
	pr.railNames = slices.Compact(pr.railNames)
	pr.readDefaults(top.value("defaults"))
	if isNull(top.value("probes")) {
		return pr.defaults, pr.builtIns()
	}
	return pr.defaults, pr.listed(top.value("probes"))
}

func (r *probeReader) readDefaults(node *yaml.Node) {
	r.defaultEntries, _ = r.mapping(node, "defaults", keysOf(new(Probe).settingFields(), "rails")...)
	r.defaultRails = r.railList(r.defaultEntries.value("rails"))
	r.defaults = settings{}
	given := r.settings(r.defaultEntries)
	for _, e := range r.defaultEntries.entries {
		text, isSetting := given[e.key]
		if !isSetting {
			continue
		}
		if text, err := checkAlone(e.key, text); err != nil {
			r.addf(e.line, "%s %v", e.key, err)
		} else {
			r.defaults[e.key] = text
		}
	}
}

func (r *probeReader) builtIns() []Probe {
	var probes []Probe
	for _, builtIn := range builtIns {
		defaults := settings{}
		maps.Copy(defaults, builtIn.usual)
		maps.Copy(defaults, r.defaults)
		p, failures := newProbe(builtIn.fixed, defaults)
		r.report(failures, r.defaultEntries)
		p.Name, p.BuiltIn, p.Rails = builtIn.name, true, r.defaultRails
		probes = append(probes, p)
	}
	return probes
}

func (r *probeReader) listed(node *yaml.Node) []Probe {
	items := r.list("probes", node)
	if len(items) > maxProbes {
		r.addf(node.Line, "there are %d probes; keep at most %d", len(items), maxProbes)
		return nil
	}
	var probes []Probe
	lines := map[string]int{}
	for _, item := range items {
		p := r.probe(item)
		if line, taken := lines[p.Name]; taken && p.Name != "" {
			r.addf(item.Line, "probe name %q is already used on line %d; give each probe its own name", p.Name, line)
		} else {
			lines[p.Name] = item.Line
		}
		probes = append(probes, p)
	}
	return probes
}

func (p *Probe) identityFields() []field {
	return []field{bindName("name", &p.Name, parseRequiredName), bindBool("built_in", &p.BuiltIn)}
}

func (r *probeReader) probe(item *yaml.Node) Probe {
	keys := slices.Concat([]string{"name"}, keysOf(new(Probe).settingFields(), "rails", "built_in"))
	m, ok := r.mapping(item, "probes", keys...)
	if !ok {
		return Probe{}
	}
	p, failures := newProbe(r.settings(m), r.defaults)
	r.report(failures, m)
	if m.value("name") == nil {
		r.addf(m.line, "the probe has no name; add one, as in name: small")
	}
	if r.fill(m, p.identityFields()) && p.BuiltIn && !isBuiltInName(p.Name) {
		r.addf(m.lineOf("built_in"), "built_in marks only the probes small, large, bandwidth and cm; remove it")
	}
	p.Rails = r.defaultRails
	if rails := m.value("rails"); rails != nil {
		p.Rails = r.railList(rails)
	}
	return p
}

func isBuiltInName(name string) bool {
	for _, builtIn := range builtIns {
		if builtIn.name == name {
			return true
		}
	}
	return false
}

func (r *probeReader) settings(m mapping) settings {
	given := settings{}
	for _, key := range keysOf(new(Probe).settingFields()) {
		if node := m.value(key); node != nil {
			if text, ok := r.text(key, node); ok {
				given[key] = text
			}
		}
	}
	return given
}

// report puts each failure on the line that gave the value, in own or in defaults.
func (r *probeReader) report(failures []*probe.SettingError, own mapping) {
	for _, failure := range failures {
		e, given := own.find(failure.Key)
		if inherited, ok := r.defaultEntries.find(failure.Key); ok && !given {
			e = inherited
		}
		r.addf(e.line, "%v", failure)
	}
}

// railList returns the rails that a probe names, each once.
func (r *probeReader) railList(node *yaml.Node) []string {
	const mostToSuggest = 64
	var names []string
	listed := map[string]bool{}
	for _, item := range r.list("rails", node) {
		text, ok := r.text("rails", item)
		if !ok || listed[text] {
			continue
		}
		listed[text] = true
		_, configured := slices.BinarySearch(r.railNames, text)
		if name, err := parseRequiredName(text); err != nil {
			r.addf(item.Line, "rail name %v", err)
		} else if !configured && len(r.railNames) > 0 {
			r.addf(item.Line, "no rail is named %q; %s", name, suggest(name, r.railNames[:min(len(r.railNames), mostToSuggest)]))
		}
		names = append(names, text)
	}
	return names
}
