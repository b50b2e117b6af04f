package report

import (
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/probe"
	"github.com/rdmaprobed/rdmaprobed/internal/status"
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
func Health(snapshots ...status.Snapshot) Verdict {
	switch {
	case slices.ContainsFunc(snapshots, somethingWrong):
		return Unhealthy
	case len(snapshots) == 0 || slices.ContainsFunc(snapshots, nothingUp):
		return Unknown
	default:
		return Healthy
	}
}

func somethingWrong(s status.Snapshot) bool {
	stopped := stoppedPeers(s)
	return len(s.Problems) > 0 ||
		slices.ContainsFunc(s.Rails, func(r status.Rail) bool { return !r.Up }) ||
		slices.ContainsFunc(s.Links, func(l status.Link) bool { return l.State == status.Down }) ||
		slices.ContainsFunc(s.Peers, func(p status.Peer) bool { return !p.ControlUp && !stopped[p.Name] })
}

func nothingUp(s status.Snapshot) bool {
	return !slices.ContainsFunc(s.Links, func(l status.Link) bool { return l.State == status.Up })
}

// stoppedPeers are those that said goodbye. One link is proof enough, since a
// slow probe may not have been due since.
func stoppedPeers(s status.Snapshot) map[string]bool {
	stopped := make(map[string]bool)
	for _, link := range s.Links {
		if link.State == status.Skipped && link.Reason == probe.PeerStopped {
			stopped[link.Dst] = true
		}
	}
	return stopped
}
