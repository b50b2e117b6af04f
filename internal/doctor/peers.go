package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	peersAtOnce = 256
	doctorThere = "run `rdmaprobed doctor` there"
)

// peerNote is one thing to say of a peer. The notes of many peers that differ
// only in their example are merged into one finding.
type peerNote struct {
	level        Level
	what, remedy string
	example      string // may be a peer's text
}

// checkPeers greets the peers that this node probes, as a guest that opens no link.
func (c *checker) checkPeers(ctx context.Context) {
	targets := plan.Select(c.config).Targets(c.self.Name)
	if !c.daemonRuns() { // checkDaemon has reported that
		targets = slices.DeleteFunc(targets, func(p config.Peer) bool { return p.Name == c.self.Name })
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	if c.self.Host != "" {
		c.listed, _ = c.machine.Resolve(ctx, c.self.Host) // without them the kernel chooses
	}
	notes := make([][]peerNote, len(targets))
	remotes := make([]*plan.Remote, len(targets))
	var group errgroup.Group
	group.SetLimit(peersAtOnce)
	for i, peer := range targets {
		remotes[i] = &plan.Remote{Trials: map[plan.Pair]plan.Trial{}}
		group.Go(func() error {
			notes[i] = c.checkPeer(ctx, peer, remotes[i])
			return nil
		})
	}
	_ = group.Wait() // none fails
	for i, peer := range targets {
		if remotes[i].Known {
			remotes[i].Pairs = c.pairs(peer, remotes[i], remotes)
			notes[i] = append(notes[i], c.checkPairing(peer, remotes[i])...)
		}
	}
	c.addPeerNotes(targets, notes)
}

func (c *checker) addPeerNotes(peers []config.Peer, notes [][]peerNote) {
	var firsts []peerNote            // the first note of each kind
	names := map[peerNote][]string{} // by kind
	for i, peer := range peers {
		for _, note := range notes[i] {
			if names[note.kind()] == nil {
				firsts = append(firsts, note)
			}
			names[note.kind()] = append(names[note.kind()], peer.Name)
		}
	}
	for _, note := range firsts {
		affected := names[note.kind()]
		f := c.add(note.level, "peers", abbreviate(affected)+": "+note.what).remedy(note.remedy)
		if note.example != "" && len(affected) > 1 {
			f.Detail += fmt.Sprintf(" (%s: %.300s)", affected[0], note.example)
		} else if note.example != "" {
			f.Detail += fmt.Sprintf(" (%.300s)", note.example)
		}
	}
}

func (n peerNote) kind() peerNote { return peerNote{n.level, n.what, n.remedy, ""} }

// checkPeer gives ports the rails that the peer tells of.
func (c *checker) checkPeer(ctx context.Context, peer config.Peer, ports *plan.Remote) []peerNote {
	failed := func(note peerNote) []peerNote {
		if deadline, _ := ctx.Deadline(); !time.Now().Before(deadline) { // cut short, so it proves nothing
			note = peerNote{Unknown, "not asked in time", "raise --timeout", ""}
		}
		return []peerNote{note}
	}
	addresses, err := c.machine.Resolve(ctx, peer.Host)
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), "; ")
		return failed(peerNote{Problem, "the name does not resolve",
			"correct it, add it to DNS or /etc/hosts, or give the peer an address", cause})
	}
	if c.lacksSecret {
		if err := tryConnect(ctx, addresses, peer.Port); err != nil {
			return failed(explainDialError(peer, err))
		}
		return []peerNote{c.noteFromDaemon(peer)}
	}
	hello := control.Hello{Node: c.self.Name, Instance: rand.Text(), Guest: true}
	dialer := control.Dialer{Hello: hello, Source: c.source, Listed: c.listed, Keyring: c.keyring}
	session, welcome, err := dialer.Dial(ctx, addresses, peer.Port)
	if control.MayBeFirewall(err) && c.isBlocked(peer) {
		what := fmt.Sprintf("it %v %d", control.ErrBlocked, peer.Port)
		return failed(peerNote{Problem, what, api.ControlBlocked.Remedy(), ""})
	}
	if err != nil {
		return failed(explainDialError(peer, err))
	}
	session.Close()
	return c.checkWelcome(peer, welcome, ports)
}

// isBlocked reports whether the daemon has found a peer to run, though it cannot be dialed.
func (c *checker) isBlocked(peer config.Peer) bool {
	return slices.ContainsFunc(c.status.Peers, func(p api.PeerStatus) bool { return p.Name == peer.Name && p.Blocked })
}

// tryConnect connects and hangs up, which a daemon does not count as a refused caller.
func tryConnect(ctx context.Context, addresses []netip.Addr, port uint16) (err error) {
	dialer := net.Dialer{Timeout: control.HandshakeTimeout}
	for _, address := range addresses {
		var conn net.Conn
		conn, err = dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(address, port).String())
		if err == nil {
			return conn.Close()
		}
	}
	return err
}

// noteFromDaemon is for a peer whose port is open, when doctor lacks the secret to ask it more.
func (c *checker) noteFromDaemon(peer config.Peer) peerNote {
	const remedy = "run doctor as a user who may read secret_file"
	for _, known := range c.status.Peers {
		switch {
		case known.Name != peer.Name:
		case known.Detail != "":
			return peerNote{Problem, "the daemon here cannot probe it", remedy, known.Detail}
		case known.ControlUp:
			return peerNote{OK, "the daemon here is in touch", "", ""}
		}
	}
	return peerNote{Unknown, "the control port is open, but asking for rails takes the secret", remedy, ""}
}

func explainDialError(peer config.Peer, err error) peerNote {
	port := fmt.Sprintf("TCP port %d", peer.Port)
	refusal, refused := errors.AsType[*probe.Error](err)
	netErr, isNetErr := errors.AsType[*net.OpError](err)
	switch {
	case refused && (refusal.Reason == probe.PeerStopped || refusal.Reason == probe.NoResources):
		return peerNote{Unknown, "the daemon cannot answer now", "try again", refusal.Detail}
	case refused:
		return peerNote{Problem, "the daemon turns this node away",
			"give both nodes the same peers, secret and release, and reload them", refusal.Detail}
	case errors.Is(err, syscall.ECONNREFUSED):
		return peerNote{Problem, "nothing listens on " + port,
			"run `systemctl enable --now rdmaprobed` there; if it runs, check its control.listen and the firewall", ""}
	case isNetErr && netErr.Op == "dial":
		return peerNote{Problem, port + " cannot be reached",
			"check that the host is up, and open the port in the firewalls between", err.Error()}
	default:
		return peerNote{Problem, port + " is open, but no daemon answers", doctorThere, err.Error()}
	}
}
