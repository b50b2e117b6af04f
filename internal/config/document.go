package config

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"sort"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/rdmaprobed/rdmaprobed/internal/text/plaintext"
)

const (
	maxFileBytes = 4 << 20
	maxNesting   = 32
	// maxExpandedBytes bounds a file with its aliases expanded. Each node counts
	// as the bytes of its value plus nodeBytes.
	maxExpandedBytes = 32 << 20
	nodeBytes        = 16
)

// decode returns a file's text, and false after a problem.
func (r *reader) decode(data []byte) ([]byte, bool) {
	text, err := plaintext.Decode(data)
	return text, r.check(1+bytes.Count(text, []byte("\n")), topLevel, err) && r.checkPasted(text)
}

// pastedText is what copying from a page or a terminal leaves in a file. No parser's own error names it.
var pastedText = []struct {
	pattern *regexp.Regexp
	problem string
}{
	{regexp.MustCompile("(?m)^[ \t]*```"), "this line is a Markdown code fence; remove it, and the one that matches it"},
	{regexp.MustCompile(`(?m)^[^#\n]*\x1b\[`), "this line has a terminal's colour codes; write the file without colours"},
	{
		regexp.MustCompile(`(?m)^[^#"'\n]*(:|^ *-)\x{a0}[^\n]*[^\s\x{a0}]`),
		"a no-break space does not separate a value; replace the no-break spaces with plain ones",
	},
}

// checkPasted reports whether text is free of pastedText.
func (r *reader) checkPasted(text []byte) bool {
	if !bytes.ContainsAny(text, "`\x1b\u00a0") { // The patterns would take seconds on a large file.
		return true
	}
	for _, pasted := range pastedText {
		if at := pasted.pattern.FindIndex(text); at != nil {
			r.addf(1+bytes.Count(text[:at[0]], []byte("\n")), "%s", pasted.problem)
			return false
		}
	}
	return true
}

// document returns the root of the file's one YAML document. It has no value after
// a problem. The tree is bounded even when its aliases are followed.
func (r *reader) document(data []byte) entry {
	if len(data) > maxFileBytes {
		r.addf(0, "the file is larger than %d MiB; name peers with host lists such as gpu[001-064]", maxFileBytes>>20)
		return entry{}
	}
	text, ok := r.decode(data)
	if !ok {
		return entry{}
	}
	roots, err := decodeAll(text)
	switch {
	case err != nil:
		r.syntaxError(text, err)
	case len(roots) == 0:
		r.addf(0, "the file is empty; %s", peersRemedy)
	case len(roots) > 1:
		r.addf(roots[1].Line, `a second YAML document starts here; remove the "---" above to make them one`)
	case r.withinLimits(roots[0], 0, new(maxExpandedBytes)):
		return entry{topLevel, roots[0].Line, resolved(roots[0])}
	}
	return entry{}
}

// decodeAll returns the roots of the documents that are not empty.
func decodeAll(text []byte) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		if root := document.Content[0]; !isNull(root) {
			roots = append(roots, root)
		}
	}
}

var (
	libraryPrefix    = regexp.MustCompile(`^yaml: (line \d+: )?`)
	encodingCause    = regexp.MustCompile(`UTF-8|Unicode|control characters`)
	quotedOrComment  = regexp.MustCompile(`"[^"]*"|'[^']*'|#.*`)
	unquotedBrackets = regexp.MustCompile(`[\w.]\[\d|\[[0-9a-fA-F]*:[0-9a-fA-F]*:|[{,]\s*\w+: :`)
)

// syntaxError reports err on the first line that, with those above it, gives the same error.
// The library's own line is that of the enclosing block, off by one, or missing.
func (r *reader) syntaxError(text []byte, err error) {
	lines := bytes.SplitAfter(text, []byte("\n"))
	index := sort.Search(len(lines)-1, func(last int) bool {
		_, early := decodeAll(bytes.Join(lines[:last+1], nil))
		return early != nil && early.Error() == err.Error()
	})
	cause := libraryPrefix.ReplaceAllString(err.Error(), "")
	line := quotedOrComment.ReplaceAllString(string(lines[index]), "")
	remedy := "check the indentation, colons, quotes and brackets here"
	switch {
	case encodingCause.MatchString(cause):
		remedy = "save the file as plain UTF-8 text"
	case strings.Contains(cause, "anchor"):
		remedy = "define each &anchor above the *alias that uses it"
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		remedy = "indent with spaces, not tabs"
	case bytes.ContainsRune(lines[index], '\u00a0'), bytes.ContainsRune(lines[max(index-1, 0)], '\u00a0'):
		remedy = "replace the no-break spaces on or above this line with plain ones"
	case unquotedBrackets.MatchString(line):
		remedy = `put host lists and addresses in quotes, as in "gpu[1-4]" or "[::1]:14792"`
	}
	r.addf(index+1, "not valid YAML: %.200s; %s", cause, remedy)
}

func (r *reader) withinLimits(node *yaml.Node, depth int, budget *int) bool {
	if depth > maxNesting {
		r.addf(node.Line, "values nest more than %d deep; "+
			"flatten them, and check that no anchor holds its own alias", maxNesting)
		return false
	}
	*budget -= nodeBytes + len(node.Value)
	if *budget < 0 {
		r.addf(node.Line, "the file expands to more than %d MiB; use fewer aliases and values", maxExpandedBytes>>20)
		return false
	}
	for _, child := range resolved(node).Content {
		if !r.withinLimits(child, depth+1, budget) {
			return false
		}
	}
	return true
}
