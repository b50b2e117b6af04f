package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strings"

	"gopkg.in/yaml.v3"
)

const fileSDRemedy = `write Prometheus file_sd, as in [{"targets": ["gpu001:9100"], "labels": {"rack": "r1"}}]`

// NodeLabel is the file_sd label that names a node whose target is its address.
const NodeLabel = "__meta_rdmaprobed_node"

// addTargets adds targets of a file_sd file. Their ports are scrape ports. The name may be empty.
func (r *hostReader) addTargets(targets, name, group string, line int) {
	group, err := parseName(strings.TrimSpace(group))
	if err != nil {
		r.addf(line, "label %.80q %v", r.groupLabel, err)
		return
	}
	if name != "" {
		if name, err = parseNodeName(name); err != nil {
			r.addf(line, "label %s %v", NodeLabel, err)
			return
		}
	}
	first := len(r.hosts)
	r.addHosts(targets, group, line, func(uint16) bool { return false })
	for i := first; name != "" && i < len(r.hosts); i++ {
		r.hosts[i].Name = name
	}
}

// fileSDJSON reads the JSON that starts at text[start], one entry at a time. The
// YAML reader would take it too, in several times the time and memory.
func (r *hostReader) fileSDJSON(text []byte, start int) {
	decoder := json.NewDecoder(bytes.NewReader(text[start:]))
	decoder.DisallowUnknownFields()
	line, counted := 1, 0
	// advance moves line to that of the decoder's next value.
	advance := func() {
		next := len(text) - len(bytes.TrimLeft(text[start+int(decoder.InputOffset()):], ", \t\n"))
		line += bytes.Count(text[counted:next], []byte("\n"))
		counted = next
	}
	if at := lenientJSONAt(text[start:]); at != nil {
		r.addf(1+bytes.Count(text[:start+at[0]], []byte("\n")),
			"JSON allows no comment, and no comma after a last item; remove it from this line")
		return
	}
	advance()
	if opening, err := decoder.Token(); err != nil || opening != json.Delim('[') {
		r.addf(line, "the file is not a JSON list; %s", fileSDRemedy)
		return
	}
	for decoder.More() {
		advance()
		var entry struct {
			Targets []string          `json:"targets"`
			Labels  map[string]string `json:"labels"`
		}
		if err := decoder.Decode(&entry); err != nil {
			r.jsonError(line, err)
			return
		}
		for _, target := range entry.Targets {
			r.addTargets(target, entry.Labels[NodeLabel], entry.Labels[r.groupLabel], line)
		}
	}
	if _, err := decoder.Token(); err != nil {
		r.jsonError(line, err)
		return
	}
	advance()
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		r.addf(line, "there is more after the JSON list; join the entries into one list")
	}
}

// lenientJSON matches the comments and trailing commas that some editors accept in JSON.
var lenientJSON = regexp.MustCompile(`(?m)(^|[ \t])(//|/\*|#)|,\s*[\]}]`)

// lenientJSONAt returns where invalid JSON has a comment or a trailing comma, or nil.
func lenientJSONAt(text []byte) []int {
	if json.Valid(text) {
		return nil
	}
	return lenientJSON.FindIndex(text)
}

func (r *hostReader) jsonError(line int, err error) {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		r.addf(line, "the entry here has a JSON %s out of place; %s", wrong.Value, fileSDRemedy)
	} else if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		r.addf(line, "the JSON is cut short; write the file under another name, and rename it into place")
	} else {
		r.addf(line, "the entry here is not valid: %.200s; %s",
			strings.TrimPrefix(err.Error(), "json: "), fileSDRemedy)
	}
}

func (r *hostReader) fileSDYAML(text []byte) {
	root := r.document(text)
	if root.value != nil && root.value.Kind != yaml.SequenceNode {
		r.addf(root.line, "the file has %s where a list belongs; %s", shapes[root.value.Kind], fileSDRemedy)
		return
	}
	for _, item := range r.list(root) {
		item.key = "a file_sd entry"
		m := r.mapping(item, "targets", "labels")
		name, group := r.nameAndGroup(m.get("labels").value)
		for line, targets := range r.texts(m.get("targets")) {
			r.addTargets(targets, name, group, line)
		}
	}
}

// nameAndGroup returns the node and the group that a set of labels names.
func (r *hostReader) nameAndGroup(labels *yaml.Node) (name, group string) {
	if isNull(labels) {
		return "", ""
	}
	if labels.Kind != yaml.MappingNode {
		r.addf(labels.Line, "labels has %s where keys belong; write them as in labels: {rack: r1}", shapes[labels.Kind])
		return "", ""
	}
	m := mapping{entries: r.entries(labels)}
	name, _ = r.text(m.get(NodeLabel))
	label := m.get(r.groupLabel)
	label.key = "the group's label"
	group, _ = r.text(label)
	return name, group
}
