package mesh

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/host"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// The fake ports take these times, all of them virtual.
const (
	roundTrip      = 10 * time.Microsecond
	setupTime      = time.Millisecond
	resendTime     = 67 * time.Millisecond
	retriesRunOut  = 500 * time.Millisecond
	bytesPerSecond = 1e9 / 8
)

var errUnplugged = transport.ErrSpare.Because("the cable is out")

// fakeHost has ports that only send, and that can be unplugged.
type fakeHost struct {
	address    netip.Addr
	responders *sync.Map // of the whole fabric, by address

	openPorts, openEnds   atomic.Int32
	asked                 atomic.Int32  // how often it has asked for a transfer
	load                  atomic.Int64  // bytes a second of other traffic
	blackHole             atomic.Bool   // nothing that it sends arrives
	mtu                   atomic.Int32  // of the ports that it opens from now on
	slowToGiveUp          atomic.Bool   // a probe's timeout passes before its retries run out
	deaf                  atomic.Bool   // nothing arrives at it
	routed, unrouted      atomic.Bool   // it has a route to every address, or to none; else to its own subnets
	deadPorts             sync.Map      // by name; no packet passes them
	hangs                 atomic.Bool   // its latency runs end only when their links are closed
	lossEvery, pauseEvery atomic.Int64  // one in so many latency runs from it or to it stalls
	runs                  atomic.Int64  // of latency links from it or to it
	delay                 atomic.Int64  // nanoseconds that it adds to the round trips from it and to it
	rate                  float64       // of its ports, if not bytesPerSecond; is set before the node starts
	infiniBand            string        // how its ports connect, if they are InfiniBand; is set before the node starts
	openTime              time.Duration // is set before the node starts
	// info may change what its ports say. It is set before the node starts.
	info func(*probe.PortInfo)
	// strictARP has it answer only for the interface that is asked, and ask for any address that it has no route to.
	strictARP  bool
	neighbours []*fakeHost // all hosts of the test
	// beforeConnect may fail a connect or a setup. It is set before the node starts.
	beforeConnect func(ctx context.Context, route probe.Route) error

	mu                  sync.Mutex
	installed           []string
	cables              map[string]cable // by rail; a port without one reaches all others
	openErr             map[string]error
	ports               map[string]*fakePort
	routers             func(route probe.Route) ([]netip.Addr, error) // nil for a flat network
	heard               map[string]config.SwitchPort
	signs               map[string]uint64
	traces, nicReadings atomic.Int32
	transfers           []int // the message size of each that it has run
}

func (h *fakeHost) install(ports ...string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.installed = append(h.installed, ports...)
}

// fail ends a rail's port, and makes it fail to open. A nil cause mends it.
func (h *fakeHost) fail(rail string, cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !errors.Is(cause, transport.ErrOutdated) {
		h.openErr[rail] = cause
	}
	if port := h.ports[rail]; port != nil && cause != nil {
		port.cancel(cause)
	}
}

func (h *fakeHost) transferSizes() []int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.transfers)
}

func (h *fakeHost) Discover() (found []config.Rail, problem error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, name := range h.installed {
		port := probe.PortConfig{Transport: probe.TransportTCP}
		if h.cables != nil {
			port.Transport = probe.TransportVerbs
		}
		found = append(found, config.Rail{Name: name, PortConfig: port})
	}
	if len(found) == 0 {
		problem = errors.New("no device")
	}
	return found, problem
}

func (h *fakeHost) InterfacesOf(rail config.Rail) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return []string{cmp.Or(h.cables[rail.Name].iface, "net-"+rail.Name)}
}

func (h *fakeHost) Names() []string { return []string{h.address.String(), "203.0.113.9", "real-name"} }

func (h *fakeHost) Pressure() (waiting, stolen float32) { return 0, 0 }

