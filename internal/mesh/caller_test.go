package mesh

import (
	"context"
	"crypto/rand"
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

// caller sends control requests one by one, from one node's address to another node.
type caller struct {
	*control.Session
	to     *testNode
	serial uint64
}

func (n *testNode) tryDial(to *testNode, role role) (*caller, error) {
	hello := control.Hello{Node: n.name, Instance: rand.Text(), Guest: role != daemon}
	dialer := control.Dialer{Hello: hello, Source: n.address, Network: n.network, Operator: role == operator}
	session, _, err := dialer.Dial(n.t.Context(), []netip.Addr{to.address}, controlPort)
	if err != nil {
		return nil, err
	}
	go func() {
		_ = session.Serve(n.t.Context(), func(context.Context, control.Request) control.Reply { return control.Reply{} })
	}()
	return &caller{Session: session, to: to}, nil
}

func (n *testNode) dial(to *testNode, role role) *caller {
	n.t.Helper()
	v, err := n.tryDial(to, role)
	if err != nil {
		n.t.Fatal(err)
	}
	return v
}

func (n *testNode) awaitSessions(count int) {
	n.t.Helper()
	n.await("clients to come or go", func() bool { return len(n.responder.sessions()) == count })
}

// ask returns the reason for which a request was refused, or "".
func (v *caller) ask(request control.Request) probe.Reason {
	_, err := v.Call(v.to.t.Context(), request)
	return probe.ReasonOf(err)
}

func (v *caller) expect(what string, got, want probe.Reason) {
	v.to.t.Helper()
	if got != want {
		v.to.t.Errorf("%s: the refusal is %q, want %q", what, got, want)
	}
}

// opening is a request for a new slot on rail r0.
func (v *caller) opening(spec probe.Spec) *control.Open {
	v.serial++
	offer := probe.Offer{Spec: spec, Route: probe.Route{From: v.Local().Addr(), To: v.Remote().Addr()}}
	return &control.Open{Handle: control.Handle{Slot: v.serial, Serial: v.serial}, Rail: "r0", Offer: offer}
}

func (v *caller) open(request *control.Open) probe.Reason {
	return v.ask(control.Request{Open: request})
}

func (v *caller) mustOpen(spec probe.Spec) control.Handle {
	v.to.t.Helper()
	request := v.opening(spec)
	v.expect("open", v.open(request), "")
	return request.Handle
}

func (v *caller) admit(handle control.Handle) probe.Reason {
	return v.ask(control.Request{Admit: &control.Admit{Handle: handle}})
}

func (v *caller) finish(handle control.Handle, bytes int64) {
	v.to.t.Helper()
	v.expect("finish", v.ask(control.Request{Finish: &control.Finish{Handle: handle, Bytes: bytes}}), "")
}

const manyTransfers = 10

// transfers counts how many, up to manyTransfers, are admitted one after another.
func (v *caller) transfers(handle control.Handle) (count int) {
	for ; count < manyTransfers && v.admit(handle) == ""; count++ {
		v.finish(handle, transferSpec.Bytes)
	}
	return count
}
