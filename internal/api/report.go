package api

import (
	"iter"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Report describes one node's links. Bundles sum up all of them, and episodes
// describe the abnormal ones. A link without an open episode is healthy.
// For a window it has the rails, peers and bundles of that time, under their names of that time.
type Report struct {
	Time     time.Time `json:"time"`
	Started  time.Time `json:"started"` // when the daemon started
	Problems []string  `json:"problems,omitempty"`
	Rails    []Rail    `json:"rails"`
	// Aliases are its host name, and its addresses that no rail has, at Time.
	Aliases []string `json:"aliases,omitempty"`
	// Excused are the rails that the config gives only to other nodes, or excludes here.
	Excused  []string  `json:"excused,omitempty"`
	Peers    []Peer    `json:"peers"`
	Bundles  []Bundle  `json:"bundles"`
	Episodes []Episode `json:"episodes,omitempty"`
	// Callers are the nodes whose daemons have a steady control connection to this one now.
	Callers []string `json:"callers,omitempty"`
	// Cut is set if episodes were left out for size. Then no link is known to be healthy.
	Cut bool `json:"cut,omitempty"`
	// Thinned is set if single stalls were left out for size.
	Thinned bool `json:"thinned,omitempty"`

	// Watched are the times of which the node has a record, in order, in and around the window
	// that was asked about. The last has no end. Without them, the record begins at Started.
	Watched []Window `json:"watched,omitempty"`
	// Unread is why the node could not read its history.
	Unread string `json:"unread,omitempty"`
	// Measured is when the bundles' figures were taken, if that was before Time.
	Measured time.Time `json:"measured,omitzero"`
	// NoLevels is set if the history has no figures for the end of the window.
	NoLevels bool `json:"no_levels,omitempty"`
}

// firstReleaseKept is how long a daemon of the first release remembers an episode.
const firstReleaseKept = 24*time.Hour + time.Minute

// Record returns the times of which the node has a record.
func (r *Report) Record() []Window {
	if len(r.Watched) > 0 {
		return r.Watched
	}
	return []Window{{Since: slices.MaxFunc([]time.Time{r.Started, r.Time.Add(-firstReleaseKept)}, time.Time.Compare)}}
}

// Gaps returns the parts of a window of which the node has no record.
func (r *Report) Gaps(window Window) (gaps []Window) {
	from := window.Since
	for _, watched := range r.Record() {
		if window.IsZero() || from.After(window.Until) {
			break
		}
		if watched.Since.After(from) {
			gaps = append(gaps, Window{from, slices.MinFunc([]time.Time{watched.Since, window.Until}, time.Time.Compare)})
		}
		if watched.Until.IsZero() || !watched.Until.Before(window.Until) {
			break
		}
		if watched.Until.After(from) {
			from = watched.Until
		}
	}
	return gaps
}

// Links yields every link with its bundle: by bundle, then by peer, then by path.
func (r *Report) Links() iter.Seq2[Subject, *Bundle] {
	return func(yield func(Subject, *Bundle) bool) {
		for i := range r.Bundles {
			b := &r.Bundles[i]
			for at, peer := range r.Peers {
				link := Subject{Peer: peer.Name, Rail: b.Rail, PeerRail: b.FarRail(at), Probe: b.Probe}
				for ; link.PeerRail != "" && link.Path < b.Paths; link.Path++ {
					if !yield(link, b) {
						return
					}
				}
			}
		}
	}
}

// Rail is one of a node's ports.
type Rail struct {
	Name string `json:"name"`
	// ID stands for the device, port and address, and stays when the rail is renamed.
	ID string `json:"id,omitempty"`
	// Removed is set if the rail left the config within the window.
	Removed   bool     `json:"removed,omitempty"`
	Up        bool     `json:"up"`
	Detail    string   `json:"detail,omitempty"` // why it is down
	Device    string   `json:"device,omitempty"`
	Addresses []string `json:"addresses,omitempty"` // and its GID
	// Probed are those of Addresses that its links use. Without it, they use the first.
	Probed    []string `json:"probed,omitzero"`
	OtherGIDs []string `json:"other_gids,omitempty"` // of its port
	LID       int      `json:"lid,omitempty"`
	// Rate is in bytes a second, and is given only if the config sets it.
	Rate float64 `json:"rate,omitempty"`
	// Speed is what the port states, in bytes a second.
	Speed float64 `json:"speed,omitempty"`
	MTU   int     `json:"mtu,omitempty"`
	// LeastMTU is set if the MTU was smaller earlier in the window.
	LeastMTU  int    `json:"least_mtu,omitempty"`
	Interface string `json:"interface,omitempty"`
	// Discovered is set if the config names no rails, so that this one pairs by its network.
	Discovered bool `json:"discovered,omitempty"`
	// NoPartner is set if no peer has a port that pairs with it.
	NoPartner bool `json:"no_partner,omitempty"`
	// NeverWorked is set if no probe from it has passed, as far back as the node's baselines go.
	NeverWorked bool   `json:"never_worked,omitempty"`
	NIC         NIC    `json:"nic,omitzero"`
	Traces      Traces `json:"traces,omitzero"`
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
	// Settings stands for all that the probe is set to do, and stays when the probe is renamed.
	Settings string `json:"settings,omitempty"`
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
	// CrossRail is set if its links lead to other rails on purpose.
	CrossRail bool `json:"cross_rail,omitempty"`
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
	shift := func(times ...*time.Time) {
		for _, at := range times {
			if !at.IsZero() {
				*at = at.Add(offset)
			}
		}
	}
	shift(&r.Started, &r.Measured)
	for i := range r.Watched {
		shift(&r.Watched[i].Since, &r.Watched[i].Until)
	}
	for i := range r.Episodes {
		shift(&r.Episodes[i].Began, &r.Episodes[i].Ended)
	}
}
