package config

import (
	"bytes"
	"io"
	"net/netip"
	"os"
	"regexp"
	"slices"
)

// The values of Topology.LLDP and Topology.Trace.
const (
	Auto = "auto"
	Off  = "off"
)

var autoOrOff = oneOf(Auto, Off)

// maxTopologyBytes has room for the ibnetdiscover output of 100,000 ports.
const maxTopologyBytes = 64 << 20

// Topology says where the fabric's switches are learnt from.
type Topology struct {
	Files       []string // absolute paths
	LLDP, Trace string

	leaves   []leaf                    // from Slurm's files, in their order
	adapters map[uint64]SwitchPort     // from ibnetdiscover's, by port GUID
	hops     map[netip.Addr]SwitchPort // from the CSV files
}

// leaf is a switch that Slurm lists nodes under.
type leaf struct {
	name  string
	nodes []string
}

// SwitchPort is the far end of a host's cable.
type SwitchPort struct {
	// Switch is a name for people, and Chassis tells apart the switches that share one.
	Switch  string `json:"switch,omitempty"`
	Chassis string `json:"chassis,omitempty"`
	Port    string `json:"port,omitempty"`
}

// SwitchPortOf returns where the files say that the InfiniBand port with a GUID is plugged in.
func (t *Topology) SwitchPortOf(guid uint64) (SwitchPort, bool) {
	far, listed := t.adapters[guid]
	return far, listed
}

// Counts are how many leaf switches of Slurm, InfiniBand ports and addresses of switches the files list.
func (t *Topology) Counts() (leaves, adapters, hops int) {
	return len(t.leaves), len(t.adapters), len(t.hops)
}

var (
	slurmLine     = regexp.MustCompile(`(?im)^\s*(SwitchName|BlockName)\s*=`)
	slurmYAMLLine = regexp.MustCompile(`(?m)^[\s-]*topology\s*:`)
	ibnetLine     = regexp.MustCompile(`(?m)^\s*(Switch|Ca)\s+\d+\s+"`)
	// hopLine captures the separator of a CSV, which a spreadsheet chooses by its locale.
	hopLine = regexp.MustCompile(`(?im)^ *"?(?:address|\d+\.\d+\.\d+\.\d+(?:/\d+)?)"? *([,;\t])`)
)

// read tells each file's format by its lines.
func (t *Topology) read() error {
	for _, path := range t.Files {
		data, err := readAtMost(path, maxTopologyBytes)
		if err != nil {
			return unreadable(path, err, "check its path under topology.files")
		}
		r := reader{path: path}
		text, isText := r.decode(data)
		switch {
		case len(data) > maxTopologyBytes:
			r.addf(0, "the file is larger than %d MiB; give each node only its own subnet's", maxTopologyBytes>>20)
		case !isText:
		case slurmLine.Match(text):
			t.leaves = append(t.leaves, r.slurmLeaves(text)...)
		case slurmYAMLLine.Match(text):
			t.leaves = append(t.leaves, r.slurmYAMLLeaves(text)...)
		case ibnetLine.Match(text):
			t.addAdapters(&r, text)
		case hopLine.Match(text):
			t.addHops(&r, text, rune(hopLine.FindSubmatch(text)[1][0]))
		case len(bytes.TrimSpace(text)) == 0:
			r.addf(0, "the file is empty, as when ibnetdiscover is not run as root; write it again")
		default:
			r.addf(0, "the file names no switch; give Slurm's topology.conf or topology.yaml, "+
				"the output of ibnetdiscover without options, or a CSV of address,switch,port")
		}
		r.problems = r.problems[:min(len(r.problems), maxFileProblems)]
		if err := r.err(); err != nil {
			return err
		}
	}
	return nil
}

// readAtMost reads one byte more, which tells that a file is too large.
func readAtMost(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit+1))
}

// grouped puts each peer in the group of the first leaf that lists it, unless any has a group already.
func (t *Topology) grouped(peers []Peer) []Peer {
	if len(t.leaves) == 0 || slices.ContainsFunc(peers, func(p Peer) bool { return p.Group != "" }) {
		return peers
	}
	var index nodeIndex
	for i, peer := range peers {
		index.add(peer.Name, i)
	}
	for _, leaf := range t.leaves {
		for _, node := range leaf.nodes {
			if i, listed := index.find(node); listed && peers[i].Group == "" {
				peers[i].Group = leaf.name
			}
		}
	}
	return peers
}
