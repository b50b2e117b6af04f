package mesh

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	longestRedial = 2 * time.Second
	// A responder keeps the links of a client that it cannot hear for
	// orphanLife. The initiator lets go first, so that their end is no failure.
	orphanLife   = 10 * time.Minute
	orphanMargin = 30 * time.Second
	// revokedLife is time enough for a client that is still welcome to dial again.
	revokedLife = 30 * time.Second

	// connecting is the absence of a peer until its first dial ends.
	connecting = "connecting"
)

// peer is a node that this one probes.
type peer struct {
	config.Peer
	life     context.Context
	end      context.CancelFunc
	departed bool // from the config; its life is about to end

	session *control.Session // nil while control is down
	absence *control.Refusal // why it is
	lostAt  time.Time        // since when; zero once its links are given up

	history  *health.Track
	instance string
	rails    control.Rails
	unpaired string // why no rail pairs, if none does
	links    map[probe.LinkID]*link
}

func (m *Mesh) newPeer(target config.Peer) *peer {
	p := &peer{Peer: target, absence: control.Refuse(probe.NoControl, connecting), links: map[probe.LinkID]*link{}}
	p.life, p.end = context.WithCancel(m.life)
	p.history = m.journal.Track(api.Subject{Peer: target.Name})
	return p
}

func (m *Mesh) peerSessions() []*control.Session {
	var sessions []*control.Session
	for _, p := range m.peers {
		if p.session != nil {
			sessions = append(sessions, p.session)
		}
	}
	return sessions
}

func (p *peer) absentAs(reason probe.Reason) bool {
	return p.absence != nil && p.absence.Reason == reason
}

// keepInTouch holds a control connection to a peer for as long as it is one.
func (m *Mesh) keepInTouch(p *peer) {
	var redial backoff
	for sleep(p.life, redial.next(longestRedial)) {
		session, welcome, err := m.dial(p)
		if err == nil {
			met := time.Now()
			m.meet(p, session, welcome)
			err = session.Serve(p.life, func(_ context.Context, request control.Request) control.Reply {
				return m.hear(p, session, request)
			})
			if time.Since(met) > longestRedial {
				redial.reset()
			}
		}
		m.miss(p, err)
	}
}

func (m *Mesh) dial(p *peer) (*control.Session, control.Welcome, error) {
	m.mu.Lock()
	target, keyring := p.Peer, m.Keyring
	m.mu.Unlock()
	addresses, err := m.access.resolve(p.life, target)
	if err != nil {
		return nil, control.Welcome{}, err
	}
	dialer := control.Dialer{Hello: control.Hello{Node: m.Self.Name, Instance: m.instance}, Source: m.Source, Keyring: keyring}
	session, welcome, err := dialer.Dial(p.life, addresses, target.Port)
	if err == nil && welcome.Instance == m.shownInstance && p.Name != m.Self.Name {
		session.Close() // or a loop through our own port would pass for a healthy link
		err = errors.New("its address leads to this very daemon; set node to " + p.Name + ", or correct the address")
	}
	return session, welcome, err
}

func (m *Mesh) meet(p *peer, session *control.Session, welcome control.Welcome) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.Keyring.Accepts(session) { // a reload overtook the handshake
		session.Close()
	}
	m.Log.Info("control is up", zap.String("peer", p.Name), zap.Stringer("address", session.Remote()))
	if !p.departed {
		p.history.Clear(time.Now())
	}
	reborn := welcome.Instance != p.instance
	p.session, p.absence, p.lostAt, p.instance = session, nil, time.Time{}, welcome.Instance
	for _, l := range p.links {
		if reborn || l.conn == nil && l.cause != nil && l.cause.Reason.Skip() {
			m.restart(l)
		}
	}
	m.learnRails(p, welcome.Rails)
	if reborn {
		return
	}
	keep := control.Keep{Serial: m.serial}
	for _, l := range p.links {
		if l.conn != nil || l.cancel != nil {
			keep.Slots = append(keep.Slots, l.slot)
		}
	}
	m.workers.Go(func() { session.Notify(control.Request{Keep: &keep}) })
}

// hear answers what a peer says on the connection that we dialed.
func (m *Mesh) hear(p *peer, session *control.Session, request control.Request) control.Reply {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case p.session != session:
	case request.Rails != nil:
		if request.Rails.Revision > p.rails.Revision {
			m.learnRails(p, *request.Rails)
		}
	case request.Doubt != nil:
		p.hearDoubt(*request.Doubt, time.Now())
	case request.Goodbye != nil:
		m.setAbsence(p, control.Refuse(probe.PeerStopped, "the daemon on %s was stopped", p.Name))
		m.restartLinks(p)
	default:
		return control.Unhandled()
	}
	return control.Reply{}
}

// miss records why there is no control connection.
func (m *Mesh) miss(p *peer, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	absence := explainAbsence(p.Peer, err)
	if absence.Reason == probe.NotListed { // it is about to free them
		m.restartLinks(p)
	}
	if refusal := (*control.Refusal)(nil); errors.As(err, &refusal) || !p.absentAs(probe.PeerStopped) { // else nothing since has said otherwise
		m.setAbsence(p, absence)
	}
}

func (m *Mesh) setAbsence(p *peer, absence *control.Refusal) {
	if p.session != nil {
		p.lostAt = time.Now()
	}
	if news := !p.absentAs(absence.Reason) || p.absence.Detail == connecting; news && !m.stopping && !p.departed {
		level := zap.WarnLevel
		if absence.Reason == probe.PeerStopped {
			level = zap.InfoLevel
		}
		m.Log.Log(level, "control is down", zap.String("peer", p.Name), zap.String("reason", string(absence.Reason)), zap.String("cause", absence.Detail))
	}
	if p.session, p.absence = nil, absence; !p.departed {
		p.history.Mark(time.Now(), api.Absent, absence.Reason)
	}
}

// expireOrphans gives up the links that the other end is about to free.
func (m *Mesh) expireOrphans(now time.Time) {
	for _, p := range m.peers {
		if !p.lostAt.IsZero() && now.Sub(p.lostAt) > orphanLife-orphanMargin {
			p.lostAt = time.Time{}
			for _, l := range p.links {
				m.disconnect(l)
			}
		}
	}
	for _, c := range m.clients {
		if lost := now.Sub(c.lostAt); c.session == nil && (lost > orphanLife || c.revoked && lost > revokedLife) {
			m.dropClient(c)
		}
	}
}

func (m *Mesh) restartLinks(p *peer) {
	for _, l := range p.links {
		m.restart(l)
	}
}

func (m *Mesh) learnRails(p *peer, now control.Rails) {
	// A port that we knew in use, and that has not come back after its node
	// restarted, is down and not merely spare.
	wasUsed := map[string]bool{}
	for _, old := range p.rails.List {
		wasUsed[old.Name] = !old.Unused
	}
	for i, rail := range now.List {
		now.List[i].Unused = rail.Unused && !wasUsed[rail.Name]
	}
	p.rails = now
	m.relink(p)
}
