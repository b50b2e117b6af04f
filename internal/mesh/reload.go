package mesh

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
)

// farewellTimeout bounds the wait for peers to take note that links are ending.
const farewellTimeout = time.Second

var goodbye = control.Request{Goodbye: &struct{}{}}

// Reload applies a new config, in which this node is self. Links that it does
// not change keep their queue pairs and counters. After an error nothing has
// changed. It must not run beside Stop.
func (m *Mesh) Reload(cfg *config.Config, self config.Peer, keyring *control.Keyring) error {
	m.mu.Lock()
	if err := m.needsRestart(cfg, self); err != nil {
		m.mu.Unlock()
		return err
	}
	m.Config, m.Keyring, m.reloadError = cfg, keyring, ""
	moved := m.access.list(cfg.Peers)
	departed := m.reconcilePeers()
	if self.Group != m.Self.Group {
		m.regroup(self.Group)
	}
	unlisted, sessions := m.reviewSessions(moved)
	for _, p := range departed {
		if p.session != nil {
			sessions = append(sessions, p.session)
		}
	}
	m.mu.Unlock()

	m.tell(sessions, goodbye)
	m.reconcileRails()

	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range departed {
		p.end()
	}
	for _, c := range unlisted {
		m.dropClient(c)
	}
	now := time.Now()
	m.fundSetups(now)
	for _, r := range m.rails {
		m.fundTransfers(r, now)
	}
	m.relinkAll()
	return nil
}

// regroup makes every link anew, since the group is among its labels.
func (m *Mesh) regroup(group string) {
	for _, p := range m.peers {
		for _, l := range p.links {
			m.removeLink(l)
		}
	}
	for _, r := range m.rails {
		m.Recorder.RemoveRail(r.Name)
	}
	m.Self.Group = group
	m.Recorder.SetGroup(group)
}

// ReloadFailed records, for the status and the metrics, why the running config
// is not the one in the file.
func (m *Mesh) ReloadFailed(cause error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reloadError = cause.Error()
}

func (m *Mesh) needsRestart(cfg *config.Config, self config.Peer) error {
	var changed string
	switch old := m.Config.Control; {
	case !config.SameNode(self.Name, m.Self.Name):
		changed = "this node's name"
	case cfg.Control.Host != old.Host || cfg.Control.Port != old.Port || cfg.Control.CMPort != old.CMPort:
		changed = "control.listen or control.cm_port"
	case !reflect.DeepEqual(cfg.Metrics, m.Config.Metrics):
		changed = "metrics"
	default:
		return nil
	}
	return errors.New("a reload cannot change " + changed + "; restart the daemon, or put that back")
}

// reconcilePeers makes the peers those of the config, and returns the ones that
// have left, for the caller to end.
func (m *Mesh) reconcilePeers() (departed []*peer) {
	known := map[string]*peer{}
	for _, p := range m.peers {
		known[p.Name] = p
	}
	selection := plan.Select(m.Config)
	m.peers, m.probers = nil, len(selection.Probers(m.Self.Name))
	for _, target := range selection.Targets(m.Self.Name) {
		p := known[target.Name]
		delete(known, target.Name)
		if p == nil {
			p = m.newPeer(target)
			m.workers.Go(func() { m.keepInTouch(p) })
		} else if p.session != nil && (p.Host != target.Host || p.Port != target.Port) {
			p.session.Close() // if the same daemon answers there, its links stay
		}
		p.Group, p.Host, p.Port = target.Group, target.Host, target.Port
		m.peers = append(m.peers, p)
	}
	for _, p := range known {
		p.departed = true
		p.history.Release(time.Now())
		m.relink(p)
		departed = append(departed, p)
	}
	return departed
}

// reviewSessions closes those that rest on a secret or an address that is no
// longer good; their ends dial again. It returns the clients that are no longer
// listed, and their sessions.
func (m *Mesh) reviewSessions(moved map[string]bool) (unlisted []*client, theirs []*control.Session) {
	for _, session := range m.peerSessions() {
		if !m.Keyring.Accepts(session) {
			session.Close()
		}
	}
	for _, c := range m.clients {
		switch {
		case !m.access.lists(c.peer):
			if unlisted = append(unlisted, c); c.session != nil {
				theirs = append(theirs, c.session)
			}
		case c.session != nil && (!m.Keyring.Accepts(c.session) || m.Keyring == nil && moved[c.peer]):
			c.revoked = true
			c.session.Close()
		}
	}
	return unlisted, theirs
}

// tell gives peers a moment to act on news before their links end. One that
// misses it sees them fail, which is all that can be done.
func (m *Mesh) tell(sessions []*control.Session, news control.Request) {
	ctx, cancel := context.WithTimeout(m.life, farewellTimeout)
	defer cancel()
	m.workers.Go(func() { // a call that is stuck in a write may outlast the wait
		var calls sync.WaitGroup
		for _, session := range sessions {
			calls.Go(func() { _, _ = session.Call(ctx, news) })
		}
		calls.Wait()
		cancel()
	})
	<-ctx.Done()
}

// notify sends news that needs no answer, without waiting.
func (m *Mesh) notify(sessions []*control.Session, news control.Request) {
	for _, session := range sessions {
		m.workers.Go(func() { session.Notify(news) })
	}
}
