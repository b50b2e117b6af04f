// Package statusfixture makes up the status of a node, for tests.
package statusfixture

import (
	"fmt"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Now is the time of every status.
var Now = time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)

// HealthyNode has three probes to each peer, in that order, on one rail.
func HealthyNode(name, rail string, peers ...string) api.Status {
	s := api.Status{Node: name, Time: Now, Rails: []api.RailStatus{{Name: rail, Up: true}}}
	for _, peer := range peers {
		s.Peers = append(s.Peers, api.PeerStatus{Name: peer, ControlUp: true})
		id := func(name string, kind probe.Kind) probe.LinkID {
			return probe.LinkID{SrcRail: rail, Dst: peer, DstRail: rail, Probe: name, Kind: kind}
		}
		s.Links = append(s.Links,
			probe.LinkStatus{
				LinkID: id("small", probe.Latency), State: probe.Up, Attempts: 432_000, RecentLatency: 2.85e-6,
			},
			probe.LinkStatus{
				LinkID: id("bandwidth", probe.Bandwidth), State: probe.Up, Attempts: 720, LastBytesPerSecond: 49e9,
			},
			probe.LinkStatus{LinkID: id("cm", probe.CM), State: probe.Up, Attempts: 1440, LastSetup: 1.9e-3},
		)
	}
	return s
}

// Set puts a link in a state, which began three minutes ago.
func Set(link *probe.LinkStatus, state probe.State, reason probe.Reason, detail string) {
	link.State, link.Reason, link.Detail, link.Since = state, reason, detail, Now.Add(-3*time.Minute)
	if state == probe.Down {
		link.Failures = link.Attempts / 480
	}
}

// TroubledNode has every kind of fault that a status can show.
func TroubledNode() api.Status {
	s := HealthyNode("gpu001", "mlx5_0", "gpu002", "gpu003", "gpu004", "gpu005")
	s.Problems = []string{"locked memory is limited to 64 KiB; raise LimitMEMLOCK"}
	s.Rails = append(s.Rails, api.RailStatus{Name: "mlx5_1", Detail: "port 1 is DOWN; check its cable"})
	s.Links[0].Stalls = 2
	s.Links[2].State, s.Links[2].Attempts = probe.Pending, 0
	s.Links[3].Failures, s.Links[3].Stalls = 12, 40
	s.Peers[2].ControlUp = false
	for i := 6; i < 9; i++ {
		Set(&s.Links[i], probe.Skipped, probe.PeerStopped, "")
	}
	Set(&s.Links[9], probe.Down, probe.RetryExceeded, "write: transport retry counter exceeded")
	Set(&s.Links[10], probe.Down, probe.RetryExceeded, "write: transport retry counter exceeded")
	Set(&s.Links[11], probe.Down, probe.Unreachable, "resolve_addr 192.0.2.5: no route to host")
	s.Peers = append(s.Peers,
		api.PeerStatus{Name: "gpu006", Detail: "connection refused; start rdmaprobed there"},
		api.PeerStatus{Name: "st1", ControlUp: true, Detail: "no rail pairs with its rails eth0, eth1"})
	return s
}

// BusyNode has 16 peers on 8 rails. One rail is cut, one peer stopped, one link
// has stalled and one is slow.
func BusyNode() api.Status {
	var peers []string
	for i := range 16 {
		peers = append(peers, fmt.Sprintf("gpu%03d", i+2))
	}
	s := HealthyNode("gpu001", "mlx5_0", peers...)
	for i := 1; i < 8; i++ {
		other := HealthyNode("gpu001", fmt.Sprint("mlx5_", i), peers...)
		s.Rails, s.Links = append(s.Rails, other.Rails...), append(s.Links, other.Links...)
	}
	for i := range s.Links {
		if link := &s.Links[i]; link.Dst == "gpu009" {
			Set(link, probe.Skipped, probe.PeerStopped, "")
		} else if link.SrcRail == "mlx5_3" {
			Set(link, probe.Down, probe.RetryExceeded, "transport retry counter exceeded")
		}
	}
	s.Peers[7].ControlUp = false
	s.Links[0].Stalls = 40
	s.Links[51].RecentLatency = 0.02
	s.Links[55].LastBytesPerSecond = 12e9
	return s
}
