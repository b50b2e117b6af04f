// Package heatmap turns a fleet's snapshot into a map of who reaches whom, for
// the terminal and for the page. It is a pure function of the snapshot.
package heatmap

import (
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
)

// State is the state of a link, or the worst among several.
type State int

// The states, worst last. Only from Healthy on do they say anything of the fabric.
const (
	NotProbed State = iota
	Unmeasured
	Healthy
	Slow
	Lossy
	Down
)

func (s State) String() string {
	return [...]string{"not probed", "not measured", "healthy", "slow", "lossy", "down"}[s]
}

// Tally counts links. Those that no other field counts are healthy.
type Tally struct {
	Links, Unmeasured, Slow, Lossy, Down int
}

// Bad is how many links are slow or worse.
func (t Tally) Bad() int { return t.Slow + t.Lossy + t.Down }

// State is the worst state among the links. Any large set has a few links that are not measured, so
// those decide only if all are.
func (t Tally) State() State {
	switch {
	case t.Down > 0:
		return Down
	case t.Lossy > 0:
		return Lossy
	case t.Slow > 0:
		return Slow
	case t.Links > t.Unmeasured:
		return Healthy
	default:
		return Unmeasured
	}
}

// String is as in "32 links: 2 down, 2 not measured, 28 healthy".
func (t Tally) String() string {
	var parts []string
	for _, state := range [...]State{Down, Lossy, Slow, Unmeasured} {
		if n := *t.of(state); n > 0 {
			parts = append(parts, format.Number(n)+" "+state.String())
		}
	}
	switch healthy := t.Links - t.Unmeasured - t.Bad(); {
	case t.Links == 0:
		return "no links"
	case len(parts) == 0:
		parts = []string{"all healthy"}
	case healthy > 0:
		parts = append(parts, format.Number(healthy)+" healthy")
	}
	return format.Plural(t.Links, "link") + ": " + strings.Join(parts, ", ")
}

// of is the counter of a state other than NotProbed and Healthy.
func (t *Tally) of(state State) *int {
	return [...]*int{Unmeasured: &t.Unmeasured, Slow: &t.Slow, Lossy: &t.Lossy, Down: &t.Down}[state]
}

func (t *Tally) add(other Tally) {
	t.Links += other.Links
	t.Unmeasured += other.Unmeasured
	t.Slow += other.Slow
	t.Lossy += other.Lossy
	t.Down += other.Down
}
