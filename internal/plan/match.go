package plan

import (
	"cmp"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
)

// Pair names a local rail and one of a peer's.
type Pair struct{ Near, Far string }

// Trial is how one attempt to reach a port ended.
type Trial struct {
	Answered bool
	// Routed is set if the host has a route between the two ports.
	Routed bool
}

// Remote is what a node knows of one peer's ports.
type Remote struct {
	Rails  []control.Rail
	Known  bool // the peer has told its rails
	Trials map[Pair]Trial
	// Pairs are the result of the last [Match].
	Pairs []Pair
}

// Matching says which ports of two nodes pair.
type Matching struct {
	// Pairs has each port at most once. They are the best that can be said without the Trials.
	Pairs []Pair
	// Trials are the attempts to make next. No two of them share a port.
	Trials []Pair
	// Unsettled are the local rails whose partner a trial may yet change.
	Unsettled []string
}

// Partner returns the far rail that a local one pairs with, or "".
func Partner(pairs []Pair, near string) string {
	if i := slices.IndexFunc(pairs, func(p Pair) bool { return p.Near == near }); i >= 0 {
		return pairs[i].Far
	}
	return ""
}

// Match pairs the local rails with a peer's. peers are all that the node probes, and may be nil.
//
// Rails that the config names pair by name. Discovered ones pair first by the network that they
// share, then by what answers, and last by name. So a pair that shares a subnet is kept when it fails.
func Match(local []Rail, peer *Remote, peers []*Remote) Matching {
	m := matcher{peer: peer, peers: peers, nearTaken: map[string]bool{}, farTaken: map[string]bool{}}
	candidates := candidatesOf(local, peer.Rails)
	for start, end := 0, 0; start < len(candidates); start = end {
		for end < len(candidates) && candidates[end].network == candidates[start].network {
			end++
		}
		m.matchAlike(candidates[start:end])
	}
	return m.result()
}

type matcher struct {
	peer  *Remote
	peers []*Remote

	pairs               []Pair
	wanted              []Pair // trials, best first
	nearTaken, farTaken map[string]bool
}

func (m *matcher) isFree(c candidate) bool { return !m.nearTaken[c.Near] && !m.farTaken[c.Far] }

func (m *matcher) take(c candidate) {
	m.pairs = append(m.pairs, c.Pair)
	m.nearTaken[c.Near], m.farTaken[c.Far] = true, true
}

// matchAlike takes pairs among candidates that the addresses cannot tell apart. They come best first.
func (m *matcher) matchAlike(candidates []candidate) {
	candidates = slices.DeleteFunc(slices.Clone(candidates), func(c candidate) bool { return !m.isFree(c) })
	nearChoices, farChoices := map[string]int{}, map[string]int{}
	for _, c := range candidates {
		nearChoices[c.Near]++
		farChoices[c.Far]++
	}
	for _, c := range candidates {
		trial, tried := m.peer.Trials[c.Pair]
		hasRival := nearChoices[c.Near] > 1 || farChoices[c.Far] > 1
		switch {
		case !m.isFree(c):
		case trial.Answered:
			m.take(c)
		case !tried && c.canBeTried() && (hasRival || !m.shouldAnswer(c)):
			m.wanted = append(m.wanted, c.Pair)
		}
	}
	for _, c := range candidates {
		if m.isFree(c) && m.shouldAnswer(c) {
			m.take(c)
		}
	}
}

// shouldAnswer reports whether it is a fault if two ports do not reach each other.
func (m *matcher) shouldAnswer(c candidate) bool {
	answers := func(other *Remote) int { return other.answersTo(c.Near) }
	switch c.network {
	case byName:
		return true
	case sameSubnet: // the cables of a ring may all be in one
		_, tried := m.peer.Trials[c.Pair]
		return !tried || c.kinship > 0 || !m.isDirectCable(answers)
	case linkLocal:
		return !m.isDirectCable(answers)
	case unknownNetwork:
		return c.kinship > 0 && (m.peer.Trials[c.Pair].Routed || !m.areCabledElsewhere(c))
	default:
		return c.kinship > 0
	}
}

// areCabledElsewhere reports whether each of two ports has a subnet that only leads to a third node, as in a ring.
func (m *matcher) areCabledElsewhere(c candidate) bool {
	near, far := c.near.Info.Addresses, c.far.Addresses
	return c.canBeTried() && c.far.LinkLayer == ethernet &&
		m.isDirectCable(func(other *Remote) int { return other.portsInSubnet(near) }) &&
		m.isDirectCable(func(other *Remote) int { return other.portsInSubnet(far) })
}

// isDirectCable reports whether a port has one neighbour among the other peers, or may have one that is not yet known.
func (m *matcher) isDirectCable(neighboursAt func(*Remote) int) bool {
	neighbours, anyUnknown := 0, false
	for _, other := range m.peers {
		if other != m.peer {
			neighbours += neighboursAt(other)
			anyUnknown = anyUnknown || !other.Known
		}
	}
	return neighbours == 1 || neighbours == 0 && anyUnknown
}

func (r *Remote) answersTo(near string) int {
	for pair, trial := range r.Trials {
		if pair.Near == near && trial.Answered {
			return 1
		}
	}
	return 0
}

func (m *matcher) result() Matching {
	slices.SortFunc(m.pairs, func(a, b Pair) int { return cmp.Compare(a.Near, b.Near) })
	result := Matching{Pairs: m.pairs}
	for _, wanted := range m.wanted {
		sharesPort := func(p Pair) bool { return p.Near == wanted.Near || p.Far == wanted.Far }
		if !slices.ContainsFunc(result.Trials, sharesPort) {
			result.Trials = append(result.Trials, wanted)
		}
		result.Unsettled = append(result.Unsettled, wanted.Near)
		for _, pair := range m.pairs {
			if sharesPort(pair) && !m.peer.Trials[pair].Answered {
				result.Unsettled = append(result.Unsettled, pair.Near)
			}
		}
	}
	slices.Sort(result.Unsettled)
	result.Unsettled = slices.Compact(result.Unsettled)
	return result
}

// Settled returns the pairs to probe now. A rail that awaits a trial keeps the partner that it had, if any.
func (m Matching) Settled(peer *Remote) []Pair {
	isUnsettled := func(p Pair) bool { return slices.Contains(m.Unsettled, p.Near) }
	pairs := slices.DeleteFunc(slices.Clone(m.Pairs), isUnsettled)
	for _, before := range peer.Pairs {
		if far, listed := FindRail(peer.Rails, before.Far); listed && !far.Spare && isUnsettled(before) {
			pairs = append(pairs, before)
		}
	}
	slices.SortFunc(pairs, func(a, b Pair) int { return cmp.Compare(a.Near, b.Near) })
	return pairs
}

// FindRail returns a peer's rail of that name.
func FindRail(rails []control.Rail, name string) (control.Rail, bool) {
	if i := slices.IndexFunc(rails, func(r control.Rail) bool { return r.Name == name }); i >= 0 {
		return rails[i], true
	}
	return control.Rail{}, false
}
