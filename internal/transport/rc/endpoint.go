package rc

/*
#cgo CFLAGS: -I${SRCDIR}/..
#cgo LDFLAGS: -libverbs
#include "datapath.h"
*/
import "C"

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sync/semaphore"

	"github.com/rdmaprobed/rdmaprobed/cm"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/verbs"
)

const (
	// firstCQDepth holds the default probes of a few hundred peers.
	firstCQDepth = 4096
	// fixedCQDepth is for a device that cannot resize the queue. It holds over a hundred links that receive transfers.
	fixedCQDepth = 1<<16 - 1
	// cqGrowth is how many times its need a full completion queue grows to.
	cqGrowth = 2
	// blockingCalls bounds the threads that a rail ties up in the kernel.
	blockingCalls = 4
)

// endpoint is one port of a device, with the one completion queue of its links.
type endpoint struct {
	device   *verbs.Device
	settings transport.Settings
	facts    portFacts  // as of opening
	attached attachment // as of opening
	bond     bond       // as of opening
	cleanup  transport.Cleanup

	handle     *C.struct_rc_endpoint
	domain     *verbs.Domain // for the connections whose memory no peer may reach
	cq         *verbs.CompletionQueue
	buffers    transport.Shared[bufferKey, *verbs.Memory]
	blocking   *semaphore.Weighted
	neighbours *neighbours
	listeners  map[netip.Addr]*listener
	noCM       error // why rdma_cm cannot be used, if so

	mu        sync.Mutex
	cqEntries int // promised to connections
}

// findPort opens a device, and takes the first of its ports that is selected and usable.
func (e *endpoint) findPort(name string) (err error) {
	if e.device, err = openDevice(name); err != nil {
		return err
	}
	e.cleanup.Add(e.device.Close)
	if e.settings.PCI != "" && e.settings.PCI != e.device.PCI() {
		return errNotSelected
	}
	if !e.device.Limits.Reliable {
		return transport.ErrSpare.Because("%s has no reliable connections; "+
			"for EFA, set transport: fabric and provider: efa", name)
	}
	unusable := errNotSelected
	for port := 1; port <= e.device.Limits.Ports; port++ {
		if e.settings.Port != 0 && e.settings.Port != port {
			continue
		}
		facts, attached, err := e.readPort(port, nil)
		if err == nil {
			e.facts, e.attached = facts, attached
			e.bond = bondUnder(os.DirFS("/sys"), facts)
			e.settings.Connect, err = connectMode(e.settings.Connect, e.device.IWARP)
			return err
		}
		if errors.Is(unusable, errNotSelected) {
			e.facts, unusable = facts, err
		}
	}
	return unusable
}

// readPort reads a port's tables afresh, and its interfaces unless they are given.
func (e *endpoint) readPort(number int, interfaces []transport.Interface) (portFacts, attachment, error) {
	port, err := e.device.Port(number)
	facts := portFacts{device: e.device.Name, iwarp: e.device.IWARP, port: port, interfaces: interfaces}
	if err == nil && port.InfiniBand {
		facts.pkeys, err = e.partitions(number)
	}
	if err == nil && interfaces == nil {
		facts.interfaces, err = transport.Interfaces(facts.owns)
	}
	if err != nil {
		return facts, attachment{}, fmt.Errorf("%s port %d: %w", e.device.Name, number, err)
	}
	attached, err := facts.attach(e.settings, ipoibPKey)
	return facts, attached, err
}

// partitions reads the whole table only if the entry in use has changed, since
// each entry is a firmware query.
func (e *endpoint) partitions(port int) ([]uint16, error) {
	if e.attached.pkey != 0 {
		if key, err := e.device.PKey(port, e.attached.pkeyIndex); err == nil && key == e.attached.pkey {
			return e.facts.pkeys, nil
		}
	}
	return e.device.PKeys(port)
}

func ipoibPKey(iface string) uint16 { return transport.Interface{Name: iface}.PKey() }

