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
	// Placed says what the names stand for that were asked about, and are not those of the peer list.
	Placed []Placement `json:"placed,omitempty"`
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
	Port        uint16   `json:"port,omitempty"` // of control
	Report      *Report  `json:"report,omitempty"`
	Silence     *Silence `json:"silence,omitempty"`
	// Aliases are its control host and what that resolves to. They are given only if it was asked.
	Aliases []string `json:"aliases,omitempty"`
}

// Silence is why a node that was asked gave no report.
type Silence struct {
	// Reason is peer_down if its host answered that no daemon listens, and
	// no_control if nothing answered. Any other is its daemon's refusal.
	Reason probe.Reason `json:"reason"`
	Detail string       `json:"detail,omitempty"`
	// Accepted is set if its host took the connection, and its daemon then said nothing.
	Accepted bool `json:"accepted,omitempty"`
	// Blocked is set if its daemon answers on a connection that it made itself.
	Blocked bool `json:"blocked,omitempty"`
}
