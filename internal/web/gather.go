package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	maxAskedAtOnce = 256
	// gatherTimeout bounds one gathering.
	gatherTimeout = 20 * time.Second
	// answerTimeout counts from a question's arrival. The client and the server each give up after a minute.
	answerTimeout = 56 * time.Second
	// An answer may be older than its question by a second, and by more the more nodes it takes.
	minCacheTime     = time.Second
	cacheTimePerNode = time.Millisecond
	// sweepAfter is how long a question waits before all silent nodes are sought at once, and bounds that search.
	sweepAfter = 10 * time.Second
)

// Fleet answers questions about all nodes. What it returns may be shared, and must not be changed.
type Fleet interface {
	Gather(context.Context, api.Query) (*api.Snapshot, error)
	// Pair asks src for its links to dst, now or in a window.
	Pair(ctx context.Context, src, dst string, window api.Window) (*api.Pair, error)
}

// Node is the daemon that gathers.
type Node interface {
	Roster() (*config.Config, config.Peer)
	Ask(context.Context, config.Peer, control.Request) (control.Reply, error)
	// AddressesOf returns where a peer was last asked. It looks nothing up.
	AddressesOf(config.Peer) []netip.Addr
}

// Gatherer is a [Fleet] that asks the nodes for their reports. It runs one gathering at a time, so that
// many clients cost the fleet no more at once than one does. A question uses what the nodes have told
// others since it arrived, so a silent node costs one timeout for all who are waiting.
type Gatherer struct {
	node Node

	// turn is held for one gathering, and guards the fields below it.
	turn   chan struct{}
	roster *roster
	cache  answerCache
	idle   *time.Timer // empties the cache
}

// NewGatherer returns the gatherer of a node.
func NewGatherer(node Node) *Gatherer {
	return &Gatherer{node: node, turn: make(chan struct{}, 1)}
}

var errBusy = errors.New("the daemon is busy with other questions; try again")

