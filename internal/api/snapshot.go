// Package api has the types of the JSON routes and of saved snapshots. They also
// go over control, so a field may be added but never renamed or given another meaning.
package api

import (
	"time"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Format is the version of the snapshots that this release writes.
const Format = 1

// Snapshot is what the nodes that were asked said at one moment. All its times
// are by the clock of the node that gathered it.
type Snapshot struct {
	Format int       `json:"format"`
	Time   time.Time `json:"time"`
	From   string    `json:"from"`
	// Window is the past that it holds, besides the present.
	Window Window `json:"window,omitzero"`
	// Focus names the nodes that it was gathered for; none stands for all.
	Focus []string `json:"focus,omitempty"`
	Nodes []Node   `json:"nodes"`
}

// Window is a stretch of the past. The zero Window is the present.
type Window struct {
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

// IsZero reports whether the window is the present.
func (w Window) IsZero() bool { return w.Since.IsZero() && w.Until.IsZero() }

// Node is one node of the peer list. One with neither a Report nor a Silence was not asked.
type Node struct {
	Name        string   `json:"name"`
	Group       string   `json:"group,omitempty"`
	Maintenance bool     `json:"maintenance,omitempty"`
	Report      *Report  `json:"report,omitempty"`
	Silence     *Silence `json:"silence,omitempty"`
}

// Silence is why a node that was asked gave no report.
type Silence struct {
	// Reason is peer_down if its host answered that no daemon listens, and
	// no_control if nothing answered. Any other is its daemon's refusal.
	Reason probe.Reason `json:"reason"`
	Detail string       `json:"detail,omitempty"`
}

// Report is one node's links: bundles for all, and episodes for the abnormal.
// A link that has no open episode is sound.
type Report struct {
	Time     time.Time `json:"time"`
	Started  time.Time `json:"started"` // it knows of nothing earlier
	Problems []string  `json:"problems,omitempty"`
	Rails    []Rail    `json:"rails"`
	// Excused are the rails that the config gives to other nodes alone.
	Excused  []string  `json:"excused,omitempty"`
	Peers    []Peer    `json:"peers"`
	Bundles  []Bundle  `json:"bundles"`
	Episodes []Episode `json:"episodes,omitempty"`
	// Cut is set if episodes were left out for size. No link can then be taken as sound.
	Cut bool `json:"cut,omitempty"`
}

// Rail is one of a node's ports.
type Rail struct {
	Name      string   `json:"name"`
	Up        bool     `json:"up"`
	Detail    string   `json:"detail,omitempty"` // why it is down
	Device    string   `json:"device,omitempty"`
	Addresses []string `json:"addresses,omitempty"` // and its GID
	// Rate is in bytes a second, and is given only if the config sets it.
	Rate float64 `json:"rate,omitempty"`
}

// Peer is a node that the reporter probes.
type Peer struct {
	Name string `json:"name"`
	// Latency is the round trip of the smallest probe on the slowest rail, in seconds.
	Latency float32 `json:"latency,omitempty"`
	// Addresses are those that its rails last had, if it cannot be reached now to say so itself.
	Addresses []string `json:"addresses,omitempty"`
}

// Bundle is the links of one probe on one local rail.
type Bundle struct {
	Rail  string     `json:"rail"`
	Probe string     `json:"probe"`
	Kind  probe.Kind `json:"kind"`
	Size  int        `json:"size,omitempty"`
	Paths int        `json:"paths"`
	// PerSecond is the attempts of each link.
	PerSecond float32 `json:"per_second"`
	// To names the far rail for each of the report's peers, or "" where there is
	// no link. It is left out if every peer has a link to the rail of this name.
	To []string `json:"to,omitempty"`
	// The median level of its links to the reporter's own group, and to others:
	// seconds, or bytes a second. Zero is unknown.
	Inside float32 `json:"inside,omitempty"`
	Across float32 `json:"across,omitempty"`
	// The same for each link's best run of late. Zero is no better than those.
	InsideBest float32 `json:"inside_best,omitempty"`
	AcrossBest float32 `json:"across_best,omitempty"`
}

// FarRail is where the bundle leads at the report's peer of that index, or "".
func (b *Bundle) FarRail(peer int) string {
	switch {
	case b.To == nil:
		return b.Rail
	case peer < len(b.To):
		return b.To[peer]
	default:
		return ""
	}
}

// Align moves a report's times onto the clock by which it was asked for and
// received, if its own clock cannot be right by that one.
func (r *Report) Align(asked, received time.Time) {
	if !r.Time.Before(asked) && !r.Time.After(received) {
		return
	}
	offset := received.Sub(r.Time)
	r.Time, r.Started = received, r.Started.Add(offset)
	for i := range r.Episodes {
		e := &r.Episodes[i]
		if e.Began = e.Began.Add(offset); !e.Open() {
			e.Ended = e.Ended.Add(offset)
		}
	}
}
