package health

import (
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// flap is the longest pause after which an episode goes on, and is not a new one.
	flap        = 3 * time.Second
	ticksJudged = 12
	// firstCalls is how long after its start a daemon has called each of its peers.
	firstCalls = 2 * time.Second
)

// Node is one node's evidence. Its owner serialises calls.
type Node struct {
	journal
	started, expired time.Time
	links            map[api.Subject]*link
	ports            map[string]*port
	spreads          map[api.Subject]*spread    // by rail and probe
	baselines        map[Measure]Baseline       // of links that are gone, or of an earlier daemon
	called           map[string]bool            // the peers whose first call ended within firstCalls
	ticks            [ticksJudged]time.Duration // how late the last few were, newest first
}

// NewNode starts the evidence of a daemon that started then.
func NewNode(started time.Time) *Node {
	return &Node{
		journal: journal{episodes: map[api.Subject][]*api.Episode{}},
		started: started, expired: started, links: map[api.Subject]*link{}, ports: map[string]*port{},
		spreads: map[api.Subject]*spread{}, called: map[string]bool{}, baselines: map[Measure]Baseline{},
	}
}

// Add takes an observation. It ignores a run of a link that it was not told of.
func (n *Node) Add(o Observation) {
	switch {
	case o.Gone:
		n.forget(o.Subject, o.Time)
	case o.Link.Kind != "":
		n.describeLink(o.Subject, o.Link, o.Time)
	case o.Probe != "":
		if l := n.links[o.Subject]; l != nil && o.Overdue > 0 {
			l.overdueFrom = o.Time.Add(-o.Overdue)
		} else if l != nil {
			n.addRun(l, o.Run, o.Time)
		}
	case o.Starved != "":
		n.record(o.Subject, api.Starved, o.Time, o.Time, api.Lookback).Detail = o.Starved
	case o.Peer != "":
		n.addControl(o.Subject, o.Control, o.Time)
	case o.Transfer >= LongTransfer:
		n.record(o.Subject, api.Transfer, o.Time.Add(-o.Transfer), o.Time, 0)
	case o.Port.Over > 0:
		n.addPort(n.port(o.Rail), o.Port, o.Time)
	case o.Signs != nil:
		n.addSigns(n.port(o.Rail), o.Signs, o.Time)
	case o.Tick.Period > 0:
		n.addTick(o.Tick, o.Time)
	}
}

// forget ends the episodes of a subject that is gone, and keeps a link's baseline for its successor.
func (n *Node) forget(subject api.Subject, now time.Time) {
	for _, e := range n.episodes[subject] {
		e.Unfinished = e.Unfinished || e.Open()
		end(e, now)
	}
	if l := n.links[subject]; l != nil {
		n.keepBaseline(l)
	}
	delete(n.links, subject)
	if subject.Peer == "" {
		delete(n.ports, subject.Rail)
	}
}

// mark puts a subject in a state for a reason, and returns the episode. It ends the
// one before, which may be nil, unless that is the same.
func (n *Node) mark(
	before *api.Episode, subject api.Subject, state api.State, reason probe.Reason, now time.Time,
) *api.Episode {
	e := before
	if e == nil || !e.Open() || e.State != state || kindOf(e.Reason) != kindOf(reason) {
		end(before, now)
		e = n.latest(subject, state)
		if e == nil || kindOf(e.Reason) != kindOf(reason) || now.Sub(e.Ended) > flap {
			e = n.add(subject, state, now)
		}
	}
	e.Reason, e.Ended, e.Unfinished = reason, time.Time{}, false
	e.Count++
	return e
}

// kindOf is the same for the reasons that one fault of a path gives by turns.
func kindOf(reason probe.Reason) probe.Reason {
	switch reason {
	case probe.Timeout, probe.Unreachable, probe.Disconnected, probe.LocalError, probe.RemoteError:
		return probe.RetryExceeded
	default:
		return reason
	}
}

func (n *Node) addControl(peer api.Subject, control Control, now time.Time) {
	// A peer that does not answer the first call has been absent since this daemon started.
	if now.Sub(n.started) < firstCalls && !n.called[peer.Peer] {
		n.called[peer.Peer] = true
		now = n.started
	}
	var current *api.Episode
	if i := slices.IndexFunc(n.episodes[peer], (*api.Episode).Open); i >= 0 {
		current = n.episodes[peer][i]
	}
	if control.Up {
		end(current, now)
		return
	}
	n.mark(current, peer, api.Absent, control.Reason, now).Detail = control.Detail
	n.noteShortage(control.Detail, now)
}

// shortages are the errors that show this process, and not the network, to be at fault.
var shortages = []syscall.Errno{syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM}

func (n *Node) noteShortage(detail string, now time.Time) {
	if IsOwnShortage(detail) {
		n.record(api.Subject{}, api.Starved, now, now, api.Lookback).Detail = detail
	}
}

// IsOwnShortage reports whether an error's text says that this process, and not a peer, ran out of descriptors or memory.
func IsOwnShortage(detail string) bool {
	names := func(errno syscall.Errno) bool { return strings.Contains(strings.ToLower(detail), errno.Error()) }
	return detail != "" && slices.ContainsFunc(shortages, names) && !strings.Contains(detail, "the peer says")
}

// addTick follows the host. It is late from when half of the last few timers were, until hardly any is.
func (n *Node) addTick(tick Tick, now time.Time) {
	host := api.Subject{}
	copy(n.ticks[1:], n.ticks[:])
	n.ticks[0] = tick.Late
	sorted := n.ticks
	slices.Sort(sorted[:])
	switch median := sorted[ticksJudged/2]; {
	case median >= lateTimer:
		e := n.open(host, api.Late, now, flap)
		e.Level = max(e.Level, float32(median.Seconds()))
	case sorted[ticksJudged-2] < lateTimer:
		end(n.latest(host, api.Late), now)
	}
	if tick.Late >= longPause {
		e := n.record(host, api.Paused, now.Add(-tick.Late), now, flap)
		e.Level = max(e.Level, float32(tick.Late.Seconds()))
	}
	if share := max(tick.Waiting, tick.Stolen); share >= contended {
		e := n.record(host, api.Busy, now.Add(-PressureInterval), now, flap)
		e.Level = max(e.Level, share)
	}
	for _, p := range n.ports {
		n.settleOverdue(p, now)
	}
	if now.Sub(n.expired) > kept/4 {
		n.expired = now
		n.expire(now)
	}
}

// PressureInterval is how often a tick is to have the host's waiting and stolen time.
const PressureInterval = 5 * time.Second
