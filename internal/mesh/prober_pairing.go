package mesh

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Ports that did not answer are tried again after pauses that double between these two.
const firstRetrial, lastRetrial = 5 * time.Second, 10 * time.Minute

// pairing is which of a peer's ports pair with the local ones.
type pairing struct {
	plan.Remote
	// identities are those of the ports at the time of the Trials, which hold for no others.
	identities map[plan.Pair]string
	unsettled  []string // the local rails that await a trial
	trying     bool
	retryAt    time.Time // zero if every trial was answered
	retryPause time.Duration
}

// pairPorts brings a peer's pairs up to date, and starts the trials that they need. It reports whether they changed.
func (p *prober) pairPorts(peer *peer) (changed bool) {
	ports := &peer.ports
	ports.Rails = peer.rails.List
	maps.DeleteFunc(ports.Trials, func(pair plan.Pair, _ plan.Trial) bool {
		return ports.identities[pair] != p.identityOf(peer, pair)
	})
	matching := plan.Match(p.planRails(), &ports.Remote, p.remotes)
	pairs := matching.Settled(&ports.Remote)
	changed = !slices.Equal(pairs, ports.Pairs)
	ports.Pairs, ports.unsettled = pairs, matching.Unsettled
	if len(matching.Trials) > 0 && !ports.trying && peer.session != nil && !p.stopping() {
		p.startTrials(peer, matching.Trials)
	}
	return changed
}

func (p *prober) planRails() []plan.Rail {
	local := make([]plan.Rail, len(p.rails))
	for i, r := range p.rails {
		local[i] = r.Rail
		local[i].Discovered = r.discovered
		local[i].Idle = r.port == nil || !slices.ContainsFunc(p.applied.Probes, r.Runs)
	}
	return local
}

// identityOf changes when either name of a pair comes to stand for another port, or another address.
func (p *prober) identityOf(peer *peer, pair plan.Pair) string {
	near := p.findRail(pair.Near)
	far, listed := plan.FindRail(peer.rails.List, pair.Far)
	if near == nil || !listed {
		return ""
	}
	return digest(fmt.Append(nil, near.id, near.Info.GID, far.Addresses, far.GID))
}

// watchPairing is for each tick. What one peer has shown can change how the ports of the others pair.
func (p *prober) watchPairing(now time.Time) {
	outdated := p.pairsOutdated
	p.pairsOutdated = false
	for _, peer := range p.peers {
		due := !peer.ports.retryAt.IsZero() && now.After(peer.ports.retryAt)
		if due {
			peer.ports.forgetSilence()
		}
		if (outdated || due) && p.pairPorts(peer) {
			p.applyPairs(peer)
		}
	}
}

// forgetSilence has the ports that did not answer tried again.
func (ports *pairing) forgetSilence() {
	ports.retryAt = time.Time{}
	maps.DeleteFunc(ports.Trials, func(_ plan.Pair, trial plan.Trial) bool { return !trial.Answered })
}

func (p *prober) startTrials(peer *peer, pairs []plan.Pair) {
	peer.ports.trying = true
	trials := make([]trial, len(pairs))
	identities := make([]string, len(pairs))
	for i, pair := range pairs {
		trials[i], identities[i] = p.newTrial(peer, pair), p.identityOf(peer, pair)
	}
	p.workers.Go(func() {
		outcomes := runTrials(p.ctx, trials)
		p.enqueue(func() {
			peer.ports.trying = false
			if peer.removed {
				return
			}
			for i, pair := range pairs {
				p.noteTrial(peer, pair, identities[i], outcomes[i])
			}
			p.updateLinks(peer)
		}, true)
	})
}

func pairOf(id probe.LinkID) plan.Pair { return plan.Pair{Near: id.SrcRail, Far: id.DstRail} }

// noteAnswer takes the first run of a link that passed, which is as good as a trial.
func (p *prober) noteAnswer(l *link) {
	if pair := pairOf(l.id); slices.Contains(l.peer.ports.Pairs, pair) {
		p.noteTrial(l.peer, pair, p.identityOf(l.peer, pair), plan.Trial{Answered: true})
	}
}

