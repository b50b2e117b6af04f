package web

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	maxAskedAtOnce = 256
	// maxEpisodes, each of about 200 bytes, is divided among the nodes that are asked.
	maxEpisodes = 1_000_000
	// gatherTimeout bounds one gathering, and the wait for the one before it.
	gatherTimeout = 20 * time.Second
	// An answer is cached for a second, and for longer the more nodes were asked.
	minCacheTime     = time.Second
	cacheTimePerNode = time.Millisecond
	maxCached        = 4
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
}

// Gatherer is a [Fleet] that asks the nodes for their reports. It runs one gathering
// at a time, so that many clients cost the fleet no more than one does.
type Gatherer struct {
	node Node
	turn chan struct{}

	mu      sync.Mutex
	answers map[string]*api.Snapshot // by query
}

// NewGatherer returns the gatherer of a node.
func NewGatherer(node Node) *Gatherer {
	return &Gatherer{node: node, turn: make(chan struct{}, 1), answers: map[string]*api.Snapshot{}}
}

var errBusy = errors.New("the daemon is busy with other questions; try again")

// Gather implements [Fleet].
func (g *Gatherer) Gather(ctx context.Context, query api.Query) (*api.Snapshot, error) {
	key := fmt.Sprint(query.Nodes, query.Window.Since.UnixMilli(), query.Window.Until.UnixMilli())
	if known := g.cached(key); known != nil {
		return known, nil
	}
	bounded, cancel := context.WithTimeout(ctx, gatherTimeout)
	defer cancel()
	select {
	case g.turn <- struct{}{}:
		defer func() { <-g.turn }()
	case <-bounded.Done():
		return nil, errBusy
	}
	if known := g.cached(key); known != nil {
		return known, nil
	}
	snapshot, asked, err := g.gather(bounded, query)
	err = errors.Join(err, ctx.Err()) // a client that gave up makes healthy nodes look silent
	if err != nil {
		return nil, err
	}
	g.cache(key, snapshot, minCacheTime+time.Duration(asked)*cacheTimePerNode)
	return snapshot, nil
}

func (g *Gatherer) cached(key string) *api.Snapshot {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.answers[key]
}

func (g *Gatherer) cache(key string, snapshot *api.Snapshot, lifetime time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.answers) == maxCached {
		return
	}
	g.answers[key] = snapshot
	time.AfterFunc(lifetime, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.answers, key)
	})
}

func (g *Gatherer) gather(ctx context.Context, query api.Query) (snapshot *api.Snapshot, asked int, err error) {
	r := newRoster(g.node.Roster())
	snapshot = &api.Snapshot{
		Format: api.Format, Time: time.Now().Round(0), From: r.self.Name, Window: query.Window, Nodes: r.nodes(),
	}
	if !query.Window.IsZero() && (query.Window.Until.IsZero() || query.Window.Until.After(snapshot.Time)) {
		snapshot.Window.Until = snapshot.Time
	}
	chosen, err := r.toAsk(query)
	if err != nil {
		return nil, 0, err
	}
	g.ask(ctx, r, snapshot, chosen)
	suspects := r.suspects(snapshot, query.Nodes)
	g.ask(ctx, r, snapshot, suspects)
	err = snapshot.SetFocus(r.listedNames(query.Nodes))
	return snapshot, len(chosen) + len(suspects), err
}

func (g *Gatherer) ask(ctx context.Context, r *roster, snapshot *api.Snapshot, chosen []int) {
	var askers errgroup.Group
	askers.SetLimit(maxAskedAtOnce)
	for _, i := range chosen {
		askers.Go(func() error {
			node := &snapshot.Nodes[i]
			node.Report, node.Silence = g.report(ctx, r.peers[i], snapshot.Window, max(1, maxEpisodes/len(chosen)))
			return nil
		})
	}
	_ = askers.Wait() // none fails
}

func (g *Gatherer) report(
	ctx context.Context, node config.Peer, window api.Window, maxEpisodes int,
) (*api.Report, *api.Silence) {
	asked := time.Now()
	reply, err := g.node.Ask(ctx, node, control.AskReport(window, asked, maxEpisodes))
	damage := reply.Report.Check()
	switch {
	case damage != nil:
		return nil, &api.Silence{Reason: probe.Unsupported, Detail: "its report is damaged: " + damage.Error()}
	case reply.Report != nil:
		reply.Report.Trim(maxEpisodes)
		reply.Report.Align(asked.Round(0), time.Now().Round(0))
		return reply.Report, nil
	case ctx.Err() != nil:
		return nil, &api.Silence{Reason: probe.Busy, Detail: "the gathering ran out of time; narrow it with --nodes"}
	case err != nil:
		accepted := errors.Is(err, control.ErrSilent)
		return nil, &api.Silence{Reason: probe.ReasonOf(err), Detail: err.Error(), Accepted: accepted}
	default:
		return nil, &api.Silence{Reason: probe.Unsupported, Detail: "its answer held no report"}
	}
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
