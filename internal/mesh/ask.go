package mesh

import (
	"context"
	"crypto/rand"
	"errors"
	"net/netip"
	"syscall"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// askTimeout is what a silent node adds to a diagnosis.
const askTimeout = 2 * time.Second

// Roster returns the running config, and this node in it.
func (m *Mesh) Roster() (*config.Config, config.Peer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.Config, m.Self
}

// Ask puts a question of triage to any listed node, this one included. It dials
// afresh, since only that tells a dead daemon from a silent host.
func (m *Mesh) Ask(ctx context.Context, node config.Peer, question control.Request) (control.Reply, *control.Refusal) {
	if config.SameNode(node.Name, m.Self.Name) {
		return m.inform(question), nil
	}
	addresses, err := m.access.recall(ctx, node)
	if err != nil {
		return control.Reply{}, control.Refuse(probe.NoControl, "%v", err)
	}
	reply, refusal := m.askAt(ctx, addresses, node, question)
	if refusal != nil {
		m.access.distrust(node)
	}
	return reply, refusal
}

func (m *Mesh) askAt(ctx context.Context, addresses []netip.Addr, node config.Peer, question control.Request) (control.Reply, *control.Refusal) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	m.mu.Lock()
	dialer := control.Dialer{Hello: control.Hello{Node: m.Self.Name, Instance: rand.Text(), Guest: true}, Source: m.Source, Keyring: m.Keyring}
	m.mu.Unlock()
	session, _, err := dialer.Dial(ctx, addresses, node.Port)
	if err != nil {
		return control.Reply{}, explainAbsence(node, err)
	}
	return session.CallOnce(ctx, question)
}

// explainAbsence says what a dial that failed tells of a node.
func explainAbsence(node config.Peer, err error) *control.Refusal {
	var refusal *control.Refusal
	switch {
	case errors.As(err, &refusal) && refusal.Reason.Skip():
		return refusal
	case errors.Is(err, syscall.ECONNREFUSED):
		return control.Refuse(probe.PeerDown, "no daemon listens on port %d of %s", node.Port, node.Host)
	default:
		return control.Refuse(probe.NoControl, "%v", err)
	}
}

// informOnce answers one question for each connection, which bounds the large
// replies that a caller can leave waiting.
func (m *Mesh) informOnce(c *client, question control.Request) control.Reply {
	m.mu.Lock()
	again := c.informed
	c.informed = true
	m.mu.Unlock()
	if again {
		return control.Reply{Refusal: control.Refuse(probe.Busy, "one question for each connection")}
	}
	return m.inform(question)
}

// inform answers a question of triage.
func (m *Mesh) inform(question control.Request) control.Reply {
	switch {
	case question.Report != nil:
		report, most := m.report(question.Report.Window(time.Now())), mostEpisodes
		if question.Report.Most > 0 {
			most = min(most, question.Report.Most)
		}
		report.Trim(most)
		return control.Reply{Report: report}
	case question.Pair != nil:
		return control.Reply{Pair: m.pair(question.Pair.Peer)}
	default:
		return control.Unhandled()
	}
}