// connectMode resolves "auto".
func connectMode(configured string, iwarp bool) (string, error) {
	switch {
	case iwarp && configured == transport.ConnectExchange:
		return "", errors.New("iWARP connects only through rdma_cm; set connect to cm or auto")
	case iwarp || configured == transport.ConnectCM:
		return transport.ConnectCM, nil
	default:
		return transport.ConnectExchange, nil
	}
}

func (e *endpoint) open(shared *transport.Shared[netip.AddrPort, *listener]) (err error) {
	e.blocking = semaphore.NewWeighted(blockingCalls)
	e.neighbours = newNeighbours()
	if e.domain, err = e.device.NewDomain(); err != nil {
		return err
	}
	e.cleanup.Add(e.domain.Close)
	if e.cq, err = e.newCompletionQueue(); err != nil {
		return explainShortage(err, firstCQDepth*queueEntryBytes)
	}
	e.cleanup.Add(e.cq.Close)
	e.handle = C.rc_endpoint_new((*C.struct_ibv_cq)(e.cq.Handle()), C.bool(e.device.IWARP))
	if e.handle == nil {
		return transport.ErrNoResources
	}
	e.cleanup.AddFunc(func() { C.free(unsafe.Pointer(e.handle)) })
	return e.listen(shared)
}

// newCompletionQueue finds out whether the device can resize a queue, since none says so.
// If not, the queue starts as large as memory allows, up to fixedCQDepth.
func (e *endpoint) newCompletionQueue() (*verbs.CompletionQueue, error) {
	cq, err := e.device.NewCompletionQueue(firstCQDepth / 4)
	if err != nil || cq.Resize(min(firstCQDepth, e.device.Limits.CompletionDepth)) == nil {
		return cq, err
	}
	if err := cq.Close(); err != nil {
		return nil, err
	}
	for depth := fixedCQDepth; ; depth /= 2 {
		if cq, err = e.device.NewCompletionQueue(depth); err == nil || depth <= firstCQDepth {
			return cq, err
		}
	}
}

func (e *endpoint) listen(shared *transport.Shared[netip.AddrPort, *listener]) error {
	e.noCM = e.checkCM()
	if e.noCM != nil || e.settings.CMPort == 0 {
		return nil
	}

	if e.device.PCI() == "" {
		e.cleanup.AddFunc(e.releaseIfRemoved)
	}
	e.listeners = map[netip.Addr]*listener{}
	for _, source := range e.attached.sources {
		address := netip.AddrPortFrom(source.scoped(source.prefix.Addr()), e.settings.CMPort)
		l, err := shared.Acquire(&e.cleanup, address, func() (*listener, error) { return newListener(address) })
		if err != nil {
			return err
		}
		e.listeners[source.prefix.Addr()] = l
	}
	return nil
}

// releaseIfRemoved is for a device in software, whose removal waits until librdmacm has closed it too.
// It is not done for a NIC, whose host may have hundreds of virtual functions for librdmacm to open.
func (e *endpoint) releaseIfRemoved() {
	if present, _ := verbs.Devices(); !slices.Contains(present, e.device.Name) { // after an error none is listed
		cm.ReleaseRemovedDevices()
	}
}

// checkCM says why rdma_cm cannot be used on the port, if it cannot.
func (e *endpoint) checkCM() error {
	if len(e.attached.sources) == 0 {
		return transport.ErrUnsupported.Because("rdma_cm needs an IP address on %s; configure IPoIB", e.device.Name)
	}
	trial, err := cm.NewChannel()
	if err != nil {
		return transport.ErrUnsupported.Because("%w; load rdma_ucm and allow /dev/infiniband/rdma_cm", err)
	}
	return trial.Close()
}

// scoped adds the interface to a link-local address, which means nothing without it.
func (s source) scoped(address netip.Addr) netip.Addr {
	if address.Is6() && address.IsLinkLocalUnicast() {
		return address.WithZone(s.iface)
	}
	return address
}

