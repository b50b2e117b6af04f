package rc

/*
#cgo CFLAGS: -I${SRCDIR}/..
#cgo LDFLAGS: -libverbs
#include "datapath.h"
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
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
	cleanup  transport.Cleanup

	handle     *C.struct_rc_endpoint
	domain     *verbs.Domain // of the connections that let no peer at their memory
	cq         *verbs.CompletionQueue
	buffers    transport.Shared[bufferKey, *verbs.Memory]
	blocking   *semaphore.Weighted
	neighbours *neighbours
	listeners  map[netip.Addr]*listener
	noCM       error // why rdma_cm cannot be used, if so

	mu        sync.Mutex
	cqEntries int // promised to connections
}

func (e *endpoint) choosePort() error {
	if e.settings.PCI != "" && e.settings.PCI != e.device.PCI() {
		return errNotSelected
	}
	unusable := errNotSelected
	for port := 1; port <= e.device.Limits.Ports; port++ {
		if e.settings.Port != 0 && e.settings.Port != port {
			continue
		}
		var err error
		if e.facts, e.attached, err = e.survey(port, nil); err == nil {
			return nil
		}
		if errors.Is(unusable, errNotSelected) {
			unusable = err
		}
	}
	return unusable
}

// survey reads a port's tables afresh, and its interfaces unless they are given.
func (e *endpoint) survey(number int, interfaces []transport.Interface) (portFacts, attachment, error) {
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

// ipoibPKey returns 0 if the interface names no partition.
func ipoibPKey(iface string) uint16 {
	text, _ := os.ReadFile(filepath.Join("/sys/class/net", iface, "pkey"))
	key, _ := strconv.ParseUint(strings.TrimSpace(string(text)), 0, 16)
	return uint16(key)
}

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
	if e.settings.Connect, err = connectMode(e.settings.Connect, e.device.IWARP); err != nil {
		return err
	}
	e.blocking, e.neighbours = semaphore.NewWeighted(blockingCalls), newNeighbours()
	if e.domain, err = e.device.NewDomain(); err != nil {
		return err
	}
	e.cleanup.Add(e.domain.Close)
	if e.cq, err = e.device.NewCompletionQueue(firstCQDepth); err != nil {
		return explainShortage(err, firstCQDepth*queueEntryBytes)
	}
	e.cleanup.Add(e.cq.Close)
	e.handle = C.rc_endpoint_new((*C.struct_ibv_cq)(e.cq.Handle()), C.bool(e.device.IWARP))
	if e.handle == nil {
		return transport.ErrNoResources
	}
	e.cleanup.Add(func() error { C.free(unsafe.Pointer(e.handle)); return nil })
	return e.listen(shared)
}

func (e *endpoint) listen(shared *transport.Shared[netip.AddrPort, *listener]) error {
	if len(e.attached.sources) == 0 {
		e.noCM = transport.ErrUnsupported.Because("rdma_cm needs an IP address on %s; configure IPoIB", e.device.Name)
	} else if trial, err := cm.NewChannel(); err != nil {
		e.noCM = transport.ErrUnsupported.Because("%w; load rdma_ucm and allow /dev/infiniband/rdma_cm", err)
	} else if err := trial.Close(); err != nil {
		return err
	}
	if e.noCM != nil || e.settings.CMPort == 0 {
		return nil
	}

	e.cleanup.Add(func() error { cm.ReleaseRemovedDevices(); return nil })
	e.listeners = map[netip.Addr]*listener{}
	for _, source := range e.attached.sources {
		address := netip.AddrPortFrom(source.scoped(source.prefix.Addr()), e.settings.CMPort)
		l, err := shared.Acquire(address, func() (*listener, error) { return newListener(address) })
		if err != nil {
			return err
		}
		e.cleanup.Add(func() error { return shared.Release(address) })
		e.listeners[source.prefix.Addr()] = l
	}
	return nil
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
		MTU: e.attached.mtu, BytesPerSecond: e.facts.port.BytesPerSecond,
		Connect: e.settings.Connect, Ops: operations(e.device.Limits, e.device.IWARP),
		Multipath: e.attached.gid.RoCEv2,
	}
	if e.facts.port.InfiniBand {
		info.LinkLayer = transport.InfiniBand
	}
	if gid := e.attached.gid; gid.Value.IsValid() {
		info.GID, info.GIDIndex = gid.Value.String(), gid.Index
	}
	for _, source := range e.attached.sources {
		if info.Addresses = append(info.Addresses, source.prefix); info.Interface == "" {
			info.Interface = source.iface
		}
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

// Watch also looks without being told to: Soft-RoCE raises no event when it is removed.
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
	_, now, err := e.survey(e.facts.port.Number, nil)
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
	if needed, most := e.cqEntries+entries, e.device.Limits.CompletionDepth; needed > most {
		return transport.ErrNoResources.Because("%s's completion queue holds %d entries; lower depth, rx_depth or qps", e.device.Name, most)
	} else if needed > e.cq.Depth() {
		if err := e.cq.Resize(min(cqGrowth*needed, most)); err != nil {
			return transport.ErrNoResources.Because("%w; lower depth, rx_depth or qps", err)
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

// block runs calls that may sleep in the kernel, a few at a time.
func (e *endpoint) block(ctx context.Context, calls func() error) error {
	if err := e.blocking.Acquire(ctx, 1); err != nil {
		return err
	}
	defer e.blocking.Release(1)
	return calls()
}
