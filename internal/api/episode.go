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
	Lossy   State = "lossy"   // some of its samples stall, and no counter rules out that they were resent
	Slow    State = "slow"    // it is slower than its own baseline
	Apart   State = "apart"   // it is at its baseline, but far from its bundle's median; always open
	Unclear State = "unclear" // it is not measured
	Burst   State = "burst"   // it ran more often than its schedule

	Absent State = "absent" // of a peer: control is down

	// Of one of the reporter's rails.
	Busy       State = "busy"       // jobs load the port; of the host, its CPUs are contended or stolen
	Transfer   State = "transfer"   // a probe's transfer held the port long enough to stall others
	Duplicated State = "duplicated" // requests arrived twice, so the answers to them were lost

	// Of the reporter's host.
	Late    State = "late"    // its timers keep firing late
	Paused  State = "paused"  // its daemon did not run
	Starved State = "starved" // its daemon ran out of descriptors or memory
)

const (
	// Kept is how long a daemon remembers an episode.
	Kept = 24 * time.Hour
	// LossWindow is the longest gap between two stalls of one lossy episode.
	LossWindow = 30 * time.Second
	// Lookback is how far back every report reaches.
	Lookback = time.Minute
	// LossLookback is how far back it reaches for stalls, and for what bears on them.
	LossLookback = 30 * time.Minute
)

// Subject is what an episode is about, which is usually a link. With only Peer set it is
// a control connection, with only Rail a local port, and with no field set the reporter's host.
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
	Detail string       `json:"detail,omitempty"` // why control is down, or what the daemon lacks
	Began  time.Time    `json:"began"`
	// Ended is zero while it is open. A lossy episode always ends at its latest stall.
	Ended time.Time `json:"ended,omitzero"`
	// Count is of failed runs, slow readings, stalls, duplicates, or a burst's extra attempts.
	Count int `json:"count,omitempty"`
	// Level is the recent figure, and Usual is the subject's baseline before the
	// episode. Both are in seconds, or in bytes a second.
	Level float32 `json:"level,omitempty"`
	Usual float32 `json:"usual,omitempty"`
	// Stalls are the last few of a lossy episode, oldest first.
	Stalls []Stall `json:"stalls,omitempty"`
}

// Stall is one sample that took far too long.
type Stall struct {
	Before  float32 `json:"before"`  // seconds before the episode's end
	Seconds float32 `json:"seconds"` // its round trip
	// Resent is set if a counter showed a retransmission that only a probe can have caused.
	Resent bool `json:"resent,omitempty"`
}

// Open reports whether the episode has yet to end.
func (e *Episode) Open() bool { return e.Ended.IsZero() }

// IsAbnormal is false for an episode that says only how the probes ran.
func (e *Episode) IsAbnormal() bool {
	return e.State != Burst && e.State != Transfer && (e.State != Unclear || e.Reason != "")
}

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
	// The attempts from before a stall that is dropped must not count as clean.
	if i := slices.IndexFunc(r.Episodes[limit:], func(e Episode) bool { return e.State == Lossy }); i >= 0 {
		since := max(0, r.Time.Sub(r.Episodes[limit+i].Ended).Seconds())
		for b := range r.Bundles {
			r.Bundles[b].Watched = min(r.Bundles[b].Watched, float32(since))
		}
	}
	r.Episodes = slices.Clone(r.Episodes[:limit])
}

const minorRank = 2

func (e *Episode) rank() int {
	switch {
	case slices.Contains([]State{Down, Absent, Late, Paused, Starved, Busy}, e.State):
		return 0
	case e.State == Lossy && e.Count < 3, e.State == Unclear && !e.Open(), e.State == Duplicated, e.State == Burst:
		return minorRank
	default:
		return 1
	}
}