func (p *prober) noteTrial(peer *peer, pair plan.Pair, identity string, outcome plan.Trial) {
	ports := &peer.ports
	if ports.Trials[pair].Answered { // one of its links has passed meanwhile
		return
	}
	if outcome.Answered {
		// An outage may just have ended. If a likelier partner now answers too, that one is kept.
		maps.DeleteFunc(ports.Trials, func(other plan.Pair, trial plan.Trial) bool {
			return !trial.Answered && (other.Near == pair.Near || other.Far == pair.Far)
		})
	} else if ports.retryAt.IsZero() {
		ports.retryPause = min(max(2*ports.retryPause, firstRetrial), lastRetrial)
		ports.retryAt = p.clock.Now().Add(jitter(ports.retryPause))
	}
	ports.Trials[pair], ports.identities[pair] = outcome, identity
	p.pairsOutdated = true
}

// trial is one run of a latency probe between two ports, on a link that is made for it and is not recorded.
type trial struct {
	target
	host       Host
	usesRoutes bool
	arbiter    *arbiter // nil outside a daemon
}

// newTrial is for two ports that are up.
func (p *prober) newTrial(peer *peer, pair plan.Pair) trial {
	near := p.findRail(pair.Near)
	far, _ := plan.FindRail(peer.rails.List, pair.Far)
	return trial{host: p.host, usesRoutes: near.UsesRoutes(), arbiter: near.arbiter, target: target{
		session: peer.session, port: near.port, far: far, spec: trialSpec(near.Rail, p.applied.Probes),
		handle:    control.Handle{Slot: p.nextSerial(), Serial: p.nextSerial()},
		flowLabel: plan.FlowLabel(p.name, pair.Near, peer.Name, pair.Far, 0),
	}}
}

// trialSpec is that of the rail's smallest latency probe, so that a trial is in the probes' traffic class.
func trialSpec(rail plan.Rail, probes []config.Probe) probe.Spec {
	var smallest *probe.Spec
	for _, configured := range probes {
		spec := rail.Spec(configured)
		if spec.Kind == probe.Latency && rail.Runs(configured) && (smallest == nil || spec.Size < smallest.Size) {
			smallest = &spec
		}
	}
	if smallest == nil {
		return rail.Spec(config.Probe{BuiltIn: true, Spec: probe.Defaults(probe.Latency, probe.Read)})
	}
	return *smallest
}

func runTrials(ctx context.Context, trials []trial) []plan.Trial {
	outcomes := make([]plan.Trial, len(trials))
	var running sync.WaitGroup
	for i, t := range trials {
		running.Go(func() {
			outcomes[i].Answered = t.isAnswered(ctx)
			if path, known := t.path(); known {
				outcomes[i].Routed = !path.NoRoute
			}
		})
	}
	running.Wait()
	return outcomes
}

func (t trial) isAnswered(ctx context.Context) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.port.Context(), cancel)()
	if t.arbiter != nil {
		release, err := t.arbiter.lease(t.spec, "")
		if err != nil {
			return false
		}
		defer release()
	}
	link, err := t.connect(ctx)
	if err != nil {
		return false
	}
	defer t.session.Notify(t.closeRequest())
	defer link.Close()
	result := link.Run(ctx)
	return result.Reason == "" && result.Attempts > 0
}

// path is unknown for ports that need no IP route.
func (t trial) path() (path control.Path, known bool) {
	route, err := t.route()
	if err != nil || !route.From.IsValid() || !t.usesRoutes {
		return path, false
	}
	path, err = t.host.Path(route.From, route.To)
	return path, err == nil
}

// lacksPartner reports whether no peer that has told its rails has one for a local rail that is up.
func (p *prober) lacksPartner(r *proberRail) bool {
	anyKnown := false
	for _, peer := range p.peers {
		inFirstTrials := slices.Contains(peer.ports.unsettled, r.Name) && peer.ports.retryPause == 0
		if inFirstTrials || plan.Partner(peer.ports.Pairs, r.Name) != "" {
			return false
		}
		anyKnown = anyKnown || peer.ports.Known && len(peer.ports.Pairs) > 0
	}
	return anyKnown && r.port != nil && len(r.links) == 0 && slices.ContainsFunc(p.applied.Probes, r.Runs)
}
