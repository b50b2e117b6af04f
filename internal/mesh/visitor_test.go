package mesh

import (
	"context"
	"crypto/rand"
	"net"
	"net/netip"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

var (
	pingSpec     = probe.Defaults(probe.Latency, probe.Send)
	setupSpec    = probe.Defaults(probe.CM, "")
	transferSpec = func() probe.Spec {
		spec := probe.Defaults(probe.Bandwidth, probe.Send)
		spec.MaxDuration, spec.Timeout = time.Minute, time.Minute // its turn outlasts a test
		return spec
	}()
)

type visitorRole int

const (
	asDaemon visitorRole = iota
	asGuest
	asOperator
)

// visitor speaks control by hand, from one node's address to another node.
type visitor struct {
	*control.Session
	to     *node
	serial uint64
}

// privileged is a connection that seems to come from a port that only root can bind.
type privileged struct{ net.Conn }

func (p privileged) RemoteAddr() net.Addr {
	return &net.TCPAddr{IP: p.Conn.RemoteAddr().(*net.TCPAddr).IP, Port: 1023}
}

func (n *node) tryVisit(to *node, role visitorRole) (*visitor, error) {
	door := to.address
	if m := to.Mesh; role == asOperator {
		door = to.sideDoor(func(conn net.Conn) { m.greet(m.life, privileged{conn}) })
	}
	dialer := control.Dialer{Hello: control.Hello{Node: n.name, Instance: rand.Text(), Guest: role != asDaemon}, Source: n.address.Addr()}
	session, _, err := dialer.Dial(n.t.Context(), []netip.Addr{door.Addr()}, door.Port())
	if err != nil {
		return nil, err
	}
	go func() {
		_ = session.Serve(n.t.Context(), func(context.Context, control.Request) control.Reply { return control.Reply{} })
	}()
	return &visitor{Session: session, to: to}, nil
}

func (n *node) visit(to *node, role visitorRole) *visitor {
	n.t.Helper()
	v, err := n.tryVisit(to, role)
	if err != nil {
		n.t.Fatal(err)
	}
	return v
}

func (n *node) awaitSessions(count int) {
	n.t.Helper()
	n.await("clients to come or go", func() bool {
		n.mu.Lock()
		defer n.mu.Unlock()
		return len(n.clientSessions()) == count
	})
}

// ask returns the reason for which a request was refused, or "".
func (v *visitor) ask(request control.Request) probe.Reason {
	if _, refusal := v.Call(v.to.t.Context(), request); refusal != nil {
		return refusal.Reason
	}
	return ""
}

func (v *visitor) expect(what string, got, want probe.Reason) {
	v.to.t.Helper()
	if got != want {
		v.to.t.Errorf("%s: the refusal is %q, want %q", what, got, want)
	}
}

// opening is a request for a new slot on rail r0.
func (v *visitor) opening(spec probe.Spec) *control.Open {
	v.serial++
	return &control.Open{Handle: control.Handle{Slot: v.serial, Serial: v.serial}, Rail: "r0", Spec: spec, From: v.Local().Addr(), To: v.Remote().Addr()}
}

func (v *visitor) open(request *control.Open) probe.Reason {
	return v.ask(control.Request{Open: request})
}

func (v *visitor) mustOpen(spec probe.Spec) control.Handle {
	v.to.t.Helper()
	request := v.opening(spec)
	v.expect("open", v.open(request), "")
	return request.Handle
}

func (v *visitor) admit(handle control.Handle) probe.Reason {
	return v.ask(control.Request{Admit: &control.Admit{Handle: handle}})
}

func (v *visitor) finish(handle control.Handle, bytes int64) {
	v.to.t.Helper()
	v.expect("finish", v.ask(control.Request{Finish: &control.Finish{Handle: handle, Bytes: bytes}}), "")
}

const manyTransfers = 10

// transfers counts how many, up to manyTransfers, are admitted one after another.
func (v *visitor) transfers(handle control.Handle) (count int) {
	for ; count < manyTransfers && v.admit(handle) == ""; count++ {
		v.finish(handle, transferSpec.Bytes)
	}
	return count
}
