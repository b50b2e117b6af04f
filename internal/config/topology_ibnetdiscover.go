package config

import (
	"bytes"
	"cmp"
	"regexp"
	"strconv"
	"strings"
)

var (
	// ibnetNode starts a record: Switch 65 "S-GUID" # "DESCRIPTION" enhanced port 0 lid 73 lmc 0
	ibnetNode = regexp.MustCompile(`^\s*(Switch|Ca|Rt)\s+\d+\s+"\w-([0-9a-fA-F]+)"[^"]*(?:"(.*)")?`)
	// ibnetAdapter is a switch's port that leads to an adapter's: [17] "H-GUID"[1](PORT GUID)
	ibnetAdapter = regexp.MustCompile(`^\s*\[(\d+)\](?:\[ext \d+\])?\s*"H-[0-9a-fA-F]+"\[\d+\]\(([0-9a-fA-F]{1,16})\)`)
	// managedSwitch is how a managed NVIDIA switch wraps its host name: MF0;NAME:MODEL/U1
	managedSwitch = regexp.MustCompile(`^MF\d+;(.+):[^:/]+/U1$`)
)

// addAdapters reads the output of ibnetdiscover. It goes by GUIDs, since many descriptions name no host.
func (t *Topology) addAdapters(r *reader, text []byte) {
	if t.adapters == nil {
		t.adapters = map[uint64]SwitchPort{}
	}
	var current SwitchPort // the switch whose record this is, if it is one's
	found := false
	for line := range bytes.Lines(text) {
		if node := ibnetNode.FindSubmatch(line); node != nil {
			current = SwitchPort{}
			if string(node[1]) == "Switch" {
				current.Chassis = "0x" + strings.ToLower(string(node[2]))
				current.Switch = cmp.Or(managedSwitch.ReplaceAllString(string(node[3]), "$1"), current.Chassis)
			}
		} else if port := ibnetAdapter.FindSubmatch(line); port != nil && current.Chassis != "" {
			guid, _ := strconv.ParseUint(string(port[2]), 16, 64) // the pattern admits only what fits
			current.Port = string(port[1])
			t.adapters[guid], found = current, true
		}
	}
	if !found {
		r.addf(0, "no switch in the file has an adapter; give the whole output of ibnetdiscover, without options")
	}
}
