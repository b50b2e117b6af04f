package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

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
// only in their example are folded into one finding.
type peerNote struct {
	level        Level
	what, remedy string
	example      string // which may be a peer's text
}

// checkPeers greets the peers that this node probes, as a guest that opens no link.
func (e *exam) checkPeers(ctx context.Context) {
	targets := plan.Select(e.config).Targets(e.self.Name)
	if !e.runs() { // which checkDaemon has said
		targets = slices.DeleteFunc(targets, func(p config.Peer) bool { return p.Name == e.self.Name })
	}
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	notes := make([][]peerNote, len(targets))
	var visits errgroup.Group
	visits.SetLimit(peersAtOnce)
	for i, peer := range targets {
		visits.Go(func() error { notes[i] = e.visit(ctx, peer); return nil })
	}
	_ = visits.Wait() // none fails
	e.findings = append(e.findings, fold(targets, notes)...)
}

func fold(peers []config.Peer, notes [][]peerNote) []Finding {
	var kinds []peerNote
	names, examples := map[peerNote][]string{}, map[peerNote]string{}
	for i, peer := range peers {
		for _, note := range notes[i] {
			kind := peerNote{level: note.level, what: note.what, remedy: note.remedy}
			if names[kind] == nil {
				kinds, examples[kind] = append(kinds, kind), note.example
			}
			names[kind] = append(names[kind], peer.Name)
		}
	}
	findings := make([]Finding, len(kinds))
	for i, kind := range kinds {
		findings[i] = found(kind.level, "peers", "%s: %s", some(names[kind]), kind.what).remedy(kind.remedy)
		if example := examples[kind]; example != "" && len(names[kind]) > 1 {
			findings[i].Detail += fmt.Sprintf(" (%s: %.300s)", names[kind][0], example)
		} else if example != "" {
			findings[i].Detail += fmt.Sprintf(" (%.300s)", example)
		}
	}
	return findings
}

func (e *exam) visit(ctx context.Context, peer config.Peer) []peerNote {
	failed := func(note peerNote) []peerNote {
		if deadline, _ := ctx.Deadline(); !time.Now().Before(deadline) { // cut short, so it proves nothing
			note = peerNote{level: Unknown, what: "not asked in time", remedy: "raise --timeout"}
		}
		return []peerNote{note}
	}
	addresses, err := e.machine.Resolve(ctx, peer.Host)
	if err != nil {
		return failed(peerNote{Problem, "the name does not resolve", "correct it, add it to DNS or /etc/hosts, or give the peer an address", explained(Problem, "", err.Error()).Detail})
	}
	if e.lacksSecret {
		if err := knock(ctx, addresses, peer.Port); err != nil {
			return failed(unreached(peer, err))
		}
		return []peerNote{e.hearsay(peer)}
	}
	dialer := control.Dialer{Hello: control.Hello{Node: e.self.Name, Instance: rand.Text(), Guest: true}, Source: e.source, Keyring: e.keyring}
	session, welcome, err := dialer.Dial(ctx, addresses, peer.Port)
	if err != nil {
		return failed(unreached(peer, err))
	}
	session.Close()
	return e.compare(peer, welcome)
}

// knock connects and hangs up, which a daemon does not count as a refused caller.
func knock(ctx context.Context, addresses []netip.Addr, port uint16) (err error) {
	dialer := net.Dialer{Timeout: control.HandshakeTimeout}
	for _, address := range addresses {
		var conn net.Conn
		if conn, err = dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(address, port).String()); err == nil {
			return conn.Close()
		}
	}
	return err
}

// hearsay is what can be said of a peer whose port is open, without the secret.
func (e *exam) hearsay(peer config.Peer) peerNote {
	if e.status != nil {
		for _, view := range e.status.Peers {
			switch {
			case view.Name != peer.Name:
			case view.ControlUp && view.Detail == "":
				return peerNote{level: OK, what: "the daemon here is in touch"}
			case view.Detail != "":
				return peerNote{Problem, "the daemon here cannot probe it", "run doctor as a user who may read secret_file", view.Detail}
			}
		}
	}
	return peerNote{level: Unknown, what: "the control port is open, but asking for rails takes the secret", remedy: "run doctor as a user who may read secret_file"}
}

func unreached(peer config.Peer, err error) peerNote {
	refusal, refused := errors.AsType[*control.Refusal](err)
	dial, unconnected := errors.AsType[*net.OpError](err)
	switch {
	case refused && (refusal.Reason == probe.PeerStopped || refusal.Reason == probe.NoResources):
		return peerNote{Unknown, "the daemon cannot answer now", "try again", refusal.Detail}
	case refused:
		return peerNote{Problem, "the daemon turns this node away", "give both nodes the same peers, secret and release, and reload them", refusal.Detail}
	case errors.Is(err, syscall.ECONNREFUSED):
		return peerNote{level: Problem, what: fmt.Sprintf("nothing listens on TCP port %d", peer.Port),
			remedy: "run `systemctl enable --now rdmaprobed` there; if it runs, check its control.listen and the firewall"}
	case unconnected && dial.Op == "dial":
		return peerNote{Problem, fmt.Sprintf("TCP port %d cannot be reached", peer.Port), "check that the host is up, and open the port in the firewalls between", err.Error()}
	default:
		return peerNote{Problem, fmt.Sprintf("TCP port %d is open, but no daemon answers", peer.Port), doctorThere, err.Error()}
	}
}
