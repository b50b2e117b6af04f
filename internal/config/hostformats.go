package config

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	// maxFileProblems keeps the error for a file of the wrong kind readable.
	maxFileProblems = 10
	// MPICH writes HOST:SLOTS. No host has this many slots, and few daemons a lower port.
	lowestPortInFile = 1024
)

// hostList is the contents of a peer or maintenance file.
type hostList struct {
	hosts []listedHost // repeats included
	blank bool         // nothing but white space and comments
	err   error
}

// Equal does not count the lines that the hosts are on.
func (l hostList) Equal(other hostList) bool {
	samePeer := func(a, b listedHost) bool { return a.Peer == b.Peer }
	return l.blank == other.blank && fmt.Sprint(l.err) == fmt.Sprint(other.err) &&
		slices.EqualFunc(l.hosts, other.hosts, samePeer)
}

// listedHost is a peer as a file gives it, which may be without group or port.
type listedHost struct {
	Peer
	line int
}

// hostReader reads one peer or maintenance file.
type hostReader struct {
	reader
	groupLabel string
	hosts      []listedHost
}

var (
	commentsAndSpace = regexp.MustCompile(`^(\s|#.*)*`)
	// A host list may start with a bracket too: [fd00::1].
	jsonStart = regexp.MustCompile(`^(\{|\[\s*([\]{"]|$))`)
)

// parseHostFile tells the format by the file's extension or its first characters.
func parseHostFile(path string, data []byte, groupLabel string) hostList {
	r := hostReader{reader: reader{path: path}, groupLabel: groupLabel}
	text, ok := r.decode(data)
	if !ok {
		return hostList{err: r.err()}
	}
	body := text[len(commentsAndSpace.Find(text)):]
	extension := strings.ToLower(filepath.Ext(path))
	switch {
	case len(body) == 0:
		return hostList{blank: true}
	case extension == ".yaml", extension == ".yml", body[0] == '-':
		r.fileSDYAML(text)
	case extension == ".json", jsonStart.Match(body):
		r.fileSDJSON(text, len(text)-len(body))
	default:
		r.hostLines(text)
	}
	r.problems = r.problems[:min(len(r.problems), maxFileProblems)]
	return hostList{hosts: r.hosts, err: r.err()}
}

// mpiOptions is slots=8, max_slots = 16, ifhn=ib0 and the like, after a host.
var mpiOptions = regexp.MustCompile(`\s[\w-]+\s*=.*`)

// excelSeparator matches the line that tells Excel how a CSV file separates its cells.
var excelSeparator = regexp.MustCompile(`^sep=.?$`)

// hostLines reads a host list from each line, as sinfo and MPI hostfiles have them.
func (r *hostReader) hostLines(text []byte) {
	var rows []row
	for i, line := range strings.Split(string(text), "\n") {
		line, _, _ = strings.Cut(line, "#")
		if strings.Contains(line, "=") {
			line = mpiOptions.ReplaceAllString(strings.TrimSpace(line), "")
		}
		line = strings.ReplaceAll(line, `"`, "") // Spreadsheets and jq put them around each name.
		line = strings.Join(strings.Fields(line), " ")
		if strings.Trim(line, ",; ") != "" && !excelSeparator.MatchString(line) && !hostHeading.MatchString(strings.Trim(line, ", ")) {
			rows = append(rows, row{i + 1, line})
		}
	}
	if row, found := findTable(r.path, rows); found {
		r.addf(row.line, "%.80q has several columns, so the file is a table or has a title; %s", row.text, tableRemedy)
		return
	}
	for _, row := range rows {
		if len(r.problems) < maxFileProblems {
			r.addHosts(row.text, "", row.line, func(port uint16) bool { return port >= lowestPortInFile })
		}
	}
}

// addHosts adds the hosts of a host list. isControl says whether the number after
// a colon is the control port.
func (r *hostReader) addHosts(list, group string, line int, isControl func(port uint16) bool) {
	for _, address := range r.expand(list, line) {
		peer, err := newPeer("", address, group, 0)
		if err != nil {
			r.addf(line, "%v", err)
			return // The rest of the list would only repeat the problem.
		}
		if !isControl(peer.Port) {
			peer.Port = 0
		}
		r.hosts = append(r.hosts, listedHost{peer, line})
	}
}
