package mesh

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/rails"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

var errUnplugged = transport.ErrSpare.Because("the cable is out")

// fakeHost has tcp rails that can be unplugged, and discovered as if they were ports.
type fakeHost struct {
	real   *rails.Host
	open   atomic.Int32 // endpoints
	broken string       // a rail that has a cable and cannot be opened

	mu        sync.Mutex
	ports     []string
	unplugged map[string]bool
	lose      map[string]context.CancelCauseFunc
}

func newFakeHost(host *rails.Host) *fakeHost {
	return &fakeHost{real: host, unplugged: map[string]bool{}, lose: map[string]context.CancelCauseFunc{}}
}

func (h *fakeHost) install(ports ...string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ports = append(h.ports, ports...)
}

func (h *fakeHost) setPlugged(rail string, plugged bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.unplugged[rail] = !plugged
	if lose := h.lose[rail]; lose != nil && !plugged {
		lose(errUnplugged)
	}
}

func (h *fakeHost) Discover() (found []config.Rail, problem error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, name := range h.ports {
		found = append(found, config.Rail{Name: name, PortConfig: probe.PortConfig{Transport: probe.TransportTCP}})
	}
	if len(found) == 0 {
		problem = errors.New("no device")
	}
	return found, problem
}

func (h *fakeHost) Open(rail config.Rail) (transport.Endpoint, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.unplugged[rail.Name] {
		return nil, errUnplugged
	}
	if rail.Name == h.broken {
		return nil, errors.New("no subnet manager")
	}
	endpoint, err := h.real.Open(rail)
	if err != nil {
		return nil, err
	}
	h.open.Add(1)
	cable, lose := context.WithCancelCause(context.Background())
	h.lose[rail.Name] = lose
	return &fakeEndpoint{endpoint, h, cable}, nil
}

type fakeEndpoint struct {
	transport.Endpoint
	host  *fakeHost
	cable context.Context
}

func (e *fakeEndpoint) Watch(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-e.cable.Done():
		return context.Cause(e.cable)
	}
}

func (e *fakeEndpoint) Close() error {
	e.host.open.Add(-1)
	return e.Endpoint.Close()
}

// results is a Recorder that keeps every run, in order.
type results struct {
	mu   sync.Mutex
	runs []run

	setupFailures atomic.Int32
}

type run struct {
	probe  string
	reason probe.Reason
}

// record takes nil for a failed step.
func (r *results) record(id probe.LinkID, result *probe.Result) {
	if result == nil {
		r.setupFailures.Add(1)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.runs = append(r.runs, run{id.Probe, result.Reason})
}

// ended returns the runs that ended for a reason, or "" for success.
func (r *results) ended(reason probe.Reason) []run {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.runs), func(r run) bool { return r.reason != reason })
}

// sideDoor listens on another port of the node's address until the test ends.
func (n *node) sideDoor(handle func(net.Conn)) netip.AddrPort {
	listener, err := net.Listen("tcp", netip.AddrPortFrom(n.address.Addr(), 0).String())
	if err != nil {
		n.t.Fatal(err)
	}
	n.t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go handle(conn)
		}
	}()
	return listener.Addr().(*net.TCPAddr).AddrPort()
}

// proxy carries control from one node to another. While it is cut it hangs up,
// which unlike a refusal says nothing about the daemon.
type proxy struct {
	mu    sync.Mutex
	cut   bool
	conns []net.Conn
}

func newProxy(from, to *node) *proxy {
	p := &proxy{}
	from.peers[to.name] = to.sideDoor(func(near net.Conn) {
		defer near.Close()
		if !p.carry(near) {
			return
		}
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: from.address.Addr().AsSlice()}}
		far, err := dialer.Dial("tcp", to.address.String())
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(far, near)
			far.Close()
		}()
		_, _ = io.Copy(near, far)
	})
	return p
}

func (p *proxy) carry(conn net.Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns = append(p.conns, conn)
	return !p.cut
}

func (p *proxy) setCut(cut bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		conn.Close()
	}
	p.cut, p.conns = cut, nil
}
