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
	Apart   State = "apart"   // it is at its baseline, but far from its bundle's median
	Unclear State = "unclear" // it is not measured
	Burst   State = "burst"   // it ran more often than its schedule

	Absent State = "absent" // of a peer: control is down

	// Of one of the reporter's rails.
	Busy       State = "busy"       // jobs load the port; of the host, its CPUs are contended or stolen
	Transfer   State = "transfer"   // a probe's transfer held the port long enough to stall others
	Duplicated State = "duplicated" // requests arrived twice, so the answers to them were lost
	Counted    State = "counted"    // its NIC's counters rose as no healthy port's do

	// Of the reporter's host.
	Late    State = "late"    // its timers keep firing late
	Paused  State = "paused"  // its daemon did not run
	Starved State = "starved" // its daemon ran out of descriptors or memory
)

const (
	// LossWindow is the longest gap between two stalls of one lossy episode.
	LossWindow = 30 * time.Second
	// LeastGap is how long probes must pause to leave a time unknown. The history notes a new config a moment late.
	LeastGap = 4 * time.Second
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
	// Unfinished is set if it was open when its record stopped, as when the daemon did. It may have lasted longer.
	Unfinished bool `json:"unfinished,omitempty"`
	// Overdue is set if a link is down only in that its run has no answer so far.
	Overdue bool `json:"overdue,omitempty"`
	// Count is of failed runs, slow readings, stalls, duplicates, or a burst's extra attempts.
	Count int `json:"count,omitempty"`
	// Level is the recent figure, and Usual is the subject's baseline before the
	// episode. Both are in seconds, or in bytes a second.
	Level float32 `json:"level,omitempty"`
	Usual float32 `json:"usual,omitempty"`
	// Stalls are the last few of a lossy episode, oldest first.
	Stalls []Stall `json:"stalls,omitempty"`
	// Risen is by how much each counter of a counted episode rose. It is never changed in place.
	Risen map[string]uint64 `json:"risen,omitempty"`
	// Host is what the hosts' own networks showed while a latency link was down.
	Host *HostFault `json:"host,omitempty"`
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

// IsFault reports whether the episode may be an outage. The rest say how the probes ran, or are chance.
func (e *Episode) IsFault() bool {
	return slices.Contains([]State{Down, Absent, Slow, Late, Paused, Starved}, e.State) ||
		e.State == Lossy && e.Count > 1
}

// IsMinor reports whether the episode matters only for the lightest loss.
func (e *Episode) IsMinor() bool {
	return e.State == Lossy && e.Count < 3 || e.State == Duplicated || e.State == Burst
}

// Lookback is for how long after its end the episode bears on a verdict.
func (e *Episode) Lookback() time.Duration {
	switch e.State {
	case Unclear, Apart:
		return 0
	case Down: // a part that fails three times, a minute apart, is down again and again
		return 3 * Lookback
	case Absent:
		return Lookback
	default: // a slow link excuses stalls and slow transfers, for as long as those count
		return LossLookback
	}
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
	episodes := make([]*Episode, len(r.Episodes))
	for i := range episodes {
		episodes[i] = &r.Episodes[i]
	}
	for _, i := range r.Excess(episodes, limit) {
		episodes[i] = nil
	}
	r.Episodes = make([]Episode, 0, limit)
	for _, e := range episodes {
		if e != nil {
			r.Episodes = append(r.Episodes, *e)
		}
	}
}

// Excess returns the indexes of the episodes that Trim would drop, and marks the report as Trim does.
func (r *Report) Excess(episodes []*Episode, limit int) []int {
	if len(episodes) <= limit {
		return nil
	}
	latency := map[string]bool{}
	for _, b := range r.Bundles {
		latency[b.Probe] = b.Kind == probe.Latency
	}
	order, ranks, began := make([]int, len(episodes)), make([]int, len(episodes)), make([]int64, len(episodes))
	for i, e := range episodes {
		order[i], ranks[i], began[i] = i, e.rank(latency[e.Probe]), e.Began.UnixMicro()
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(ranks[a]-ranks[b], cmp.Compare(began[b], began[a])) })
	dropped := order[limit:]
	r.Cut = r.Cut || ranks[dropped[0]] < minorRank
	// The attempts from before a stall that is dropped must not count as clean.
	if i := slices.IndexFunc(dropped, func(i int) bool { return episodes[i].State == Lossy }); i >= 0 {
		r.Thinned = true
		since := max(0, cmp.Or(r.Measured, r.Time).Sub(episodes[dropped[i]].Ended).Seconds())
		for b := range r.Bundles {
			r.Bundles[b].Watched = min(r.Bundles[b].Watched, float32(since))
		}
	}
	return dropped
}

const minorRank = 2

func (e *Episode) rank(ofLatency bool) int {
	switch {
	case slices.Contains([]State{Down, Absent, Late, Paused, Starved, Busy}, e.State):
		return 0
	case e.State == Unclear && (e.Open() || ofLatency && e.Ended.Sub(e.Began) > LeastGap):
		return 1
	case e.IsMinor(), e.State == Unclear:
		return minorRank
	default:
		return 1
	}
}
