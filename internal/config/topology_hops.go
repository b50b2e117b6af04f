package config

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"net/netip"
	"strings"
)

// HopAt returns the switch port that the files give an address to.
func (t *Topology) HopAt(address netip.Addr) SwitchPort { return t.hops[address] }

// addHops reads a CSV of address,switch,port. It may have a header, and an address may have a prefix length.
func (t *Topology) addHops(r *reader, text []byte, separator rune) {
	if t.hops == nil {
		t.hops = map[netip.Addr]SwitchPort{}
	}
	table := csv.NewReader(bytes.NewReader(text))
	table.Comma, table.Comment, table.FieldsPerRecord = separator, '#', -1
	table.TrimLeadingSpace = separator != '\t'
	for isFirst := true; len(r.problems) < maxFileProblems; {
		cells, err := table.Read()
		if errors.Is(err, io.EOF) {
			return
		}
		if malformed, isMalformed := errors.AsType[*csv.ParseError](err); isMalformed {
			r.addf(malformed.StartLine, "%v; put the whole cell in quotes, and double those inside it", malformed.Err)
			return
		}
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		if strings.Join(cells, "") == "" {
			continue
		}
		line, _ := table.FieldPos(0)
		cells = append(cells, "", "")
		isHeader := isFirst && strings.EqualFold(cells[0], "address")
		switch {
		case !isHeader:
			t.addHop(r, line, cells[0], SwitchPort{Switch: cells[1], Port: cells[2]})
		case !strings.EqualFold(cells[1], "switch"):
			r.addf(line, "the second column is %.80q; order the columns as address,switch,port", cells[1])
		}
		isFirst = false
	}
}

func (t *Topology) addHop(r *reader, line int, cell string, hop SwitchPort) {
	text, _, _ := strings.Cut(cell, "/")
	address, isIP := parseIP(text)
	switch earlier, listed := t.hops[address]; {
	case !isIP:
		r.addf(line, "%.80q is not an address; write each line as address,switch,port", cell)
	case hop.Switch == "":
		r.addf(line, "%v has no switch; write each line as address,switch,port", address)
	case listed && earlier != hop:
		r.addf(line, "%v is also that of %.80q port %.80q; list it once, or not at all if switches share it",
			address, earlier.Switch, earlier.Port)
	default:
		t.hops[address] = hop
	}
}
