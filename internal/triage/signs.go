package triage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
)

// causesOf are those that can give each symptom, the likeliest first.
var causesOf = map[Symptom][]api.Cause{
	Down:      {api.Flaps, api.CableErrors, api.PauseStorm},
	LargeOnly: {api.CableErrors},
	Loss:      {api.Flaps, api.CableErrors, api.PauseStorm, api.Congestion},
	Latency:   {api.PauseStorm, api.CableErrors, api.Congestion},
	Bandwidth: {api.NarrowPCIe, api.CableErrors, api.PauseStorm, api.Congestion},
	CM:        {api.CableErrors},
}

// signsLate is how many seconds after a fault a reading may still show it.
const signsLate = 20

// namePortCauses gives the faults of single ports the causes that their NICs show.
func (j *judge) namePortCauses() {
	for _, f := range j.findings {
		if f.Scope != ScopeRail || f.Cause != "" {
			continue
		}
		port := j.knownPort(f.Node, f.Rail)
		if port == noPort || j.ports[port].described == nil {
			continue
		}
		for _, cause := range causesOf[f.Symptom] {
			if sentence := j.ports[port].showsCause(cause, f); sentence != "" {
				f.Cause, f.Evidence = cause, append(f.Evidence, sentence, cause.Remedy())
				break
			}
		}
	}
}

// showsCause quotes what a port's NIC shows of a cause at the time of a finding, or is empty.
func (p *port) showsCause(cause api.Cause, f *finding) string {
	nic := p.described.NIC
	if cause == api.NarrowPCIe {
		now := nic.PCIe.BytesPerSecond()
		if now == 0 || now >= nic.BestPCIe.BytesPerSecond() || whole*now >= p.described.Speed {
			return ""
		}
		return fmt.Sprintf("its PCIe link runs %v, and the NIC supports %v", nic.PCIe, nic.BestPCIe)
	}
	during := span{f.began - settle, f.ended + signsLate}
	if cause == api.Flaps { // the earlier outages of a port that flaps are findings of their own
		during.began -= api.Lookback.Seconds()
	}
	risen, covered := map[string]uint64{}, span{open, -open}
	for _, e := range p.own[api.Counted] {
		for name, by := range e.Risen {
			if sign, _ := health.SignOf(name); sign.Cause == cause && e.overlaps(during) {
				risen[name] += by
				covered = covered.joined(e.span)
			}
		}
	}
	names := slices.SortedFunc(maps.Keys(risen), func(a, b string) int {
		return cmp.Or(cmp.Compare(risen[b], risen[a]), strings.Compare(a, b))
	})
	// A link that goes down once has not flapped, and counts errors as its signal fades.
	if len(names) == 0 || cause == api.Flaps && risen[names[0]] < 2 || cause == api.CableErrors && p.lostLink(during) {
		return ""
	}
	counter := names[0]
	if iface, name, isInterfaces := strings.Cut(counter, "/"); isInterfaces {
		counter = name + " of " + iface
	}
	return fmt.Sprintf("its counter %s rose by %s in %s", counter, format.Count(risen[names[0]]),
		format.Age(duration(covered.length())))
}

func (p *port) lostLink(during span) bool {
	return slices.ContainsFunc(p.own[api.Counted], func(e *episode) bool {
		return e.overlaps(during) && slices.ContainsFunc(slices.Collect(maps.Keys(e.Risen)), func(name string) bool {
			sign, _ := health.SignOf(name)
			return sign.Cause == api.Flaps
		})
	})
}
