// Package api has the types of the JSON routes and of saved snapshots. They also
// travel between daemons, so a field may be added but never renamed or given another
// meaning. The package also fetches them from a daemon, and exports a status as metrics.
package api

import (
	"time"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Format is the version of the snapshots that this release writes.
const Format = 1

// Snapshot holds the reports that nodes gave at one time. All its times
// are by the clock of the node that gathered it.
type Snapshot struct {
	Format int       `json:"format"`
	Time   time.Time `json:"time"`
	From   string    `json:"from"`
	// Window is the past that it holds, besides the present.
	Window Window `json:"window,omitzero"`
	// Focus names the nodes that it was gathered for; none stands for all.
	Focus []string `json:"focus,omitempty"`
	// Unplaced are the names that were asked about, and belong to no known node.
	Unplaced []string `json:"unplaced,omitempty"`
	Nodes    []Node   `json:"nodes"`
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
	// Accepted is set if its host took the connection, and its daemon then said nothing.
	Accepted bool `json:"accepted,omitempty"`
}

// Report describes one node's links. Bundles sum up all of them, and episodes
// describe the abnormal ones. A link without an open episode is healthy.
type Report struct {
	Time     time.Time `json:"time"`
	Started  time.Time `json:"started"` // when the daemon started; it knows of nothing earlier
	Problems []string  `json:"problems,omitempty"`
	Rails    []Rail    `json:"rails"`
	// Excused are the rails that the config gives only to other nodes.
	Excused  []string  `json:"excused,omitempty"`
	Peers    []Peer    `json:"peers"`
	Bundles  []Bundle  `json:"bundles"`
	Episodes []Episode `json:"episodes,omitempty"`
	// Cut is set if episodes were left out for size. Then no link is known to be healthy.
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
	// Speed is what the port states, in bytes a second.
	Speed float64 `json:"speed,omitempty"`
	MTU   int     `json:"mtu,omitempty"`
}

// Peer is a node that the reporter probes.
type Peer struct {
	Name string `json:"name"`
	// Latency is the round trip of the smallest probe on the slowest rail, in seconds.
	Latency float32 `json:"latency,omitempty"`
	// Addresses are the last known ones of its rails. They are given only while it cannot be reached.
	Addresses []string `json:"addresses,omitempty"`
}

// Bundle sums up the links of one probe on one local rail.
type Bundle struct {
	Rail  string     `json:"rail"`
	Probe string     `json:"probe"`
	Kind  probe.Kind `json:"kind"`
	Size  int        `json:"size,omitempty"`
	Paths int        `json:"paths"`
	Method
	// PerSecond is how many attempts each link makes in a second while it is measured,
	// without those that were withheld.
	PerSecond float32 `json:"per_second"`
	// Watched is for how many seconds of the last quarter of an hour its links were measured, on average.
	Watched float32 `json:"watched,omitempty"`
	// Spread is the usual share by which a link's readings differ from its level. Zero is unknown.
	Spread float32 `json:"spread,omitempty"`
	// To names the far rail for each of the report's peers, or "" where there is
	// no link. It is left out if every peer has a link to the rail of this name.
	To []string `json:"to,omitempty"`
	// The median level of its links to the reporter's own group, and to others:
	// seconds, or bytes a second. Zero is unknown.
	Inside float32 `json:"inside,omitempty"`
	Across float32 `json:"across,omitempty"`
	// The same medians over each link's best recent run. Zero means that they are no better.
	InsideBest float32 `json:"inside_best,omitempty"`
	AcrossBest float32 `json:"across_best,omitempty"`
}

// Method is how a probe measures. Snapshots of the first release lack it.
type Method struct {
	Op   probe.Op `json:"op,omitempty"`
	DSCP int      `json:"dscp,omitempty"`
	// Software is set if the hosts' CPUs move or answer its packets.
	Software bool `json:"software,omitempty"`
	// Stall is the round trip from which a sample is a stall, if the config sets it.
	// Resend is how long a sender waits before it resends. Both are in seconds.
	Stall  float32 `json:"stall,omitempty"`
	Resend float32 `json:"resend,omitempty"`
}

// FarRail returns the rail that the bundle probes on the report's peer of that index, or "" for none.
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

// Align corrects a report from a node whose clock is off. If the report's time is
// not between the local times asked and received, it shifts every time in the report.
func (r *Report) Align(asked, received time.Time) {
	if !r.Time.Before(asked) && !r.Time.After(received) {
		return
	}
	offset := received.Sub(r.Time)
	r.Time = received
	r.Started = r.Started.Add(offset)
	for i := range r.Episodes {
		e := &r.Episodes[i]
		e.Began = e.Began.Add(offset)
		if !e.Open() {
			e.Ended = e.Ended.Add(offset)
		}
	}
}
