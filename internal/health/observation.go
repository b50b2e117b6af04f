// Package health turns what a node observes into the evidence of its report: each
// link's baseline, and an hour of abnormal episodes, in bounded space. It blames
// nothing; package triage does. It reads no clock, so a recording of observations
// gives the same evidence again.
package health

import (
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Observation is one thing that a node saw of a subject. One field after the subject is set.
type Observation struct {
	Time time.Time `json:"time"`
	api.Subject

	// Link adds a link, or describes it again.
	Link Link `json:"link,omitzero"`
	// Gone says that a link, a peer or a rail has left the config.
	Gone    bool    `json:"gone,omitempty"`
	Run     Run     `json:"run,omitzero"`
	Control Control `json:"control,omitzero"`
	Port    Port    `json:"port,omitzero"`
	// Overdue is for how long the answer to a latency run has been overdue. The run goes on.
	Overdue time.Duration `json:"overdue,omitempty"`
	// Signs are the counts of the [Signs] that a rail has.
	Signs map[string]uint64 `json:"signs,omitempty"`
	// Starved is the error of a peer that has said that it is out of descriptors or memory.
	Starved string `json:"starved,omitempty"`
	// Transfer is for how long a transfer has held the rail.
	Transfer time.Duration `json:"transfer,omitempty"`
	Tick     Tick          `json:"tick,omitzero"`
}

// Link describes a link.
type Link struct {
	Kind     probe.Kind    `json:"kind"`
	Interval time.Duration `json:"interval"`
	Across   bool          `json:"across,omitempty"` // its peer is in another group
	// Port and Settings are those of [Measure].
	Port     string `json:"port,omitempty"`
	Settings string `json:"settings,omitempty"`
	api.Method
}

// Run is how a run of a link ended. One without attempts was skipped.
type Run struct {
	Attempts int           `json:"attempts,omitempty"`
	Failures int           `json:"failures,omitempty"`
	Withheld int           `json:"withheld,omitempty"`
	Took     time.Duration `json:"took,omitempty"`
	Reason   probe.Reason  `json:"reason,omitempty"`
	Detail   string        `json:"detail,omitempty"`
	// Level is a transfer's bytes a second, or the seconds within which a fifth of the
	// samples came. A slower path moves that as much as the median, and a busy host far less.
	Level float64 `json:"level,omitempty"`
	// Stalls is how many samples stalled, and Longest the worst round trip.
	Stalls  int           `json:"stalls,omitempty"`
	Longest time.Duration `json:"longest,omitempty"`
	// Resent is how many packets the link's own socket has resent since its last stall, if Counted.
	Counted bool `json:"counted,omitempty"`
	Resent  int  `json:"resent,omitempty"`
	// Host is what the hosts' own networks show of a failure.
	Host *api.HostFault `json:"host,omitempty"`
	// Burst marks a latency run ahead of the schedule.
	Burst bool `json:"burst,omitempty"`
	// Outdated says only that the link's last result no longer holds.
	Outdated bool `json:"outdated,omitempty"`
}

// Control is the state of the connection to a peer.
type Control struct {
	Up     bool         `json:"up,omitempty"`
	Reason probe.Reason `json:"reason,omitempty"`
	Detail string       `json:"detail,omitempty"`
}

// Port is what a port's counters show for a stretch that ends at the observation.
type Port struct {
	Over time.Duration `json:"over"`
	Busy bool          `json:"busy,omitempty"` // jobs loaded it
	// Counted is set if the driver counts the two after it. They are of the whole port.
	Counted    bool `json:"counted,omitempty"`
	Resent     int  `json:"resent,omitempty"`
	Duplicates int  `json:"duplicates,omitempty"`
}

// Tick is one timer of the schedule.
type Tick struct {
	Period time.Duration `json:"period"`
	Late   time.Duration `json:"late,omitempty"`
	// Waiting is the share of the last few seconds in which tasks waited for a CPU, and
	// Stolen the share of CPU time that a hypervisor withheld. Only some ticks have them.
	Waiting float32 `json:"waiting,omitempty"`
	Stolen  float32 `json:"stolen,omitempty"`
}
