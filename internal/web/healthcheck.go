package web

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/store"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

// witnessTimeout counts from a check's arrival, and leaves time to answer within 2 s.
const witnessTimeout = 1500 * time.Millisecond

// HealthChecker says whether its node is fit for jobs. Every node of a fleet may run it at once, so it
// asks only a few others, and does not wait for a [Gatherer]. It is safe for concurrent use.
type HealthChecker struct {
	node Node

	mu        sync.Mutex // guards the fields below, which are worked out once for each config
	roster    *roster
	witnesses []config.Peer
}

// NewHealthChecker returns the checker of a node.
func NewHealthChecker(node Node) *HealthChecker { return &HealthChecker{node: node} }

func (c *HealthChecker) current() (*roster, []config.Peer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cfg, self := c.node.Roster(); c.roster == nil || c.roster.cfg != cfg || c.roster.self != self {
		c.roster, c.witnesses = newRoster(cfg, self), plan.Witnesses(cfg, self)
	}
	return c.roster, c.witnesses
}

// Check says whether the node is fit, and has been for cleanFor.
func (c *HealthChecker) Check(ctx context.Context, cleanFor time.Duration) triage.Fitness {
	ctx, cancel := context.WithDeadline(ctx, arrivalOf(ctx).Add(witnessTimeout))
	defer cancel()
	r, witnesses := c.current()
	asked := append([]config.Peer{r.self}, witnesses...)
	answers := make([]nodeAnswer, len(asked))
	answers[0] = askForReport(ctx, c.node, r.self, api.Window{}, store.MaxEpisodes)

	snapshot := &api.Snapshot{Format: api.Format, Time: time.Now().Round(0), From: r.self.Name}
	if past := triage.FitnessLookback(answers[0].report, cleanFor); past > 0 {
		snapshot.Window = api.Window{Since: snapshot.Time.Add(-past), Until: snapshot.Time}
	}
	var askers sync.WaitGroup
	for i, peer := range asked {
		if i > 0 || !snapshot.Window.IsZero() {
			askers.Go(func() {
				answers[i] = askForReport(ctx, c.node, peer, api.Window{Since: snapshot.Window.Since}, store.MaxEpisodes)
			})
		}
	}
	askers.Wait()
	snapshot.Nodes = r.nodesAround(asked, answers)
	return triage.JudgeFitness(snapshot, cleanFor)
}

// nodesAround returns the nodes that were asked, with their answers, and then the nodes that those probe.
func (r *roster) nodesAround(asked []config.Peer, answers []nodeAnswer) (nodes []api.Node) {
	added := map[string]bool{}
	add := func(peer config.Peer, answer nodeAnswer) {
		added[peer.Name] = true
		nodes = append(nodes, api.Node{
			Name: peer.Name, Group: peer.Group, Maintenance: r.cfg.InMaintenance(peer.Name), Port: peer.Port,
			Report: answer.report, Silence: answer.silence,
		})
	}
	for i, peer := range asked {
		add(peer, answers[i])
	}
	for _, answer := range answers {
		if answer.report == nil {
			continue
		}
		for _, probed := range answer.report.Peers {
			if i, listed := r.find(probed.Name); listed && !added[r.peers[i].Name] {
				add(r.peers[i], nodeAnswer{})
			}
		}
	}
	return nodes
}

func (d Daemon) healthcheck(r *http.Request) (triage.Fitness, error) {
	var cleanFor time.Duration
	if values := r.URL.Query(); values.Has("clean_for") {
		var err error
		if cleanFor, err = api.ParseCleanFor(values.Get("clean_for")); err != nil {
			return triage.Fitness{}, statusError{fmt.Errorf("clean_for: %w", err), http.StatusUnprocessableEntity}
		}
	}
	return d.Checker.Check(r.Context(), cleanFor), nil
}