func (h *fakeHost) Open(rail config.Rail) (Port, error) {
	time.Sleep(h.openTime)
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.openErr[rail.Name]; err != nil {
		return nil, err
	}
	port := &fakePort{host: h, name: rail.Name, cable: h.cables[rail.Name], mtu: int(h.mtu.Load()), countedAt: time.Now()}
	port.ctx, port.cancel = context.WithCancelCause(context.Background())
	port.open, port.close = context.WithCancel(context.Background())
	h.ports[rail.Name] = port
	h.openPorts.Add(1)
	return port, nil
}

type fakePort struct {
	host      *fakeHost
	name      string
	cable     cable
	mtu       int
	ctx, open context.Context
	cancel    context.CancelCauseFunc
	close     context.CancelFunc
	resent    atomic.Uint64

	mu        sync.Mutex
	bytes     uint64
	countedAt time.Time
}

func (p *fakePort) Info() probe.PortInfo {
	addresses := []netip.Prefix{netip.PrefixFrom(p.host.address, 16)}
	info := probe.PortInfo{Addresses: addresses, MTU: p.mtu, BytesPerSecond: cmp.Or(p.host.rate, bytesPerSecond), SendOnly: true}
	if p.host.infiniBand != "" {
		info.LinkLayer, info.Connect = probe.InfiniBand, p.host.infiniBand
	}
	if p.host.info != nil {
		p.host.info(&info)
	}
	if p.cable.network != "" {
		info.Device, info.LinkLayer, info.Interface = p.name, probe.Ethernet, p.cable.iface
		info.Addresses = []netip.Prefix{p.cable.address}
		if p.host.routers != nil {
			info.Multipath, info.Connect = true, probe.ConnectExchange
		}
	}
	return info
}

func (p *fakePort) Context() context.Context     { return p.ctx }
func (p *fakePort) Counters() map[string]uint64  { return nil }
func (p *fakePort) Load(context.Context) float64 { return float64(p.host.load.Load()) }

func (p *fakePort) InSoftware() bool { return false }

func (p *fakePort) Totals() host.Totals {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.bytes += uint64(float64(p.host.load.Load()) * time.Since(p.countedAt).Seconds())
	p.countedAt = time.Now()
	return host.Totals{Bytes: [2]uint64{p.bytes + 1}, Counted: true, Resent: p.resent.Load()}
}

func (p *fakePort) Close() error {
	p.cancel(nil)
	p.close()
	p.host.openPorts.Add(-1)
	return nil
}

// fakeEnd is either end of a link.
type fakeEnd struct {
	port    *fakePort
	spec    probe.Spec
	address string
	open    context.Context
	close   context.CancelFunc
	other   *fakeEnd // of an initiator
}

func (p *fakePort) newEnd(spec probe.Spec, route probe.Route) (*fakeEnd, error) {
	switch {
	case p.ctx.Err() != nil:
		return nil, context.Cause(p.ctx)
	case spec.Kind != probe.CM && spec.Op != probe.Send:
		return nil, probe.Errorf(probe.Unsupported, "it only sends")
	case !route.From.IsValid():
		return nil, transport.ErrNoCommonAddress
	}
	end := &fakeEnd{port: p, spec: spec, address: rand.Text()}
	end.open, end.close = context.WithCancel(p.open)
	p.host.openEnds.Add(1)
	context.AfterFunc(end.open, func() {
		p.host.openEnds.Add(-1)
		p.host.responders.Delete(end.address)
	})
	return end, nil
}

func (p *fakePort) Accept(_ context.Context, offer probe.Offer) (Responder, error) {
	end, err := p.newEnd(offer.Spec, offer.Route)
	if err != nil {
		return nil, err
	}
	p.host.responders.Store(end.address, end)
	return end, nil
}

func (p *fakePort) Connect(ctx context.Context, spec probe.Spec, route probe.Route, via probe.Exchange) (Link, error) {
	if hook := p.host.beforeConnect; hook != nil {
		if err := hook(ctx, route); err != nil {
			return nil, err
		}
	}
	end, err := p.newEnd(spec, route)
	if err != nil {
		return nil, err
	}
	address, err := via(ctx, probe.Offer{Spec: spec, Route: route})
	if other, found := p.host.responders.Load(string(address)); found {
		end.other = other.(*fakeEnd)
	}
	if err != nil {
		end.close()
		return nil, err
	}
	return end, nil
}

