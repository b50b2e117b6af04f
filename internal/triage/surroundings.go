package triage

import (
	"cmp"
	"slices"
)

// Surroundings are two tiers of switches around a faulty cable or switch, as the traces show them.
type Surroundings struct {
	Upper []Drawn `json:"upper"`
	Lower []Drawn `json:"lower"`
	// Cables lead from a switch of Lower to one of Upper.
	Cables []DrawnCable `json:"cables"`
}

// Drawn is a switch.
type Drawn struct {
	Name   string `json:"name"`
	Faulty bool   `json:"faulty,omitempty"`
}

// DrawnCable has the indexes of its two switches.
type DrawnCable struct {
	Drawn
	Lower int `json:"lower"`
	Upper int `json:"upper"`
}

// Surroundings has at most so many switches in each tier. It is nil for any place but a traced cable or switch.
func (v Verdict) Surroundings(place Place, most int) *Surroundings {
	g := v.judge.graph
	faulty, isWired := g.wired[place]
	if !isWired {
		return nil
	}
	anchor := int(faulty.a)
	if faulty.level == switchLevel {
		anchor = slices.IndexFunc(g.cables, func(c cable) bool { return c.ends[0].at == faulty.a || c.ends[1].at == faulty.a })
	}
	if anchor < 0 {
		return nil
	}
	low, high := g.tiersOf(g.cables[anchor])
	var lower, upper []int32
	for _, c := range g.cables {
		from, to := g.tiersOf(c)
		if to == high && from != low && len(lower) < most-1 && !slices.Contains(lower, from) {
			lower = append(lower, from)
		}
		if from == low && to != high && len(upper) < most-1 && !slices.Contains(upper, to) {
			upper = append(upper, to)
		}
	}
	draw := func(tier []int32) (drawn []Drawn) {
		slices.SortFunc(tier, func(a, b int32) int { return cmp.Compare(g.switches[a].name, g.switches[b].name) })
		for _, at := range tier {
			drawn = append(drawn, Drawn{g.switches[at].name, faulty == part{level: switchLevel, a: at}})
		}
		return drawn
	}
	lower, upper = append(lower, low), append(upper, high)
	s := &Surroundings{Upper: draw(upper), Lower: draw(lower)}
	for i, c := range g.cables {
		from, to := g.tiersOf(c)
		drawn := DrawnCable{Lower: slices.Index(lower, from), Upper: slices.Index(upper, to)}
		if p := (part{level: cableLevel, a: int32(i)}); drawn.Lower >= 0 && drawn.Upper >= 0 {
			drawn.Drawn = Drawn{g.wiredPlace(p).String(), faulty == p}
			s.Cables = append(s.Cables, drawn)
		}
	}
	return s
}

// tiersOf returns a cable's switches, the one nearer to the hosts first.
func (g *graph) tiersOf(c cable) (lower, upper int32) {
	lower, upper = c.ends[0].at, c.ends[1].at
	if g.switches[upper].tier < g.switches[lower].tier {
		return upper, lower
	}
	return lower, upper
}
