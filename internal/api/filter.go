package api

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Filter chooses links. An empty field allows all.
type Filter struct {
	Rail  string // at the end that probes
	Probe string
	Kind  probe.Kind
}

// Allows reports whether the links of a probe on a rail are chosen.
func (f Filter) Allows(rail, name string, kind probe.Kind) bool {
	return (f.Rail == "" || f.Rail == rail) && (f.Probe == "" || f.Probe == name) && (f.Kind == "" || f.Kind == kind)
}

// Check catches a misspelt name, which would otherwise just hide every link.
func (f Filter) Check(rails, probes []string) error {
	for _, flag := range []struct {
		name, given string
		known       []string
	}{{"rail", f.Rail, rails}, {"probe", f.Probe, probes}} {
		if flag.given != "" && len(flag.known) > 0 && !slices.Contains(flag.known, flag.given) {
			known := slices.Compact(slices.Sorted(slices.Values(flag.known)))
			return fmt.Errorf("--%s: there is no %s %q; choose from %s", flag.name, flag.name, flag.given, strings.Join(known, ", "))
		}
	}
	return nil
}

// Apply narrows a snapshot to the chosen rails and links.
func (f Filter) Apply(snapshot Status) (Status, error) {
	var rails, probes []string
	for _, rail := range snapshot.Rails {
		rails = append(rails, rail.Name)
		for _, p := range rail.Probes {
			probes = append(probes, p.Name)
		}
	}
	snapshot.Rails = slices.DeleteFunc(slices.Clone(snapshot.Rails), func(r RailStatus) bool { return f.Rail != "" && r.Name != f.Rail })
	snapshot.Links = slices.DeleteFunc(slices.Clone(snapshot.Links), func(l probe.LinkStatus) bool { return !f.Allows(l.SrcRail, l.Probe, l.Kind) })
	return snapshot, f.Check(rails, probes)
}

// Abnormal keeps the links that are not up, or have ever failed or stalled.
func Abnormal(links []probe.LinkStatus) []probe.LinkStatus {
	return slices.DeleteFunc(slices.Clone(links), func(l probe.LinkStatus) bool {
		return l.State == probe.Up && (l.Attempts == 0 || l.Failures+l.Stalls == 0)
	})
}
