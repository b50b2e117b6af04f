package triage

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// restartGrace is how long a daemon that said goodbye is taken to be restarting.
	restartGrace = 30 * time.Second
	// noticeControl is how long peers may take to miss a node on control.
	noticeControl = 15 * time.Second
	// lateSettle is how long a host must be late for that to be a finding.
	lateSettle = 5 * time.Second
	// A hogged host is on time now and then. So a late spell counts for as long
	// again as it lasted, up to longestLull.
	longestLull = 30 * time.Second
)

// host is what is amiss with a node, apart from its links.
type host struct {
	late   []*episode
	missed map[probe.Reason][]*episode // by its probers, on control
	// dark is set if nothing answers for it on the management network.
	dark bool
	// outlived is set if its NIC was still answering when its links went unmeasured.
	outlived bool
}

func (m *moment) host(node int32) *host {
	if m.hosts[node] == nil {
		m.hosts[node] = &host{missed: map[probe.Reason][]*episode{}}
	}
	return m.hosts[node]
}

func (m *moment) observeHost(e *episode) {
	switch {
	case e.State == api.Late && e.Overlaps(m.at.Add(-api.Lookback), m.to):
		m.host(e.node).late = append(m.host(e.node).late, e)
	case e.State != api.Absent:
	case e.Overlaps(m.from, m.to), e.Reason == probe.NoControl && e.Overlaps(m.at, m.at.Add(noticeControl)):
		m.host(e.peer).missed[e.Reason] = append(m.host(e.peer).missed[e.Reason], e)
	}
}

// missedAs returns the probers' episodes, if at least half of them agree.
func (m *moment) missedAs(node int32, reason probe.Reason) []*episode {
	missed, probers := m.host(node).missed[reason], 0
	for _, prober := range m.nodes[node].probers {
		if m.nodes[prober].vouches(m.at) {
			probers++
		}
	}
	if 2*len(missed) < probers {
		return nil
	}
	return missed
}

// answered reports whether a node's daemon is known to have run at the moment.
func (m *moment) answered(node int32) bool {
	report := m.nodes[node].Report
	return report != nil && !report.Started.After(m.at)
}

func (m *moment) silence(node int32) probe.Reason {
	if silence := m.nodes[node].Silence; m.present && silence != nil {
		return silence.Reason
	}
	return ""
}

// reviewHosts finds the dark ones. A report that merely did not arrive makes
// none dark, unless its probers have not had the time to miss it.
func (m *moment) reviewHosts() {
	failingSince := map[int32]time.Time{}
	for r, c := range m.observed(Down).clues {
		node := m.ports[r.to].node
		if since, known := failingSince[node]; !known || c.began.Before(since) {
			failingSince[node] = c.began
		}
	}
	for i := range int32(len(m.nodes)) {
		if m.hosts[i] == nil && m.silence(i) == "" {
			continue
		}
		tooSoon := m.silence(i) == probe.NoControl && m.at.Sub(failingSince[i]) < noticeControl
		m.host(i).dark = !m.answered(i) && m.silence(i) != probe.PeerDown && (tooSoon || len(m.missedAs(i, probe.NoControl)) > 0)
	}
}

// hostAccountsFor reports whether a clue is a daemon's doing, or a late host's.
func (m *moment) hostAccountsFor(c *clue) bool {
	far := m.ports[c.to].node
	if h := m.hosts[far]; h != nil && (len(h.missed[probe.PeerDown]) > 0 || len(h.missed[probe.PeerStopped]) > 0 || m.silence(far) == probe.PeerDown) {
		return true
	}
	for _, end := range [...]int32{m.ports[c.from].node, far} {
		if h := m.hosts[end]; h != nil && c.reason == "" && m.lateAccountsFor(h, c) {
			return true
		}
	}
	return false
}

