package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// unsupported lists the settings that are reserved for features this version
// lacks. They are refused, so that nobody relies on one that does nothing.
var unsupported = []struct {
	section, key string
	only         []string // the values refused; nil: all but empty ones
	remedy       string
}{
	{section: "rails", key: "provider", remedy: "remove it"},
	{section: "rails", key: "transport", only: unsupportedTransports, remedy: "use verbs or tcp"},
}

var unsupportedTransports = []string{"fabric", "psm2"}

// unsupportedKeys returns the keys of a section that nothing else reads.
func unsupportedKeys(section string) []string {
	var keys []string
	for _, u := range unsupported {
		if u.section == section && u.only == nil {
			keys = append(keys, u.key)
		}
	}
	return keys
}

func (r *reader) refuseUnsupported(section string, e entry) {
	for _, u := range unsupported {
		if u.section != section || u.key != e.key || isEmpty(e.value) {
			continue
		}
		value := strings.ToLower(strings.TrimSpace(e.value.Value))
		if slices.Contains(u.only, value) {
			r.addf(e.line, "%s %s is not supported by this version; %s", e.key, value, u.remedy)
		} else if u.only == nil {
			r.addf(e.line, "%s is not supported by this version; %s", e.key, u.remedy)
		}
	}
}

func isEmpty(node *yaml.Node) bool {
	return isNull(node) || node.Value == "" && len(node.Content) == 0
}