func (p *fakePort) TimeSetups(ctx context.Context, spec probe.Spec, route probe.Route, via probe.Exchange) probe.Result {
	link, err := p.Connect(ctx, spec, route, via)
	if err != nil {
		return probe.Failed(spec, err)
	}
	defer link.Close()
	samples := slices.Repeat([]time.Duration{setupTime}, spec.Connections)
	return link.(*fakeEnd).deliver(setupTime, probe.Result{Attempts: spec.Connections, Samples: samples})
}

func (p *fakePort) Start(jobs []Job) {
	for _, job := range jobs {
		go func() { job.Done(new(job.Link.Run(context.Background()))) }()
	}
}

// deliver returns success after a while, if the other end can be reached.
func (e *fakeEnd) deliver(takes time.Duration, success probe.Result) probe.Result {
	if e.port.host.blackHole.Load() || e.other == nil || e.other.open.Err() != nil || e.other.port.host.deaf.Load() ||
		!e.port.reaches(e.other.port) {
		takes = retriesRunOut
		success = probe.Failed(e.spec, probe.Errorf(probe.RetryExceeded, "no answer"))
		if e.port.host.slowToGiveUp.Load() {
			takes = e.spec.Timeout
			success = probe.Failed(e.spec, probe.Errorf(probe.Timeout, "no completion"))
		}
	}
	select {
	case <-time.After(takes):
		return success
	case <-e.open.Done():
		return probe.Result{}
	}
}

func (e *fakeEnd) Run(context.Context) probe.Result {
	if e.port.host.hangs.Load() {
		<-e.open.Done()
	}
	samples := slices.Repeat([]time.Duration{roundTrip}, e.spec.Samples)
	result, takes := probe.Result{Attempts: e.spec.Samples, Samples: samples}, roundTrip
	for _, end := range []*fakeEnd{e, e.other} {
		if end == nil {
			continue
		}
		h := end.port.host
		run, lossEvery, pauseEvery := h.runs.Add(1), h.lossEvery.Load(), h.pauseEvery.Load()
		for i := range samples {
			samples[i] += time.Duration(h.delay.Load())
		}
		lost := lossEvery > 0 && run%lossEvery == 0
		if lost {
			e.port.resent.Add(1)
		}
		if lost || pauseEvery > 0 && run%pauseEvery == 0 {
			samples[0], result.Stalls, takes = resendTime, 1, resendTime
		}
	}
	return e.deliver(takes, result)
}

func (e *fakeEnd) Transfer(ctx context.Context, peer probe.TransferPeer) probe.Result {
	e.port.host.asked.Add(1)
	if err := peer.BeginTransfer(ctx, 0); err != nil {
		return probe.Failed(e.spec, err)
	}
	h := e.port.host
	h.mu.Lock()
	h.transfers = append(h.transfers, e.spec.Size)
	h.mu.Unlock()
	takes := time.Duration(float64(e.spec.Bytes) / bytesPerSecond * float64(time.Second))
	result := e.deliver(takes, probe.Result{Attempts: 1, Bytes: e.spec.Bytes, BytesPerSecond: bytesPerSecond})
	time.Sleep(roundTrip) // a Close that does not wait for it comes first
	peer.EndTransfer(ctx, result.Bytes, result.Reason != "" || ctx.Err() != nil)
	return result
}

func (e *fakeEnd) BeginTransfer(context.Context, uint64) error           { return nil }
func (e *fakeEnd) EndTransfer(context.Context, int64, bool) probe.Result { return probe.Result{} }
func (e *fakeEnd) Address() []byte                                       { return []byte(e.address) }
func (e *fakeEnd) Progress() int64                                       { return 0 }
func (e *fakeEnd) Retransmissions() (int, bool)                          { return 0, false }
func (e *fakeEnd) Inline() int                                           { return 0 }
func (e *fakeEnd) PathMTU() int                                          { return 1024 }
func (e *fakeEnd) Close() error                                          { e.close(); return nil }
