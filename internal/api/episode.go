package api

import (
	"cmp"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// State says in which way a subject was abnormal.
type State string

// The states of an episode. A reader treats a state that it does not know as Unclear.
const (
	// Of a link.
	Down    State = "down"    // its runs fail
	Lossy   State = "lossy"   // some of its samples stall
	Slow    State = "slow"    // it is slower than its own baseline
	Apart   State = "apart"   // it is at its baseline, but far from its bundle's median; always open
	Unclear State = "unclear" // it is not measured, or a fault on its route makes its figure unreliable

	Absent State = "absent" // of a peer: control is down
	Late   State = "late"   // of the reporter's host: its timers fire late
)

const (
	// Kept is how long a daemon remembers an episode.
	Kept = 24 * time.Hour
	// LossWindow is how long after its last stall a link counts as lossy.
	LossWindow = 30 * time.Second
	// Lookback is how far back every report reaches.
	Lookback = time.Minute
)

// Subject is what an episode is about, which is usually a link. With only Peer set
// it is a control connection, and with no field set it is the reporter's host.
type Subject struct {
	Peer     string `json:"peer,omitempty"`
	Rail     string `json:"rail,omitempty"`
	PeerRail string `json:"peer_rail,omitempty"`
	Probe    string `json:"probe,omitempty"`
	Path     int    `json:"path,omitempty"`
}

// Episode is a stretch of time in which a subject was in one abnormal state.
type Episode struct {
	Subject
	State  State        `json:"state"`
	Reason probe.Reason `json:"reason,omitempty"` // the latest
	Began  time.Time    `json:"began"`
	// Ended is zero while it is open. A lossy episode always ends at its latest stall.
	Ended time.Time `json:"ended,omitzero"`
	// Count is the number of runs in this state, or of stalls in a lossy episode.
	Count int `json:"count,omitempty"`
	// Level is the latest figure, and Usual is the subject's baseline before the
	// episode. Both are in seconds, or in bytes a second.
	Level float32 `json:"level,omitempty"`
	Usual float32 `json:"usual,omitempty"`
}

// Open reports whether the episode has yet to end.
func (e *Episode) Open() bool { return e.Ended.IsZero() }

// Overlaps reports whether any of the episode lies from one time to another.
func (e *Episode) Overlaps(from, to time.Time) bool {
	return !e.Began.After(to) && (e.Open() || !e.Ended.Before(from))
}

// Trim keeps at most limit episodes: the most severe, and among equals the latest.
// It marks the report as cut unless it drops only minor ones, such as a single stall.
func (r *Report) Trim(limit int) {
	if len(r.Episodes) <= limit {
		return
	}
	slices.SortFunc(r.Episodes, func(a, b Episode) int { return cmp.Or(a.rank()-b.rank(), b.Began.Compare(a.Began)) })
	r.Cut = r.Cut || r.Episodes[limit].rank() < minorRank
	r.Episodes = slices.Clone(r.Episodes[:limit])
}

const minorRank = 2

func (e *Episode) rank() int {
	switch {
	case e.State == Down, e.State == Absent, e.State == Late:
		return 0
	case e.State == Lossy && e.Count < 3, e.State == Unclear && !e.Open():
		return minorRank
	default:
		return 1
	}
}
