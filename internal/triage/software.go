package triage

import (
	"cmp"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
)

// Where the hosts' CPUs move the packets, a slow or paused host looks like a fault of the network.
// It hits all the host's rails alike, so those are the control.

// noisePrior is added to a count of stalls on other rails, since a count of none proves little.
const noisePrior = 2

// mayBeHosts reports whether a stall could be a pause of the hosts that move its packets: if no
// counter confirms it, or if one of them was short of CPU or paused.
func (j *judge) mayBeHosts(o *observation) bool {
	return mayBeSoftware(o.episodes[0].bundle) && (!o.resent || j.isContended(o))
}

// addHostNoise raises the background of each stall that may be the hosts' to what their other
// rails showed around then, since a host's pauses hit all its rails alike.
func (j *judge) addHostNoise(stalls []*observation) {
	byNode := map[int32][]*observation{}
	for _, o := range stalls {
		if mayBeSoftware(o.episodes[0].bundle) {
			from, to := j.ports[o.from].node, j.ports[o.to].node
			byNode[from], byNode[to] = append(byNode[from], o), append(byNode[to], o)
		}
	}
	for _, o := range stalls {
		if o.events == 0 || !j.mayBeHosts(o) {
			continue
		}
		around := span{o.began - aftermath, min(o.began+aftermath, 0)}
		for _, end := range [...]int32{o.from, o.to} {
			attempts, others := 0.0, 0.0
			for _, port := range j.nodeAt(end).ports {
				if port != end {
					attempts += j.tallies[port].perSecond * around.length()
				}
			}
			near := byNode[j.ports[end].node]
			first, _ := slices.BinarySearchFunc(near, around.began, func(o *observation, at float64) int {
				return cmp.Compare(o.began, at)
			})
			for _, other := range near[first:] {
				if other.began > around.ended {
					break
				}
				if other.from != end && other.to != end {
					others += other.events + other.heldUp
				}
			}
			if attempts == 0 {
				continue
			}
			o.background = max(o.background, min((others+noisePrior)/attempts, 1/(2.*alike)))
			t := &j.tallies[end]
			t.noise = max(t.noise, o.background)
			if excessScore(others, attempts*mostBackground) > recoveryScore && around.overlaps(j.asked) {
				t.noisy = true
			}
		}
	}
}

// mayBeHostsSpeed reports whether a slow transfer in software may be that of slow hosts, which slow all
// their rails alike. A host cannot always tell that itself, as when a hypervisor hides stolen time.
func (j *judge) mayBeHostsSpeed(o *observation) bool {
	e := o.episodes[0]
	if !e.bundle.Software || o.level == 0 {
		return false
	}
	others, slow, quicker := 0, 0, false
	for _, end := range [...]int32{o.from, o.to} {
		for _, port := range j.nodeAt(end).ports {
			i := slices.IndexFunc(j.ports[port].bundles, func(b *api.Bundle) bool { return b.Probe == e.bundle.Probe })
			if port == end || i < 0 || j.speedOf(port) != j.speedOf(end) {
				continue
			}
			b := j.ports[port].bundles[i]
			level := float64(cmp.Or(b.Inside, b.Across))
			if level == 0 || !b.Software || j.isPortBlamed(port, o.span) {
				continue
			}
			quicker = quicker || level > looseTolerance*o.level
			if end == o.from {
				others++
				if j.isSlowTo(e, b) {
					slow++
				}
			}
		}
	}
	return others > 0 && (slow == others || !quicker)
}

// isSlowTo reports whether a bundle's link to the peer of an episode was slow with it, and no known fault says why.
func (j *judge) isSlowTo(e *episode, b *api.Bundle) bool {
	episodes := j.nodes[e.node].episodes
	for i := range episodes {
		other := &episodes[i]
		if other.bundle == b && other.State == api.Slow && other.Peer == e.Peer && other.overlaps(e.span) &&
			health.Worse(b.Kind, float64(e.Level), float64(other.Level)) < looseTolerance {
			return !j.isBlamed(other.route, other.span, Bandwidth)
		}
	}
	return false
}

func (j *judge) isPortBlamed(port int32, during span) bool {
	return slices.ContainsFunc(j.blamed[part{level: portLevel, a: port}], func(e *explanation) bool {
		return e.symptom != Bandwidth && e.overlaps(during)
	})
}

