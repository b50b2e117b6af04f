package mesh

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/host"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// surveyMeasureTimeout bounds one node's probes to one peer, on all rails.
	surveyMeasureTimeout = 5 * time.Minute
	maxJoiningAtOnce     = 64
)

// Survey has other nodes' daemons measure between themselves. It holds an operator's connection to each.
type Survey struct {
	// Snapshot has each node's rails and probes without figures, or why it takes no part.
	Snapshot *api.Snapshot

	force    bool
	sessions map[string]*control.Session // of the nodes that take part
	serving  sync.WaitGroup
}

// OpenSurvey fails if the caller is no operator, or if jobs load a port and force is not set.
// The caller closes the survey.
func OpenSurvey(
	ctx context.Context, cfg *config.Config, self config.Peer, nodes []config.Peer, force bool,
) (*Survey, error) {
	ports, err := host.New(ctx, config.Control{Host: cfg.Control.Host})
	if err != nil {
		return nil, err
	}
	s := &Survey{force: force, sessions: map[string]*control.Session{}, Snapshot: &api.Snapshot{
		Format: api.Format, Time: time.Now().Round(0), From: self.Name, Nodes: make([]api.Node, len(nodes)),
	}}
	sessions := make([]*control.Session, len(nodes))
	var joining errgroup.Group
	joining.SetLimit(maxJoiningAtOnce)
	for i, peer := range nodes {
		joining.Go(func() error {
			node := &s.Snapshot.Nodes[i]
			node.Name, node.Group = peer.Name, peer.Group
			session, welcome, err := Request{Config: cfg, Self: self}.dial(ctx, peer, ports.Address, control.HandshakeTimeout)
			if err == nil {
				sessions[i] = session
				node.Report, err = s.join(ctx, cfg, peer, session, welcome)
			}
			if errors.Is(err, errNoOperator) {
				return err
			}
			if err != nil {
				node.Silence = &api.Silence{Reason: probe.ReasonOf(err), Detail: err.Error()}
			}
			return nil
		})
	}
	err = joining.Wait()
	for i, session := range sessions {
		if s.Snapshot.Nodes[i].Report != nil {
			s.sessions[nodes[i].Name] = session
		} else if session != nil {
			session.Close()
		}
	}
	if err = errors.Join(err, s.checkIdle()); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

var errNoOperator = errors.New("a survey is for operators; run it as root, or with the secret")

func (s *Survey) join(
	ctx context.Context, cfg *config.Config, peer config.Peer, session *control.Session, welcome control.Welcome,
) (*api.Report, error) {
	s.serving.Go(func() { // it ends with the session, and a call reports why
		_ = session.Serve(context.WithoutCancel(ctx), func(context.Context, control.Request) control.Reply {
			return control.Reply{}
		})
	})
	if !session.Privileged() {
		return nil, errNoOperator
	}
	if !config.SameNode(welcome.Node, peer.Name) && cfg.PeerMatcher()(welcome.Node) {
		return nil, probe.Errorf(probe.Rejected, "the daemon at %s calls itself %.80s; correct that address in peers",
			peer.Host, welcome.Node)
	}
	reply, err := session.Call(ctx, control.Request{Survey: &struct{}{}})
	if err != nil {
		return nil, err
	}
	if reply.Report == nil || reply.Report.Check() != nil {
		return nil, probe.Errorf(probe.Unsupported, "its answer held no usable report")
	}
	reply.Report.Time, reply.Report.Started = s.Snapshot.Time, s.Snapshot.Time
	return reply.Report, nil
}

// checkIdle also takes the busy episodes out of the reports.
func (s *Survey) checkIdle() error {
	var busy []string
	for _, node := range s.Snapshot.Nodes {
		if node.Report != nil {
			for _, e := range node.Report.Episodes {
				busy = append(busy, node.Name+" "+e.Rail)
			}
			node.Report.Episodes = nil
		}
	}
	if len(busy) == 0 || s.force {
		return nil
	}
	return fmt.Errorf("jobs load %s (%s); drain those nodes or leave them out, or add --force",
		format.Plural(len(busy), "port"), format.Shorten(strings.Join(busy, ", "), 200))
}

// Nodes are those that take part, in the order in which they were given.
func (s *Survey) Nodes() (names []string) {
	for _, node := range s.Snapshot.Nodes {
		if node.Report != nil {
			names = append(names, node.Name)
		}
	}
	return names
}

// Run measures all pairs of a round at once, each there and then back. It drops what ctx cut short.
func (s *Survey) Run(ctx context.Context, round plan.Round) []api.Reading {
	readings := make([][]api.Reading, len(round))
	var running sync.WaitGroup
	for i, pair := range round {
		running.Go(func() { readings[i] = append(s.measure(ctx, pair[0], pair[1]), s.measure(ctx, pair[1], pair[0])...) })
	}
	running.Wait()
	return slices.Concat(readings...)
}

// measure lends the operator's authority to one connection from src to dst, by an instance that only they learn.
func (s *Survey) measure(ctx context.Context, src, dst string) []api.Reading {
	order := control.Measure{Peer: dst, Instance: rand.Text(), Force: s.force}
	reply, err := s.sessions[dst].Call(ctx, control.Request{Expect: order.Instance})
	if err == nil {
		reply, err = s.sessions[src].CallWithin(ctx, surveyMeasureTimeout+control.SilenceLimit, control.Request{Measure: &order})
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return nil
	case err != nil:
		reply.Readings = []api.Reading{{Reason: probe.ReasonOf(err), Detail: err.Error()}}
	}
	for i := range reply.Readings {
		reply.Readings[i].Node, reply.Readings[i].Peer = src, dst
	}
	return reply.Readings
}

// Close frees the nodes, and stops what they still measure.
func (s *Survey) Close() {
	for _, session := range s.sessions {
		session.Close()
	}
	s.serving.Wait()
}
