package mesh

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	maxRedialPause = 2 * time.Second
	// orphanMargin is how long before the responder's orphanTimeout this end closes
	// its links, so that their end is no failure.
	orphanMargin = 30 * time.Second
)

// errConnecting is why control is down until the first dial ends.
var errConnecting = probe.Errorf(probe.NoControl, "connecting")

// peer is a node that this one probes.
type peer struct {
	config.Peer
	cancel  context.CancelFunc // stops its dialing
	removed bool               // from the config

	session    *control.Session // nil while control is down
	controlErr error            // why control is down
	lostAt     time.Time        // when control was lost; zero once its links have been closed for that

	instance string // of its daemon's process
	rails    control.Rails
	links    map[probe.LinkID]*link

	ports       pairing
	inspections map[plan.Pair]*inspection
	routes      map[routeID]*tracedRoute
}

// portsChanged forgets what may no longer hold once a port at either end has been opened or closed.
func (peer *peer) portsChanged() {
	peer.ports.forgetSilence()
	peer.ports.retryPause = 0
	clear(peer.inspections)
}

// updatePeers makes the peers those of the settings.
func (p *prober) updatePeers() {
	old := map[string]*peer{}
	for _, peer := range p.peers {
		old[peer.Name] = peer
	}
	p.peers, p.remotes = nil, nil
	for _, target := range p.applied.targets {
		peer := old[target.Name]
		delete(old, target.Name)
		if peer == nil {
			peer = p.addPeer(target)
		}
		moved := peer.Host != target.Host || peer.Port != target.Port
		if peer.session != nil && (moved || !p.applied.keyring.Accepts(peer.session)) {
			peer.session.Close() // if the same daemon answers the next dial, its links stay
		}
		peer.Peer = target
		p.peers, p.remotes = append(p.peers, peer), append(p.remotes, &peer.ports.Remote)
	}
	for _, peer := range old {
		p.removePeer(peer)
	}
}

func (p *prober) addPeer(target config.Peer) *peer {
	ctx, cancel := context.WithCancel(p.ctx)
	added := &peer{
		Peer: target, cancel: cancel, controlErr: errConnecting,
		links: map[probe.LinkID]*link{}, inspections: map[plan.Pair]*inspection{},
		routes: map[routeID]*tracedRoute{},
	}
	added.ports.Trials, added.ports.identities = map[plan.Pair]plan.Trial{}, map[plan.Pair]string{}
	p.workers.Go(func() { p.keepControl(ctx, added) })
	return added
}

func (p *prober) removePeer(peer *peer) {
	peer.removed = true
	p.observe(health.Observation{Time: p.clock.Now(), Subject: api.Subject{Peer: peer.Name}, Gone: true})
	for _, l := range peer.links {
		p.removeLink(l)
	}
	session := peer.session
	p.workers.Go(func() {
		if session != nil {
			p.announce([]*control.Session{session}, goodbye)
		}
		peer.cancel()
	})
}

// sessions returns those that this node has dialed. Any goroutine may call it.
func (p *prober) sessions() (sessions []*control.Session) {
	p.call(func() {
		for _, peer := range p.peers {
			if peer.session != nil {
				sessions = append(sessions, peer.session)
			}
		}
	})
	return sessions
}

// keepControl holds a control connection to a peer until ctx ends. It runs on a goroutine of its own.
func (p *prober) keepControl(ctx context.Context, peer *peer) {
	// onProber leaves out what would change a peer that has been removed.
	onProber := func(f func()) {
		p.call(func() {
			if !peer.removed {
				f()
			}
		})
	}
	var redial backoff
	for p.sleep(ctx, redial.next(maxRedialPause)) {
		var target config.Peer
		p.call(func() { target = peer.Peer })
		session, welcome, err := p.dial(ctx, target)
		if err == nil {
			connectedAt := p.clock.Now()
			onProber(func() { p.controlUp(peer, session, welcome) })
			err = session.Serve(ctx, func(_ context.Context, request control.Request) (reply control.Reply) {
				if request.Running != nil { // a prober that has stopped handles nothing
					reply = control.Refuse(errStopping)
				}
				onProber(func() { reply = p.handle(peer, session, request) })
				return reply
			})
			if p.clock.Now().Sub(connectedAt) > maxRedialPause {
				redial.reset()
			}
		}
		onProber(func() { p.controlFailed(peer, err) })
	}
}

func (p *prober) dial(ctx context.Context, target config.Peer) (*control.Session, control.Welcome, error) {
	addresses, err := p.directory.resolve(ctx, target.Host)
	if err != nil {
		return nil, control.Welcome{}, err
	}
	p.resolveSelf(ctx)
	dialer := p.dialer(control.Hello{Node: p.name, Instance: p.helloInstance})
	session, welcome, err := p.dialPeer(ctx, dialer, target, addresses)
	if probe.ReasonOf(err) == probe.NotListed { // this node's own address may have changed
		p.directory.markStale(p.settings.Load().self)
	}
	return session, welcome, err
}

