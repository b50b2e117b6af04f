package api

import (
	"slices"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Verdict is a node's health. Its value is the exit status of a command.
type Verdict int

// The verdicts.
const (
	Healthy   Verdict = 0
	Unhealthy Verdict = 1 // something is wrong
	Unknown   Verdict = 2 // nothing is wrong, but no link is measured either
)

// Health judges one or more nodes together. Something is wrong if there is a
// problem, a link or rail that is down, or a peer that is out of reach and did
// not say goodbye. Otherwise every node needs a link that is up.
func Health(statuses ...Status) Verdict {
	switch {
	case slices.ContainsFunc(statuses, somethingWrong):
		return Unhealthy
	case len(statuses) == 0 || slices.ContainsFunc(statuses, nothingUp):
		return Unknown
	default:
		return Healthy
	}
}

func somethingWrong(s Status) bool {
	stopped := s.StoppedPeers()
	return len(s.Problems) > 0 ||
		slices.ContainsFunc(s.Rails, func(r RailStatus) bool { return !r.Up }) ||
		slices.ContainsFunc(s.Links, func(l probe.LinkStatus) bool { return l.State == probe.Down }) ||
		slices.ContainsFunc(s.Peers, func(p PeerStatus) bool { return !p.ControlUp && !stopped[p.Name] })
}

func nothingUp(s Status) bool {
	return !slices.ContainsFunc(s.Links, func(l probe.LinkStatus) bool { return l.State == probe.Up })
}

// StoppedPeers returns the peers that said goodbye. One skipped link is enough,
// because a slow probe may not have run since the goodbye.
func (s Status) StoppedPeers() map[string]bool {
	stopped := make(map[string]bool)
	for _, link := range s.Links {
		if link.State == probe.Skipped && link.Reason == probe.PeerStopped {
			stopped[link.Dst] = true
		}
	}
	return stopped
}
