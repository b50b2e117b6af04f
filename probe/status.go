package probe

import (
	"slices"
	"time"
)

// LinkID names a link that starts at this node: one probe from a local rail to
// a peer's rail, on one path. A rail is a named local port.
type LinkID struct {
	SrcRail  string `json:"src_rail"`
	Dst      string `json:"dst"`
	DstGroup string `json:"dst_group"`
	DstRail  string `json:"dst_rail"`
	Probe    string `json:"probe"`
	Kind     Kind   `json:"kind"`
	Path     int    `json:"path"` // tells apart links that differ only in their flow label
}

// State is what a link's results say of it.
type State string

// The states of a link. Only Up and Down say anything about the fabric.
const (
	Pending State = "pending" // no run has ended yet
	Up      State = "up"      // the last attempt succeeded
	Down    State = "down"    // the last attempt failed
	Skipped State = "skipped" // its runs are only being skipped
)

// LinkStatus is the sum of a link's results. A value that is not known is zero.
type LinkStatus struct {
	LinkID
	State  State     `json:"state"`
	Reason Reason    `json:"reason,omitempty"` // while Down or Skipped
	Detail string    `json:"detail,omitempty"`
	Since  time.Time `json:"since"` // when State last changed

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

// Add counts the result of a run that ended at the given time. It leaves
// Connects, PathMTU and RecentLatency to the caller.
func (s *LinkStatus) Add(at time.Time, result *Result) {
	if result.Attempts == 0 && result.Reason == "" { // it was interrupted before its first attempt
		return
	}
	s.Attempts += uint64(result.Attempts)
	s.Failures += uint64(result.Failures)
	s.Stalls += uint64(result.Stalls)
	if result.Attempts > result.Failures {
		s.LastSuccess = at
	}
	if result.BytesPerSecond > 0 {
		s.LastBytesPerSecond = result.BytesPerSecond
	}
	if count := len(result.Samples); s.Kind == CM && count > 0 {
		var room [16]time.Duration // spares most runs an allocation
		sorted := append(room[:0], result.Samples...)
		slices.Sort(sorted)
		s.LastSetup = ((sorted[(count-1)/2] + sorted[count/2]) / 2).Seconds()
	}

	state := Up
	switch {
	case result.Reason.Failure():
		state = Down
	case result.Reason.Skip():
		s.Skips++
		// A run that only had to wait leaves the last attempt as the best that is known.
		if result.Reason.Postponed() && (s.State == Up || s.State == Down) {
			return
		}
		state = Skipped
	}
	if state != s.State {
		s.State, s.Since = state, at
	}
	s.Reason, s.Detail = result.Reason, result.Detail
}
