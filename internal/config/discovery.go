package config

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// Discovery says which ports become rails when the config lists none.
type Discovery struct {
	// Exclude has globs of devices, ports and interfaces, with their ranges expanded.
	Exclude []string
}

// Excludes reports whether a pattern matches one of names.
func (d Discovery) Excludes(names ...string) bool {
	return slices.ContainsFunc(d.Exclude, func(pattern string) bool {
		return slices.ContainsFunc(names, func(name string) bool {
			matches, _ := path.Match(pattern, name) // checkPattern has passed the pattern
			return matches
		})
	})
}

// PortNames returns what a discovered port is called, its interfaces apart: by
// this program, by the kernel, by NCCL and UCX, and by `rdma link`.
func (r Rail) PortNames() []string {
	port := max(r.Port, 1)
	return []string{r.Name, r.Device, fmt.Sprintf("%s:%d", r.Device, port), fmt.Sprintf("%s/%d", r.Device, port)}
}

// maxPatterns bounds the matching that each search for new ports does.
const maxPatterns = 4096

// letterClass matches brackets that hold more than numbers, and so belong to a glob.
var letterClass = regexp.MustCompile(`\[[^\]]*[a-zA-Z^]`)

// bindPatterns makes a key for names that may have ranges, as host lists do, and wildcards.
func bindPatterns(name string, patterns *[]string) key {
	read := func(r *reader, e entry) {
		for line, text := range r.texts(e) {
			expanded := []string{text}
			if !letterClass.MatchString(text) {
				expanded = r.expand(text, line)
			}
			for _, pattern := range expanded {
				if !r.check(line, name, checkPattern(pattern)) {
					break
				}
				*patterns = append(*patterns, pattern)
			}
		}
		if len(*patterns) > maxPatterns {
			r.addf(e.line, "%s stands for more than %d names; use a glob such as mlx5_*", name, maxPatterns)
		}
	}
	return key{name: name, read: read, write: func() *yaml.Node { return optionalList(*patterns, nameNode) }}
}

var patternSyntax = regexp.MustCompile(`^([\w.:/@*?-]|\[\^?[\w-]+\])+$`)

func checkPattern(pattern string) error {
	if _, isIP := parseIP(strings.Split(pattern, "/")[0]); isIP {
		return errors.New("has an address; name its device or interface, as `rdma link` shows them")
	}
	if _, err := path.Match(pattern, ""); err != nil || !patternSyntax.MatchString(pattern) {
		return fmt.Errorf(`has %.80q, which is no name, range or glob; write it as in mlx5_4, "mlx5_[4-5]" or "eno*"`,
			pattern)
	}
	return nil
}