// lateAccountsFor lets a brief spell account for a few stalls, and not for steady
// loss; and a slight one for none that are far longer than it. A link that runs
// seldom stays slow after a spell until its next run, which is within the lookback.
func (m *moment) lateAccountsFor(h *host, c *clue) bool {
	if c.level > 0 {
		return slices.ContainsFunc(h.late, func(e *episode) bool {
			lull := min(m.lasted(e), longestLull)
			return e.Overlaps(m.from.Add(-lull), m.to) || c.seldom && m.lasted(e) >= lateSettle && e.Overlaps(c.began, m.to)
		})
	}
	const stallsPerSecond = 0.5
	var late time.Duration
	for _, e := range h.late {
		if e.Overlaps(m.lossFrom, m.to) && 10*float64(e.Level) >= c.stall {
			late += min(m.lasted(e), api.LossWindow) + settle
		}
	}
	return late >= api.LossWindow/2 || c.events <= stallsPerSecond*late.Seconds()
}

// judgeHosts adds what the verdicts on the fabric leave unsaid about nodes.
func (m *moment) judgeHosts(fabric []verdict) (verdicts []verdict) {
	down := map[cause]bool{}
	for _, v := range fabric {
		if v.Symptom == Down && v.explained.side != crossing {
			down[v.explained.on(bothSides)] = true
		}
	}
	cutOff := m.isCutOff()
	for _, i := range slices.Sorted(maps.Keys(m.hosts)) {
		if j := slices.IndexFunc(m.hosts[i].late, func(e *episode) bool { return m.anchors(e, lateSettle) && m.lasted(e) >= lateSettle }); j >= 0 {
			verdicts = append(verdicts, verdict{Finding: m.describeLate(m.hosts[i].late[j])})
		}
		wholeDown := down[cause{level: nodeLevel, a: i}] || down[cause{level: groupLevel, a: m.nodes[i].group}]
		if finding, found := m.judgeDaemon(i, !wholeDown && !cutOff); found {
			verdicts = append(verdicts, verdict{Finding: finding})
		}
	}
	if m.present {
		verdicts = append(verdicts, m.judgeRails(down)...)
	}
	return verdicts
}

func (m *moment) lasted(e *episode) time.Duration {
	if e.Open() {
		return m.Time.Sub(e.Began)
	}
	return e.Ended.Sub(e.Began)
}

// isCutOff reports whether so many nodes are silent that the asker may be at fault.
func (m *moment) isCutOff() bool {
	silent, answered := 0, 0
	for i := range int32(len(m.nodes)) {
		if m.silence(i) == probe.NoControl {
			silent++
		} else if m.nodes[i].Report != nil {
			answered++
		}
	}
	if silent < 2 || answered > 1 {
		return false
	}
	m.blind = append(m.blind, fmt.Sprintf("no other node answers: %s may be cut off from the management network, so ask another", m.From))
	return true
}

func (m *moment) judgeDaemon(i int32, mayBeDark bool) (Finding, bool) {
	lasting := func(missed []*episode, least time.Duration) bool {
		return slices.ContainsFunc(missed, func(e *episode) bool { return m.anchors(e, 0) && m.lasted(e) >= least })
	}
	stopped, gone, unheard := m.missedAs(i, probe.PeerStopped), m.missedAs(i, probe.PeerDown), m.missedAs(i, probe.NoControl)
	switch {
	case m.answered(i):
	case lasting(stopped, restartGrace) && m.silence(i) == probe.NoControl:
		f := m.hostFinding(ScopeNode, i, stopped)
		f.Evidence, f.Next = []string{"its daemon said goodbye, and now nothing answers for its host: it was shut down, or is rebooting"}, command("ping", "-c", "3", f.Node)
		return f, true
	case lasting(stopped, restartGrace):
		return m.describeDaemon(i, stopped, "said goodbye to %s, and did not come back"), true
	case len(stopped) > 0:
	case lasting(gone, 0), m.silence(i) == probe.PeerDown:
		gone = slices.DeleteFunc(slices.Clone(gone), func(e *episode) bool { return m.present && !e.Open() })
		return m.describeDaemon(i, gone, "is missed by %s, and said no goodbye"), true
	case mayBeDark && lasting(unheard, settle):
		return m.describeDark(i, unheard), true
	}
	return Finding{}, false
}
