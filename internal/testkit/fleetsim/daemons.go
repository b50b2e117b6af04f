package fleetsim

import (
	"context"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Daemons answer each other's questions with the reports of a snapshot.
type Daemons struct {
	// AnswerTime is how long a daemon takes for a question of another. It answers one at a time.
	AnswerTime time.Duration

	cfg     *config.Config
	daemons map[string]*Daemon
}

// Daemon is one node's view of the others.
type Daemon struct {
	// Questions counts those that other daemons have sent it.
	Questions atomic.Int32

	fleet *Daemons
	node  api.Node
	self  config.Peer
	turn  chan struct{}
}

// Serve returns the daemons of a snapshot's nodes. The snapshot must not change afterwards.
func Serve(snapshot *api.Snapshot) *Daemons {
	d := &Daemons{cfg: &config.Config{Mesh: config.Mesh{Fanout: 16}}, daemons: map[string]*Daemon{}}
	for _, node := range snapshot.Nodes {
		peer := config.Peer{Name: node.Name, Host: node.Name, Group: node.Group}
		d.cfg.Peers = append(d.cfg.Peers, peer)
		if node.Maintenance {
			d.cfg.Maintenance = append(d.cfg.Maintenance, node.Name)
		}
		d.daemons[node.Name] = &Daemon{fleet: d, node: node, self: peer, turn: make(chan struct{}, 1)}
	}
	slices.Sort(d.cfg.Maintenance)
	return d
}

// Of returns the daemon of a node, which is counted from 0.
func (d *Daemons) Of(node int) *Daemon { return d.daemons[Name(node)] }

// Roster returns the fleet's config, and this node.
func (d *Daemon) Roster() (*config.Config, config.Peer) { return d.fleet.cfg, d.self }

// AddressesOf knows none.
func (d *Daemon) AddressesOf(config.Peer) []netip.Addr { return nil }

// Ask returns a copy of a peer's report, whatever the window. A peer that is off does not answer before ctx ends.
func (d *Daemon) Ask(ctx context.Context, peer config.Peer, _ control.Request) (control.Reply, error) {
	asked := d.fleet.daemons[peer.Name]
	if silence := asked.node.Silence; silence != nil {
		if silence.Reason == probe.NoControl && asked != d {
			<-ctx.Done()
		}
		return control.Reply{}, probe.Errorf(silence.Reason, "%s", silence.Detail)
	}
	if asked != d {
		asked.Questions.Add(1)
		asked.turn <- struct{}{}
		time.Sleep(d.fleet.AnswerTime)
		<-asked.turn
		if ctx.Err() != nil {
			return control.Reply{}, probe.Errorf(probe.NoControl, "no answer in time")
		}
	}
	report := *asked.node.Report
	report.Episodes, report.Watched = slices.Clone(report.Episodes), slices.Clone(report.Watched)
	return control.Reply{Report: &report}, nil
}