// isHostsLoss reports whether loss may be the hosts' pauses. On a node's only rail, stalls on a single
// port or pair count if its hosts are not short of CPU. Among hosts that are, a rail must stand out from their others.
func (in *inference) isHostsLoss(e *explanation) bool {
	if e.level == cableLevel { // the same hosts' routes over other cables are its control
		return false
	}
	local := !in.widest(e.part).level.spansRails()
	onOnlyRail := func(o *observation) bool {
		onlyRail := len(in.nodeAt(o.from).ports) == 1 && len(in.nodeAt(o.to).ports) == 1
		return onlyRail && in.mayBeHosts(o) && (!local || o.resent || in.isContended(o))
	}
	return e.mostly(onOnlyRail) || e.mostly(in.isNearPause) && (!local || !in.hasStoodOut(e))
}

// isNearPause reports whether a host of a stall was short of CPU around then, or stood still for as long as a
// sender waits. A daemon notices only the pauses that hit its timers, so it is not asked for this very one.
func (j *judge) isNearPause(o *observation) bool {
	b, around := o.episodes[0].bundle, span{o.began - o.over, o.ended}.widened(aftermath)
	paused := func(port int32) bool {
		return slices.ContainsFunc(j.nodeAt(port).own[api.Paused], func(e *episode) bool {
			return e.Level >= b.Resend && e.overlaps(around)
		})
	}
	return b.Software && len(j.nodeAt(o.from).ports) > 1 && (paused(o.from) || paused(o.to) || j.isShortOfCPU(o))
}

// hasStoodOut reports whether at some time a part had the stalls for a finding, and too many for chance against
// the same pairs of hosts on their other rails. What the hosts do from then on does not take that finding back.
func (in *inference) hasStoodOut(e *explanation) bool {
	elsewhere := in.onOtherRails(e)
	fair := 1 / float64(len(in.nodeAt(e.observations[0].from).ports))
	// Its score is less than that of its counts alone, since ports differ and stalls come in batches.
	discount := e.score / excessScore(e.events, e.background*e.trials)
	length := max(e.observations[len(e.observations)-1].began-e.began, settle)
	own, others, starved := 0.0, 0.0, 0
	for i, o := range e.observations {
		own += o.events
		for ; len(elsewhere) > 0 && elsewhere[0].began <= o.began+clockSlack; elsewhere = elsewhere[1:] {
			others += elsewhere[0].events
		}
		if in.isShortOfCPU(o) {
			starved++
		}
		needed := float64(recoveryScore)
		if 2*starved > i+1 && others > 0 { // such hosts can stall so often that some stretch always stands out a little
			needed = in.threshold(e.part)
		}
		attempts, share := e.trials*max(o.began-e.began, settle)/length, own/(own+others)
		proven := discount*excessScore(own, e.background*attempts) >= in.threshold(e.part)
		if proven && share > fair && fit(own, others, share)-fit(own, others, fair) >= needed {
			return true
		}
	}
	return false
}

// onOtherRails returns the stalls between the same pairs of hosts as an explanation's, in its time and in order.
func (in *inference) onOtherRails(e *explanation) []*observation {
	pairs, rail := map[[2]int32]bool{}, in.ports[e.observations[0].from].rail
	pairOf := func(o *observation) [2]int32 {
		from, to := in.ports[o.from].node, in.ports[o.to].node
		return [2]int32{min(from, to), max(from, to)}
	}
	for _, o := range e.observations {
		pairs[pairOf(o)] = true
	}
	return slices.DeleteFunc(slices.Clone(in.near(e.part)), func(o *observation) bool {
		return in.ports[o.from].rail == rail || !pairs[pairOf(o)] || !o.overlaps(e.span)
	})
}

// isHostsOutage is for a pair whose probes from one end have only just failed on all rails, while a host is short of CPU.
func (in *inference) isHostsOutage(e *explanation) bool {
	return e.level == pairLevel && e.side != bothSides && e.length() < aftermath && e.mostly(func(o *observation) bool {
		b := o.episodes[0].bundle
		return b != nil && b.Software && in.isShortOfCPU(o)
	})
}
