package exporter

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

var (
	railLabels = []string{"src", "src_group", "src_rail"}
	pairLabels = with(railLabels, "dst", "dst_group", "dst_rail")
	linkLabels = with(pairLabels, "probe", "kind")
	pathLabels = with(linkLabels, "path")
)

// with returns a new slice of labels followed by more.
func with(labels []string, more ...string) []string {
	return slices.Concat(labels, more)
}

// labelValue makes text valid UTF-8, as Prometheus demands. Stray bytes are
// spelt out (\xff) and not replaced, so that different names stay different.
func labelValue(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	var valid strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&valid, `\x%02x`, text[0])
		} else {
			valid.WriteRune(r)
		}
		text = text[size:]
	}
	return valid.String()
}
