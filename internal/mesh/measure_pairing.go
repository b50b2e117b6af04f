package mesh

import (
	"context"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// pairs are those that the local daemon probes, or else those that it would. newHandle names the link of a trial.
func (r Request) pairs(
	ctx context.Context, host Host, session *control.Session, local wantedRails, remote []control.Rail,
	newHandle func() control.Handle,
) []plan.Pair {
	rails := make([]plan.Rail, len(local.added))
	for i, near := range local.added {
		rails[i] = plan.Rail{Rail: near.Rail, Discovered: local.discovered, Idle: near.port == nil}
		if near.port != nil {
			rails[i].Info = near.port.Info()
		}
	}
	if r.DstRail != "" {
		return pairsWith(r.DstRail, rails, remote)
	}
	links := make([]probe.LinkStatus, len(r.scheduled))
	for i, link := range r.scheduled {
		links[i] = link.LinkStatus
	}
	if scheduled := plan.PairsOf(r.Config.Probes, links); local.discovered && len(scheduled) > 0 {
		return scheduled
	}
	ports := &plan.Remote{Rails: remote, Trials: map[plan.Pair]plan.Trial{}}
	for {
		matching := plan.Match(rails, ports, nil)
		if len(matching.Trials) == 0 || ctx.Err() != nil {
			return matching.Pairs
		}
		trials := make([]trial, len(matching.Trials))
		for i, pair := range matching.Trials {
			at := slices.IndexFunc(rails, func(rail plan.Rail) bool { return rail.Name == pair.Near })
			far, _ := plan.FindRail(remote, pair.Far)
			trials[i] = trial{host: host, usesRoutes: rails[at].UsesRoutes(), target: target{
				session: session, port: local.added[at].port, far: far, handle: newHandle(),
				spec:      trialSpec(rails[at], r.Config.Probes),
				flowLabel: plan.FlowLabel(r.Self.Name, pair.Near, r.Peer.Name, pair.Far, r.Path),
			}}
		}
		for i, outcome := range runTrials(ctx, trials) {
			ports.Trials[matching.Trials[i]] = outcome
		}
	}
}

// pairsWith pairs one of the peer's rails with every local one of its transport.
func pairsWith(name string, local []plan.Rail, remote []control.Rail) (pairs []plan.Pair) {
	far, listed := plan.FindRail(remote, name)
	for _, near := range local {
		if listed && far.Transport == near.Transport {
			pairs = append(pairs, plan.Pair{Near: near.Name, Far: name})
		}
	}
	return pairs
}
