package triage

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

var fabricSymptoms = []Symptom{Down, LargeOnly, Loss, Latency, Bandwidth, CM}

// inquiry is what the moments of one diagnosis share.
type inquiry struct {
	*graph
	norms     map[class]norm
	exposures map[Symptom]*exposure
	blind     []string
	skimmed   bool // some of the window was not examined
}

// moment is the fleet at one time. Episodes near that time count too, since
// the links of one fault do not all notice it, or its end, at once.
type moment struct {
	*inquiry
	at       time.Time
	present  bool
	from, to time.Time
	lossFrom time.Time
	// fresh are the episodes that a moment of the past was chosen for, and
	// freshSince is when the first of each kind began.
	fresh      map[*episode]bool
	freshSince map[probe.Kind]time.Time

	seen      map[Symptom]*observations
	apart     map[link]bool
	unclear   map[link]bool
	failures  failures
	portsDown map[int32]bool
	hosts     map[int32]*host       // those of which something is amiss
	aside     map[Symptom]*exposure // the exposure that is not measured
	trouble   map[Symptom]*exposure
}

func (q *inquiry) now() *moment {
	return &moment{inquiry: q, at: q.Time, present: true, from: q.Time.Add(-2 * settle), to: q.Time.Add(settle), lossFrom: q.Time.Add(-api.LossWindow)}
}

func (q *inquiry) then(at time.Time) *moment {
	return &moment{
		inquiry: q, at: at, from: at.Add(-settle), to: at.Add(settle), lossFrom: at.Add(-api.LossWindow / 2),
		fresh: map[*episode]bool{}, freshSince: map[probe.Kind]time.Time{},
	}
}

// chooseFor makes an episode one of the reasons for a moment of the past.
func (m *moment) chooseFor(e *episode) {
	if m.fresh[e] = true; e.bundle == nil {
		return
	}
	if since, known := m.freshSince[e.bundle.Kind]; !known || e.Began.Before(since) {
		m.freshSince[e.bundle.Kind] = e.Began
	}
}

// reach is how long ago a link's episode may have ended, and still count. Links that
// run seldom see one fault end up to an interval apart, and a moment is at one such end.
func (m *moment) reach(e *episode) time.Time {
	since, chosen := m.freshSince[e.bundle.Kind]
	if !chosen || e.bundle.Kind == probe.Latency || e.bundle.PerSecond <= 0 || e.State != api.Down && e.State != api.Slow {
		return m.from
	}
	interval := duration(min(1/float64(e.bundle.PerSecond), time.Hour.Seconds()))
	return earlier(m.from, later(since, m.from.Add(-interval)))
}

// anchors reports whether an episode can be the reason for a finding: at present
// if it goes on and has lasted, and in the past if the moment was chosen for it.
func (m *moment) anchors(e *episode, lasted time.Duration) bool {
	return m.present && e.Open() && m.at.Sub(e.Began) >= lasted || m.fresh[e]
}

// exposureTo is kept from one moment to the next while the same nodes vouch.
func (m *moment) exposureTo(symptom Symptom) *exposure {
	if symptom == Latency { // the same routes can show both
		symptom = Down
	}
	known := m.exposures[symptom]
	if known == nil || !known.at.Equal(m.at) && slices.ContainsFunc(m.nodes, func(n node) bool { return n.vouches(known.at) != n.vouches(m.at) }) {
		known = m.newExposure(symptom, m.at)
		m.exposures[symptom] = known
	}
	known.at = m.at
	return known
}

// verdict is a finding, with what ranks it and relates it to others.
type verdict struct {
	Finding
	explained *explanation // nil if it rests on no route
}

func (m *moment) judge() (verdicts []verdict) {
	m.seen, m.apart, m.portsDown, m.hosts = map[Symptom]*observations{}, map[link]bool{}, map[int32]bool{}, map[int32]*host{}
	m.trouble, m.unclear, m.failures = map[Symptom]*exposure{}, map[link]bool{}, failures{passSmall: map[int32]bool{}}
	m.aside = map[Symptom]*exposure{}
	for i := range m.episodes {
		if e := &m.episodes[i]; e.bundle != nil {
			m.observe(e)
		} else {
			m.observeHost(e)
		}
		if endOfReport := i+1 == len(m.episodes) || m.episodes[i+1].node != m.episodes[i].node; endOfReport {
			m.observeFlaps()
			m.sortFailures()
		}
	}
	m.decideFailures()
	if m.observeUnclear(); m.present {
		m.observeBundles()
	}
	m.reviewHosts()

	blamed, troubled := map[cause]bool{}, map[route]bool{}
	for _, symptom := range fabricSymptoms {
		clues, unknown := m.sift(symptom, blamed, troubled)
		if !slices.ContainsFunc(clues, func(c *clue) bool { return c.firm }) {
			continue
		}
		for _, e := range m.explain(symptom, clues, unknown) {
			if slices.ContainsFunc(e.clues, func(c *clue) bool { return c.firm }) {
				verdicts = append(verdicts, verdict{m.describe(e), e})
			}
			if e.side != crossing { // a fault in one direction slows the other
				blamed[e.on(bothSides)] = true
			}
			blamed[e.cause] = true
		}
	}
	return append(verdicts, m.judgeHosts(verdicts)...)
}

// sift keeps the clues that no graver symptom and no host accounts for, in a
// fixed order. It adds the routes that fail to troubled.
func (m *moment) sift(symptom Symptom, blamed map[cause]bool, troubled map[route]bool) (clues []*clue, unknown []route) {
	seen := m.observed(symptom)
	if len(seen.clues) == 0 {
		return nil, nil
	}
	maps.Copy(seen.unknown, troubled)
	for r, c := range seen.clues {
		if troubled[r] || m.isBlamed(r, blamed) || m.hostAccountsFor(c) {
			seen.unknown[r] = true
		} else {
			clues = append(clues, c)
			delete(seen.unknown, r)
		}
		if symptom == Down || symptom == LargeOnly {
			troubled[r] = true
		}
	}
	slices.SortFunc(clues, func(a, b *clue) int { return compareRoutes(a.route, b.route) })
	return clues, slices.SortedFunc(maps.Keys(seen.unknown), compareRoutes)
}

func compareRoutes(a, b route) int {
	return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(a.to, b.to), cmp.Compare(a.path, b.path))
}

func (m *moment) isBlamed(r route, blamed map[cause]bool) bool {
	var room [4]cause
	for l := level(0); l < levels && len(blamed) > 0; l++ {
		if slices.ContainsFunc(m.causesOf(room[:0], r, l), func(c cause) bool { return blamed[c] }) {
			return true
		}
	}
	return false
}

// witnesses reports whether something other than its routes says that a part is down.
func (m *moment) witnesses(c cause, symptom Symptom) bool {
	if symptom != Down || c.side != bothSides {
		return false
	}
	return c.level == portLevel && m.portsDown[c.a] || c.level == nodeLevel && m.hosts[c.a] != nil && m.hosts[c.a].dark
}
