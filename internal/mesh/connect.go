package mesh

import (
	"context"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/initiator"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// connectsPerRail bounds the links of a rail that are connecting at once.
	connectsPerRail = 32
	// A link that failed may hold its place for seconds. Such links get half of the
	// places, and no peer more than two of those.
	retriesPerRail = connectsPerRail / 2
	retriesPerPeer = 2
	// The longest pauses before connecting again: a latency link that has
	// failed, and any other.
	longestUrgentBackoff = 1500 * time.Millisecond
	longestBackoff       = 10 * time.Second
)

// connectLinks starts as many connects as the rail has room for: new links by
// importance, and then retries by how long they have waited.
func (m *Mesh) connectLinks(r *rail, now time.Time) {
	if r.port == nil || m.stopping {
		return
	}
	var retries []*link
	for _, l := range r.links {
		switch {
		case r.connecting == connectsPerRail:
			return
		case !l.wantsConnection(now):
		case l.cause == nil:
			m.connect(l, now)
		default:
			retries = append(retries, l)
		}
	}
	if len(retries) == 0 {
		return
	}
	retrying, total := map[*peer]int{}, 0
	for _, l := range r.links {
		if !l.connected() && l.cancel != nil && l.cause != nil {
			retrying[l.peer]++
			total++
		}
	}
	slices.SortStableFunc(retries, func(a, b *link) int { return a.connectAt.Compare(b.connectAt) })
	for _, l := range retries {
		if total < retriesPerRail && r.connecting < connectsPerRail && retrying[l.peer] < retriesPerPeer {
			if m.connect(l, now); l.cancel != nil {
				retrying[l.peer]++
				total++
			}
		}
	}
}

func (m *Mesh) connect(l *link, now time.Time) {
	held, refusal := m.lease(l.rail, l.spec, "")
	if refusal != nil {
		l.backOff(refusal, now)
		return
	}
	target := m.target(l)
	l.rail.connecting++
	m.away(l, func(ctx context.Context) func(bool) {
		conn, refusal := target.Connect(ctx)
		return func(wanted bool) {
			l.rail.connecting--
			switch {
			case refusal != nil:
				held.end()
				if wanted {
					l.backOff(refusal, time.Now())
					m.noteFailedStep(l, refusal.Step)
				}
			case wanted:
				m.adopt(l, conn, held)
			default:
				m.dispose(held, func() error { return conn.Close(target.Session) })
			}
			m.connectLinks(l.rail, time.Now())
		}
	})
}

func (m *Mesh) noteFailedStep(l *link, step string) {
	if step != "" && !m.stopping {
		m.Recorder.CountFailedStep(l.rail.Name, step)
		if m.onResult != nil {
			m.onResult(l.id, nil)
		}
	}
}

func (m *Mesh) adopt(l *link, conn *initiator.Link, held lease) {
	l.conn, l.lease, l.cause = conn, held, nil
	l.job = probe.Job{Link: conn.Link, Done: func(result *probe.Result) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if l.conn == conn {
			m.finishRun(l, result, time.Now())
		}
	}}
	l.record.connected(conn.Granted(), l.spec.QueuePairs())
}

func (l *link) backOff(cause *control.Refusal, now time.Time) {
	// A node that has lost power takes control with it. Its links must go on failing.
	if cause.Reason == probe.NoControl && l.cause != nil && l.cause.Reason.Failure() {
		cause = l.cause
	}
	longest := longestBackoff
	if l.id.Kind == probe.Latency && cause.Reason.Failure() {
		longest = longestUrgentBackoff
	}
	l.cause, l.connectAt = cause, now.Add(l.backoff.next(longest))
}

// disconnect lets go of a link's connection and of any work in progress. A run
// that is cut short is due again, so that it too ends with a reason.
func (m *Mesh) disconnect(l *link) {
	if l.cancel != nil {
		l.cancel()
	}
	if conn, session := l.conn, l.peer.session; conn != nil {
		m.dispose(l.lease, func() error { return conn.Close(session) })
	}
	l.waiting = l.waiting || l.running
	l.conn, l.job, l.cancel, l.running = nil, probe.Job{}, nil, false
}

// restart disconnects a link whose ends have changed, and forgets its troubles.
func (m *Mesh) restart(l *link) {
	m.disconnect(l)
	l.cause, l.connectAt, l.notBefore = nil, time.Time{}, time.Time{}
	l.backoff.reset()
	if l.id.Kind != probe.Latency && l.record.view.State == probe.Up { // that was before the change
		now := time.Now()
		l.record.history.Skipped(now, "")
		l.againAt = now.Add(jitter(firstRunWithin))
	}
}
