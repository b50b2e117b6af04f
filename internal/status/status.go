// Package status is the mesh as others see it: a snapshot of its state, which
// is also the JSON of /api/v1/status, and a stream of its results.
package status

import (
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/probe"
)

// Snapshot is one node's view at one moment. It shares no memory with the mesh.
type Snapshot struct {
	Node  string    `json:"node"`
	Group string    `json:"group"`
	Time  time.Time `json:"time"`
	// Maintenance is set while one of the config's maintenance files lists this node.
	Maintenance bool `json:"maintenance"`
	// ReloadError is why the last reload failed, if it did. It is a problem too.
	ReloadError string             `json:"reload_error,omitempty"`
	Refusals    map[Refusal]uint64 `json:"refusals"`

	// Problems stand in the way of probing and belong to no rail or peer, such
	// as a host without RDMA. Each names its remedy.
	Problems []string `json:"problems"`
	Rails    []Rail   `json:"rails"`
	Peers    []Peer   `json:"peers"`
	Links    []Link   `json:"links"`
}

// Rail is one local port. While it is down, its description is the last known.
type Rail struct {
	Name           string  `json:"name"`
	Up             bool    `json:"up"`
	Detail         string  `json:"detail,omitempty"` // why it is down
	Transport      string  `json:"transport"`
	Provider       string  `json:"provider,omitempty"`
	Device         string  `json:"device,omitempty"`
	Port           int     `json:"port,omitempty"`
	Interface      string  `json:"interface,omitempty"`
	Address        string  `json:"address,omitempty"`
	GID            string  `json:"gid,omitempty"`
	GIDIndex       *int    `json:"gid_index,omitempty"`
	LinkLayer      string  `json:"link_layer,omitempty"`
	MTU            int     `json:"mtu_bytes,omitempty"`
	Connect        string  `json:"connect,omitempty"`
	BytesPerSecond float64 `json:"speed_bytes_per_second"`
	QueuePairs     int     `json:"queue_pairs"` // held now, as initiator and as responder
	Probes         []Probe `json:"probes"`
	// PSM2 has the matched-queue statistics of a psm2 rail that is up, by the library's names.
	PSM2 map[string]uint64 `json:"psm2,omitempty"`
}

// Probe is a probe's settings in effect on one rail.
type Probe struct {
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

// Peer is a node that this one probes.
type Peer struct {
	Name        string `json:"name"`
	Group       string `json:"group"`
	Address     string `json:"address"`
	ControlUp   bool   `json:"control_up"`
	Maintenance bool   `json:"maintenance"`
	// Detail is why control is down, or why no rail pairs with the peer's.
	Detail string `json:"detail,omitempty"`
}

// LinkID names a link that starts at this node.
type LinkID struct {
	SrcRail  string     `json:"src_rail"`
	Dst      string     `json:"dst"`
	DstGroup string     `json:"dst_group"`
	DstRail  string     `json:"dst_rail"`
	Probe    string     `json:"probe"`
	Kind     probe.Kind `json:"kind"`
	Path     int        `json:"path"`
}

// State is what is known of a link.
type State string

// The states of a link. Only Up and Down say anything about the fabric.
const (
	Pending State = "pending" // no run has ended yet
	Up      State = "up"      // the last attempt succeeded
	Down    State = "down"    // the last attempt failed
	Skipped State = "skipped" // its runs are only being skipped
)

// Link is the state of one link. A figure that is not known is zero.
type Link struct {
	LinkID
	State  State        `json:"state"`
	Reason probe.Reason `json:"reason,omitempty"` // while Down or Skipped
	Detail string       `json:"detail,omitempty"`
	Since  time.Time    `json:"since"` // when State last changed

	Attempts uint64 `json:"attempts"`
	Failures uint64 `json:"failures"`
	Stalls   uint64 `json:"stalls"`
	Skips    uint64 `json:"skips"`
	Connects uint64 `json:"connects"`

	LastSuccess        time.Time `json:"last_success,omitzero"`
	RecentLatency      float64   `json:"recent_latency_seconds,omitempty"` // median of the last 30 s
	LastBytesPerSecond float64   `json:"last_bandwidth_bytes_per_second,omitempty"`
	LastSetup          float64   `json:"last_cm_setup_seconds,omitempty"`
	PathMTU            int       `json:"path_mtu_bytes,omitempty"` // as agreed with the peer
}

// Recorder is told of every result. The mesh makes one call at a time, on it
// and on its LinkRecorders, and holds its own lock meanwhile: a call must be
// quick, and must not take a Snapshot.
type Recorder interface {
	// Link starts the record of a new link.
	Link(LinkID) LinkRecorder
	// HostDelay records how late the timer that drives a rail fired.
	HostDelay(rail string, late time.Duration)
	// SetupFailed records that connecting, for any link of a rail, failed in a step.
	SetupFailed(rail, step string)
	// RailGone ends the record of a rail whose links have been closed.
	RailGone(rail string)
	// Regroup moves the node to another group, once all its rails are gone.
	Regroup(group string)
}

// LinkRecorder is the record of one link.
type LinkRecorder interface {
	// Connected records that the link's persistent queue pairs came up.
	Connected(queuePairs int)
	// Record takes the result of one run, which is valid only during the call.
	Record(at time.Time, result *probe.Result)
	// Close ends the record of a link that no longer exists.
	Close()
}
