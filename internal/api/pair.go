package api

import (
	"time"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Pair is every link from one node to another, in detail.
type Pair struct {
	Src  string    `json:"src"`
	Dst  string    `json:"dst"`
	Time time.Time `json:"time"`
	// Window is the past that was asked about. The links are then those of that time. Their counts
	// are of the window, they have no samples, and their state is up unless they have an episode in it.
	Window Window `json:"window,omitzero"`
	// Watched are the parts of the window of which the node has a record.
	Watched []Window   `json:"watched,omitempty"`
	Links   []PairLink `json:"links"`
}

// PairLink is one link. Its figures are seconds, or bytes a second for bandwidth.
type PairLink struct {
	probe.LinkStatus
	Usual float32 `json:"usual,omitempty"` // its baseline
	// Tolerance is the factor by which a reading may be worse than that, and still be healthy.
	Tolerance float32 `json:"tolerance,omitempty"`
	// Samples are a latency link's round trips of the last 30 s, or a share of them.
	Samples []float32 `json:"samples,omitempty"`
	// History has the worst level of every ten seconds, or of each run if runs are
	// rarer, oldest first. A failure has the level 0. For a window it has a level
	// for each minute, or for each hour if the window is long.
	History []Point `json:"history,omitempty"`
	// Episodes are the link's latest episodes, oldest first.
	Episodes []Episode `json:"episodes,omitempty"`
}

// Point is a level at a time.
type Point struct {
	Ago   float32 `json:"ago"` // seconds before the pair's Time
	Level float32 `json:"level"`
}