// dialPeer tells a firewall from a dead daemon, which a dial alone cannot. Any goroutine may call it.
func (p *prober) dialPeer(
	ctx context.Context, dialer control.Dialer, peer config.Peer, addresses []netip.Addr,
) (*control.Session, control.Welcome, error) {
	began := time.Now()
	session, welcome, err := p.dialNamed(ctx, dialer, peer, addresses)
	isShutOut := func() bool { return control.MayBeFirewall(err) && p.callers.answersSince(ctx, peer.Name, began) }
	if !isShutOut() {
		return session, welcome, err
	}
	// A pause of either host also fails a dial, so only a failure between two answers counts.
	session, welcome, err = p.dialNamed(ctx, dialer, peer, addresses)
	if isShutOut() {
		err = probe.Errorf(probe.NoControl, "%s %w %d: %w", peer.Name, control.ErrBlocked, peer.Port, err)
	}
	return session, welcome, err
}

func (p *prober) controlUp(peer *peer, session *control.Session, welcome control.Welcome) {
	if !p.applied.keyring.Accepts(session) { // a reload overtook the handshake
		session.Close()
	}
	p.log.Info("control is up", zap.String("peer", peer.Name), zap.Stringer("address", session.Remote()))
	p.observeControl(peer, health.Control{Up: true})
	restarted := welcome.Instance != peer.instance
	peer.instance = welcome.Instance
	peer.session = session
	peer.controlErr = nil
	peer.lostAt = time.Time{}
	for _, l := range peer.links {
		if restarted || l.conn == nil && probe.ReasonOf(l.cause).Skip() {
			p.restart(l)
		}
	}
	p.setPeerRails(peer, welcome.Rails)
	if restarted {
		return
	}
	keep := control.Keep{Serial: p.serial}
	for _, l := range peer.links {
		if l.conn != nil || l.cancel != nil {
			keep.Slots = append(keep.Slots, l.slot)
		}
	}
	p.notify(session, control.Request{Keep: &keep})
}

// handle answers what a peer sends on the connection that this node dialed.
func (p *prober) handle(peer *peer, session *control.Session, request control.Request) control.Reply {
	switch {
	case request.Running != nil && p.stopping():
		return control.Refuse(errStopping)
	case peer.session != session, request.Running != nil:
	case request.Rails != nil:
		if request.Rails.Revision > peer.rails.Revision {
			p.setPeerRails(peer, *request.Rails)
		}
	case request.Recheck != nil:
		for id, l := range peer.links {
			if id.DstRail == request.Recheck.Rail {
				p.recheck(l, request.Recheck.Kind, p.clock.Now())
			}
		}
	case request.Goodbye != nil:
		p.controlDown(peer, probe.Errorf(probe.PeerStopped, "the daemon on %s was stopped", peer.Name))
		p.restartLinks(peer)
	default:
		return control.Unhandled()
	}
	return control.Reply{}
}

// controlFailed takes the error of a dial, or of a session that has ended.
func (p *prober) controlFailed(peer *peer, err error) {
	cause := dialError(peer.Peer, err)
	// The other ends are about to be freed, or are those of another node.
	if reason := probe.ReasonOf(cause); reason == probe.NotListed || reason == probe.Rejected {
		p.restartLinks(peer)
	}
	// A peer that said goodbye counts as stopped until its daemon answers again.
	_, answered := errors.AsType[*probe.Error](err)
	if answered || probe.ReasonOf(peer.controlErr) != probe.PeerStopped {
		p.controlDown(peer, cause)
	}
}

func (p *prober) controlDown(peer *peer, cause error) {
	now := p.clock.Now()
	reason := probe.ReasonOf(cause)
	changed := reason != probe.ReasonOf(peer.controlErr) || errors.Is(peer.controlErr, errConnecting)
	if changed && !p.stopping() {
		level := zap.WarnLevel
		if reason == probe.PeerStopped {
			level = zap.InfoLevel
		}
		p.log.Log(level, "control is down",
			zap.String("peer", peer.Name), zap.String("reason", string(reason)), zap.String("cause", cause.Error()))
	}
	if peer.session != nil {
		peer.lostAt = now
	}
	peer.session = nil
	peer.controlErr = cause
	p.observeControl(peer, health.Control{Reason: reason, Detail: cause.Error()})
}

func (p *prober) observeControl(peer *peer, state health.Control) {
	p.observe(health.Observation{Time: p.clock.Now(), Subject: api.Subject{Peer: peer.Name}, Control: state})
}

// closeOrphans closes the links whose other ends a peer without control is about to free.
func (p *prober) closeOrphans(peer *peer, now time.Time) {
	if peer.lostAt.IsZero() || now.Sub(peer.lostAt) <= orphanTimeout-orphanMargin {
		return
	}
	peer.lostAt = time.Time{}
	for _, l := range peer.links {
		p.disconnect(l)
	}
}

func (p *prober) restartLinks(peer *peer) {
	for _, l := range peer.links {
		p.restart(l)
	}
}

func (p *prober) setPeerRails(peer *peer, rails control.Rails) {
	// A port that was in use, and has not come back after its node restarted, is down and not spare.
	// It keeps its addresses, and so its partner.
	for i, rail := range rails.List {
		old, listed := plan.FindRail(peer.rails.List, rail.Name)
		rails.List[i].Spare = rail.Spare && (!listed || old.Spare)
		if listed && !rail.Up && rail.LinkLayer == "" {
			r := &rails.List[i]
			r.LinkLayer, r.Addresses, r.Interface, r.GID = old.LinkLayer, old.Addresses, old.Interface, old.GID
		}
	}
	peer.rails, peer.ports.Known = rails, true
	peer.portsChanged()
	p.pairsOutdated = true
	p.updateLinks(peer)
}