// Gather implements [Fleet].
func (g *Gatherer) Gather(ctx context.Context, query api.Query) (*api.Snapshot, error) {
	arrived := arrivalOf(ctx)
	select {
	case g.turn <- struct{}{}:
		defer g.endTurn()
	case <-time.After(time.Until(arrived.Add(maxWaitForFleet))):
		return nil, errBusy
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if cfg, self := g.node.Roster(); g.roster == nil || g.roster.cfg != cfg || g.roster.self != self {
		g.roster = newRoster(cfg, self)
	}
	bounded, cancel := context.WithDeadline(ctx, arrived.Add(answerTimeout))
	defer cancel()
	snapshot, err := g.gather(bounded, query, arrived)
	if err := errors.Join(err, ctx.Err()); err != nil { // a client that gave up makes healthy nodes look silent
		return nil, err
	}
	return snapshot, nil
}

func (g *Gatherer) endTurn() {
	const keptIdle = 3 * time.Second // covers the gap between two questions of a queue
	if g.idle != nil {
		g.idle.Stop()
	}
	g.idle = time.AfterFunc(keptIdle+cacheTime(len(g.roster.peers)), g.emptyCache)
	g.cache.prune()
	<-g.turn
}

func (g *Gatherer) emptyCache() {
	select {
	case g.turn <- struct{}{}:
		g.cache = answerCache{}
		<-g.turn
	default: // whoever has the turn sets the timer again
	}
}

func cacheTime(nodes int) time.Duration { return minCacheTime + time.Duration(nodes)*cacheTimePerNode }

// earliestUsable returns the time from which on what a node says may answer a question.
// That is never before the part of the window that had passed when the question arrived.
func earliestUsable(window api.Window, arrived time.Time, nodes int) time.Time {
	age := cacheTime(nodes)
	if !window.IsZero() {
		sinceEnd := arrived.Sub(cmp.Or(window.Until, arrived))
		age = min(age, max(0, sinceEnd))
	}
	return arrived.Add(-age)
}

func (g *Gatherer) gather(ctx context.Context, query api.Query, arrived time.Time) (*api.Snapshot, error) {
	r := g.roster
	chosen := r.toAsk(query.Nodes)
	earliest := earliestUsable(query.Window, arrived, len(chosen))
	key := roundKeyOf(query.Window, len(chosen), len(r.peers))
	current := g.cache.reusableRound(key, r.peersAt(chosen), earliest)
	if current == nil {
		if time.Since(arrived) > sweepAfter && len(chosen) < len(r.peers) {
			g.sweep(ctx, earliest)
		}
		current = g.cache.startRound(key)
	}

	snapshot := &api.Snapshot{
		Format: api.Format, Time: current.began.Round(0), From: r.self.Name, Window: query.Window, Nodes: r.nodes(),
	}
	if !query.Window.IsZero() && (query.Window.Until.IsZero() || query.Window.Until.After(snapshot.Time)) {
		snapshot.Window.Until = snapshot.Time
	}
	bounded, cancel := context.WithTimeout(ctx, gatherTimeout)
	defer cancel()
	g.fill(bounded, snapshot, chosen, current, earliest)
	g.fill(bounded, snapshot, r.suspects(snapshot, query.Nodes), current, earliest)
	if hasEnded(ctx) { // the round lacks answers that another question would have time for
		g.cache.dropRound(key)
	}
	return snapshot, snapshot.SetFocus(query.Nodes)
}

// fill gives the chosen nodes of a snapshot their answers, and asks those whose answer is not known.
func (g *Gatherer) fill(ctx context.Context, snapshot *api.Snapshot, chosen []int, in *round, earliest time.Time) {
	peers := g.roster.peersAt(chosen)
	missing := g.cache.unanswered(in, peers, earliest)
	for i, answer := range g.askAll(ctx, missing, in.window(), in.episodesPerNode) {
		g.cache.addAnswer(in, missing[i], answer)
	}
	for i, at := range chosen {
		answer, _ := g.cache.answer(in, peers[i], earliest)
		snapshot.Nodes[at].Report, snapshot.Nodes[at].Silence = answer.report, answer.silence
		snapshot.Nodes[at].Aliases = g.aliasesOf(peers[i])
	}
}

func (g *Gatherer) aliasesOf(peer config.Peer) []string {
	aliases := []string{peer.Host}
	for _, address := range g.node.AddressesOf(peer) {
		aliases = append(aliases, address.String())
	}
	return slices.DeleteFunc(slices.Compact(aliases), func(alias string) bool { return alias == peer.Name || alias == "" })
}

// sweep finds all silent nodes at once, if several are known already. In a large fleet each question asks
// other nodes, so a queue would else wait for the nodes of a dead rack one after another.
func (g *Gatherer) sweep(ctx context.Context, earliest time.Time) {
	isSilent := func(peer config.Peer) bool { return g.cache.isSilent(peer, earliest) }
	others := slices.DeleteFunc(slices.Clone(g.roster.peers), isSilent)
	if len(g.roster.peers)-len(others) < 2 || !g.cache.swept.Before(earliest) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, sweepAfter)
	defer cancel()
	g.cache.swept = time.Now()
	for i, answer := range g.askAll(ctx, others, api.Window{}, 1) {
		g.cache.noteSilence(others[i], answer)
	}
}

func (g *Gatherer) askAll(ctx context.Context, peers []config.Peer, window api.Window, episodes int) []nodeAnswer {
	answers := make([]nodeAnswer, len(peers))
	var askers errgroup.Group
	askers.SetLimit(maxAskedAtOnce)
	for i, peer := range peers {
		askers.Go(func() error {
			answers[i] = askForReport(ctx, g.node, peer, window, episodes)
			return nil
		})
	}
	_ = askers.Wait() // none fails
	return answers
}

// Pair implements [Fleet].
func (g *Gatherer) Pair(ctx context.Context, src, dst string, window api.Window) (*api.Pair, error) {
	r := newRoster(g.node.Roster())
	i, listed := r.find(src)
	if !listed {
		return nil, api.UnknownNodes([]string{src})
	}
	reply, err := g.node.Ask(ctx, r.peers[i], control.AskPair(dst, window, time.Now()))
	if err == nil && reply.Pair == nil {
		err = probe.Errorf(probe.Unsupported, "its answer held no links")
	}
	if err != nil {
		return nil, fmt.Errorf("%s did not answer: %w", r.peers[i].Name, err)
	}
	return reply.Pair, nil
}
