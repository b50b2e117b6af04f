package api

import (
	"time"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Status is one node's state at one time. It shares no memory with the mesh.
type Status struct {
	Node  string    `json:"node"`
	Group string    `json:"group"`
	Time  time.Time `json:"time"`
	// Maintenance is set while one of the config's maintenance files lists this node.
	Maintenance bool `json:"maintenance"`
	// ReloadError is why the last reload failed, if it did. Problems repeats it.
	ReloadError string             `json:"reload_error,omitempty"`
	Refusals    map[Refusal]uint64 `json:"refusals"`
	// LogLinesDropped counts the lines that the daemon's standard error did not take.
	LogLinesDropped uint64 `json:"log_lines_dropped,omitempty"`
	// History is absent from a daemon of the first release.
	History *HistoryStatus `json:"history,omitempty"`

	// Problems prevent probing and belong to no rail or peer, such
	// as a host without RDMA. Each names its remedy.
	Problems []string           `json:"problems"`
	Rails    []RailStatus       `json:"rails"`
	Peers    []PeerStatus       `json:"peers"`
	Links    []probe.LinkStatus `json:"links"`
}

// HistoryStatus is the state of a node's history. None of it bears on probing.
type HistoryStatus struct {
	Directory string `json:"directory,omitempty"`
	// OnDisk is set while all that happens reaches the disk. If not, Problem has the cause and the remedy.
	OnDisk  bool      `json:"on_disk"`
	Problem string    `json:"problem,omitempty"`
	Bytes   int64     `json:"size_bytes"`
	Oldest  time.Time `json:"oldest,omitzero"`
	// Unreadable counts the files that are damaged, or of a later release. They are kept.
	Unreadable int `json:"unreadable_files,omitempty"`
}

// RailStatus is one local port. While it is down, its description is the last known.
type RailStatus struct {
	Name           string        `json:"name"`
	Up             bool          `json:"up"`
	Detail         string        `json:"detail,omitempty"` // why it is down
	Transport      string        `json:"transport"`
	Provider       string        `json:"provider,omitempty"`
	Device         string        `json:"device,omitempty"`
	Port           int           `json:"port,omitempty"`
	Interface      string        `json:"interface,omitempty"`
	Address        string        `json:"address,omitempty"`
	GID            string        `json:"gid,omitempty"`
	GIDIndex       *int          `json:"gid_index,omitempty"`
	LinkLayer      string        `json:"link_layer,omitempty"`
	MTU            int           `json:"mtu_bytes,omitempty"`
	Connect        string        `json:"connect,omitempty"`
	BytesPerSecond float64       `json:"speed_bytes_per_second"`
	QueuePairs     int           `json:"queue_pairs"` // held now, as initiator and as responder
	Probes         []ProbeStatus `json:"probes"`
	// NoPartner is set if no peer has a port that pairs with it, so that it is not probed.
	NoPartner bool `json:"no_partner,omitempty"`
	// PSM2 has the matched-queue statistics of a psm2 rail that is up, by the library's names.
	PSM2 map[string]uint64 `json:"psm2,omitempty"`
}

// ProbeStatus is a probe's settings in effect on one rail.
type ProbeStatus struct {
	Name            string     `json:"name"`
	Kind            probe.Kind `json:"kind"`
	Op              probe.Op   `json:"op,omitempty"`
	Size            int        `json:"size_bytes,omitempty"`
	Inline          int        `json:"inline_bytes"` // what the device granted
	DSCP            int        `json:"dscp"`
	ServiceLevel    int        `json:"service_level"`
	RelaxedOrdering bool       `json:"relaxed_ordering"`
	IntervalSeconds float64    `json:"interval_seconds"`
}

// PeerStatus is a node that this one probes.
type PeerStatus struct {
	Name        string `json:"name"`
	Group       string `json:"group"`
	Address     string `json:"address"`
	ControlUp   bool   `json:"control_up"`
	Maintenance bool   `json:"maintenance"`
	// Detail is why control is down, or why no rail pairs with the peer's.
	Detail string `json:"detail,omitempty"`
	// Blocked is set if its daemon reaches this one, and cannot be dialed.
	Blocked bool `json:"blocked,omitempty"`
}

// Refusal is why this node turned away a caller, or one of its requests.
type Refusal string

// The set is fixed, so that it can be a metric label.
const (
	RefusedUnlisted   Refusal = "not_listed"  // the caller is not a configured peer
	RefusedSecret     Refusal = "secret"      // its secret is wrong or missing, or ours is
	RefusedMalformed  Refusal = "malformed"   // it sent something other than the protocol, or too much at once
	RefusedHandshake  Refusal = "handshake"   // it took too long to say hello, or was the oldest of too many
	RefusedVersion    Refusal = "version"     // it shares no protocol version with us
	RefusedCallers    Refusal = "callers"     // its node has too many connections
	RefusedRequests   Refusal = "requests"    // it has too many requests outstanding
	RefusedQueuePairs Refusal = "queue_pairs" // a limit on queue pairs
	RefusedMemory     Refusal = "memory"      // a limit on memory
)

// Refusals returns a count of zero for every Refusal.
func Refusals() map[Refusal]uint64 {
	return map[Refusal]uint64{
		RefusedUnlisted: 0, RefusedSecret: 0, RefusedMalformed: 0, RefusedHandshake: 0, RefusedVersion: 0,
		RefusedCallers: 0, RefusedRequests: 0, RefusedQueuePairs: 0, RefusedMemory: 0,
	}
}
