package health

import (
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
)

const (
	// counterTimeout is how long a stall waits for the port's counters, whose reading can hang.
	counterTimeout = 2 * time.Second
	// resendsPerStall is the most retransmissions that one sample can cause.
	resendsPerStall = 8
	// timerSlack is the share of its timeout after which a timer that counts jiffies may fire.
	timerSlack = 0.9
	// jobGap is the longest idle time within one job's load.
	jobGap     = time.Minute
	maxPending = 256
	// An episode lists its last stalls. In software it lists more, since each is held against transfers and pauses.
	stallsListed, softwareStallsListed = 8, 64
)

// port holds a rail's stalls until its counters say whether anything was resent.
type port struct {
	name    string
	busy    bool
	pending []stalledRun
	// readings are the last few, newest first. Resent is what no stall has accounted for yet.
	readings [4]reading

	signs   map[string]uint64
	signsAt time.Time
}

type reading struct {
	Port
	at time.Time
}

type stalledRun struct {
	Run
	link *link
	at   time.Time
}

func (n *Node) port(rail string) *port {
	if n.ports[rail] == nil {
		n.ports[rail] = &port{name: rail}
	}
	return n.ports[rail]
}

// AwaitsCounters reports whether a rail has stalls that only its counters can explain.
func (n *Node) AwaitsCounters(rail string) bool { return len(n.port(rail).pending) > 0 }

func (n *Node) addStalls(l *link, run Run, now time.Time) {
	switch p := n.port(l.subject.Rail); {
	case run.Counted:
		n.recordStalls(stalledRun{run, l, now}, min(run.Stalls, run.Resent), true)
	case len(p.pending) < maxPending:
		p.pending = append(p.pending, stalledRun{run, l, now})
	}
}

func (n *Node) addPort(p *port, read Port, now time.Time) {
	rail, from := api.Subject{Rail: p.name}, now.Add(-read.Over)
	p.busy = read.Busy
	if read.Busy {
		n.open(rail, api.Busy, from, jobGap)
	} else {
		end(n.latest(rail, api.Busy), now)
	}
	transfer := n.latest(rail, api.Transfer)
	if read.Duplicates > 0 && !read.Busy && (transfer == nil || transfer.Ended.Before(from)) {
		n.record(rail, api.Duplicated, from, now, api.LossWindow).Count += read.Duplicates
	}
	copy(p.readings[1:], p.readings[:])
	p.readings[0] = reading{read, now}

	stalls := 0
	for _, s := range p.pending {
		stalls += s.Stalls
	}
	onlyOurs := !read.Busy && read.Resent <= resendsPerStall*stalls
	p.pending = slices.DeleteFunc(p.pending, func(s stalledRun) bool {
		switch {
		case s.at.After(now):
			return false
		case read.Counted && s.isTooShortForAResend():
		case read.Counted:
			n.recordStalls(s, p.takeResent(s), onlyOurs)
		default:
			n.recordStalls(s, s.Stalls, false)
		}
		return true
	})
}

// isTooShortForAResend is for a device in software, which resends a single packet only after its timeout.
func (s stalledRun) isTooShortForAResend() bool {
	return s.link.Software && !s.link.Op.TwoSided() && s.Longest.Seconds() < timerSlack*float64(s.link.Resend)
}

// takeResent returns how many of a run's stalls the counter can account for. A still counter rules them out.
func (p *port) takeResent(s stalledRun) (taken int) {
	for i := range p.readings {
		if r := &p.readings[i]; r.at.After(s.at.Add(-s.Took)) {
			share := min(r.Resent, s.Stalls-taken)
			r.Resent -= share
			taken += share
		}
	}
	return taken
}

func (n *Node) settleOverdue(p *port, now time.Time) {
	for len(p.pending) > 0 && now.Sub(p.pending[0].at) > counterTimeout {
		n.recordStalls(p.pending[0], p.pending[0].Stalls, false)
		p.pending = p.pending[1:]
	}
}

// recordStalls adds count of a run's stalls to its link's lossy episode.
func (n *Node) recordStalls(s stalledRun, count int, resent bool) {
	if count <= 0 {
		return
	}
	var previous time.Time
	if e := n.latest(s.link.subject, api.Lossy); e != nil {
		previous = e.Ended
	}
	e := n.record(s.link.subject, api.Lossy, s.at, s.at, api.LossWindow)
	for i := range e.Stalls {
		e.Stalls[i].Before += float32(s.at.Sub(previous).Seconds())
	}
	for range count {
		e.Stalls = append(e.Stalls, api.Stall{Seconds: float32(s.Longest.Seconds()), Resent: resent})
	}
	listed := stallsListed
	if s.link.Software {
		listed = softwareStallsListed
	}
	e.Stalls = slices.Delete(e.Stalls, 0, max(0, len(e.Stalls)-listed))
	e.Count += count
	s.link.stalledAt = s.at
}
