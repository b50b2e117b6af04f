//go:build psm2

package psm2

// #include "datapath.h"
import "C"

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/dynlib"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/messages"
)

// pooledReceives are few, since the library matches more slowly from 65 on.
// It keeps a message that arrives before its receive.
const pooledReceives = 32

type endpoint struct {
	*messages.Endpoint
	adapter     adapter
	rail        *C.struct_psm_rail
	identity    messages.Identity
	connections connections
}

// sharedMemoryTaken allows one endpoint on the shared-memory device. Those are named
// after their process, so peers would confuse a second with the first, and crash.
var sharedMemoryTaken atomic.Bool

// Open opens a rail.
func Open(settings transport.Settings) (transport.Endpoint, error) {
	if err := load(); err != nil {
		return nil, err
	}
	found, err := findAdapter(settings.Selector, os.DirFS("/"), os.Getenv("PSM2_DEVICES"))
	if err != nil {
		return nil, err
	}
	if found.device != "" {
		if err := checkRoom(os.DirFS("/"), os.Getenv("PSM2_MAX_CONTEXTS_PER_JOB")); err != nil {
			return nil, err
		}
	}
	e := &endpoint{adapter: found, rail: (*C.struct_psm_rail)(C.malloc(C.sizeof_struct_psm_rail))}
	e.connections = connections{rail: e.rail, timedOut: map[endpointID]time.Time{}}
	dynlib.Guard(func() { err = e.open() })
	if err != nil {
		C.free(unsafe.Pointer(e.rail))
		return nil, err
	}
	name := binary.BigEndian.AppendUint64(nil, uint64(e.rail.id))
	e.identity = messages.Identity{Name: name, Instance: transport.NewToken()}
	if e.Endpoint, err = messages.NewEndpoint(unsafe.Pointer(e.rail), messages.NoDescriptor); err != nil {
		return nil, errors.Join(err, e.closeQueue())
	}
	register := func(*messages.Conn) error { return nil } // PSM2 needs no registration
	if err := e.Share(unsafe.Pointer(e.rail.mq), pooledReceives, register); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

func (e *endpoint) open() error {
	if err := start(); err != nil {
		return err
	}
	if e.adapter.device == "" && sharedMemoryTaken.Swap(true) {
		return errors.New("PSM2's shared-memory device can be opened only once; keep one such rail, and restart")
	}
	if err := check("psm2_ep_open", C.psm_open(e.rail, C.int(e.adapter.unit), C.int(e.adapter.port))); err != nil {
		sharedMemoryTaken.Store(false)
		return fmt.Errorf("%w; see that this user may open /dev/hfi1_*, and that jobs have left a context free", err)
	}
	return nil
}

func (e *endpoint) Info() transport.Info {
	return transport.Info{
		Device: e.adapter.device, Port: e.adapter.port, BytesPerSecond: e.adapter.bytesPerSecond,
		Connect: transport.ConnectExchange, Ops: transport.Send, NeedsPolling: true, Polled: true,
	}
}

// Watch ignores ErrOutdated on the shared-memory device, since that cannot be opened again.
func (e *endpoint) Watch(ctx context.Context) error {
	for {
		err := e.Maintain(ctx, e.recheck)
		if e.adapter.device != "" || !errors.Is(err, transport.ErrOutdated) {
			return err
		}
	}
}

func (e *endpoint) recheck() error {
	now := e.adapter
	if err := e.connections.outdated(); err != nil || now.device == "" {
		return err
	}
	if err := now.read(os.DirFS("/")); err != nil {
		return err
	}
	if now.lid != e.adapter.lid {
		return transport.ErrOutdated.Because("the port's LID changed from %s to %s", e.adapter.lid, now.lid)
	}
	return nil
}

func (e *endpoint) Counters() map[string]uint64 {
	var s C.psm2_mq_stats_t
	C.psm_statistics(e.rail, &s)
	return map[string]uint64{
		"rx_user_bytes": uint64(s.rx_user_bytes), "rx_user_num": uint64(s.rx_user_num),
		"rx_sys_bytes": uint64(s.rx_sys_bytes), "rx_sys_num": uint64(s.rx_sys_num),
		"rx_sysbuf_bytes": uint64(s.rx_sysbuf_bytes), "rx_sysbuf_num": uint64(s.rx_sysbuf_num),
		"tx_eager_bytes": uint64(s.tx_eager_bytes), "tx_eager_num": uint64(s.tx_eager_num),
		"tx_rndv_bytes": uint64(s.tx_rndv_bytes), "tx_rndv_num": uint64(s.tx_rndv_num),
		"tx_shm_num": uint64(s.tx_shm_num), "rx_shm_num": uint64(s.rx_shm_num),
		"tx_num": uint64(s.tx_num),
	}
}

// A connection joins two whole endpoints, so making another takes one of the adapter's contexts from jobs.
var errNoSetups = transport.ErrUnsupported.Because("PSM2 connects two rails once, and has no connections to set up")

func (e *endpoint) AcceptSetups(transport.Spec) (transport.Acceptor, error) { return nil, errNoSetups }

func (e *endpoint) TimeSetups(context.Context, transport.Spec, []byte) (transport.Timing, error) {
	return nil, errNoSetups
}

func (e *endpoint) Close() error { return e.Endpoint.Close(e.closeQueue) }

func (e *endpoint) closeQueue() error {
	defer C.free(unsafe.Pointer(e.rail))
	e.connections.close()
	return check("psm2_ep_close", C.psm_close(e.rail))
}