func (e *endpoint) Info() transport.Info {
	info := transport.Info{
		Device: e.device.Name, Port: e.facts.port.Number, LinkLayer: transport.Ethernet,
		MTU: e.attached.mtu, BytesPerSecond: cmp.Or(e.bond.bytesPerSecond, e.facts.port.BytesPerSecond),
		Connect: e.settings.Connect, Ops: operations(e.device.Limits, e.device.IWARP),
		Multipath: e.attached.gid.RoCEv2,
	}
	if e.facts.port.InfiniBand {
		info.LinkLayer, info.LID = transport.InfiniBand, int(e.attached.lid)
	}
	for _, gid := range e.facts.port.GIDs {
		info.GIDs = append(info.GIDs, gid.Value)
	}
	if gid := e.attached.gid; gid.Value.IsValid() {
		info.GID, info.GIDIndex = gid.Value.String(), gid.Index
	}
	for _, source := range e.attached.sources {
		info.Addresses = append(info.Addresses, source.prefix)
		info.Interface = cmp.Or(info.Interface, source.iface)
	}
	return info
}

func operations(limits verbs.Limits, iwarp bool) transport.Ops {
	ops := transport.Send | transport.Write
	if limits.ReadsOut > 0 && limits.ReadsIn > 0 {
		ops |= transport.Read
	}
	if limits.Atomics {
		ops |= transport.Atomic
	}
	if !iwarp { // some iWARP devices have immediates, but none says so
		ops |= transport.Immediate
	}
	return ops
}

func (e *endpoint) Handle() unsafe.Pointer        { return unsafe.Pointer(e.handle) }
func (e *endpoint) Wait(deadline time.Time) error { return e.cq.Wait(deadline) }
func (e *endpoint) Wake()                         { e.cq.Wake() }
func (e *endpoint) Close() error                  { return e.cleanup.Close() }

// Watch also rechecks the port on a timer, since Soft-RoCE raises no event when it is removed.
func (e *endpoint) Watch(ctx context.Context) error {
	for {
		quiet, cancel := context.WithTimeout(ctx, transport.RecheckInterval)
		event, err := e.device.NextEvent(quiet)
		cancel()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, context.DeadlineExceeded), err == nil && event.Port == e.facts.port.Number:
			err = e.recheck()
		case event.Fatal:
			err = fmt.Errorf("%s reports: %s", e.device.Name, event.Name)
		}
		if err != nil {
			return err
		}
	}
}

func (e *endpoint) recheck() error {
	for _, l := range e.listeners {
		if err := l.failure(); err != nil {
			return err
		}
	}
	_, now, err := e.readPort(e.facts.port.Number, nil)
	if err != nil {
		return err
	}
	if err := e.attached.outdatedBy(now); err != nil {
		return transport.ErrOutdated.Because("%s port %d: %w", e.device.Name, e.facts.port.Number, err)
	}
	return nil
}

// reserveCompletions keeps the queue large enough for every request that can
// be outstanding: each may be flushed, and an overrun kills the queue.
func (e *endpoint) reserveCompletions(entries int) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	needed := e.cqEntries + entries
	most := e.device.Limits.CompletionDepth
	if needed > most {
		return transport.ErrNoResources.Because("%s's completion queue holds %d entries; lower depth, rx_depth or qps",
			e.device.Name, most)
	}
	if needed > e.cq.Depth() {
		if err := e.cq.Resize(min(cqGrowth*needed, most)); err != nil {
			return transport.ErrNoResources.Because("%s's completion queue cannot grow beyond %d entries (%w); "+
				"lower depth, rx_depth or qps", e.device.Name, e.cq.Depth(), err)
		}
	}
	e.cqEntries += entries
	return nil
}

func (e *endpoint) releaseCompletions(entries int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.cqEntries -= entries
}

// runBlocking runs calls that may sleep in the kernel, a few at a time.
func (e *endpoint) runBlocking(ctx context.Context, calls func() error) error {
	if err := e.blocking.Acquire(ctx, 1); err != nil {
		return err
	}
	defer e.blocking.Release(1)
	return calls()
}
