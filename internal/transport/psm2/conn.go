//go:build psm2

package psm2

// #include "datapath.h"
import "C"

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"time"
	"unsafe"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/messages"
)

const (
	// A connect that gets no answer holds the whole rail for 2 s. The rail then has
	// restAfterSilence for its other links, and that peer is spared for longer.
	restAfterSilence = time.Second
	spareSilentFor   = 30 * time.Second
	// formatBits of an endpoint's id say how to read the rest. The library exits on one that it does not know.
	formatBits = 0b111
)

// address is what each end tells the other over control.
type address struct {
	messages.Far
	messages.Identity
	User int `json:"user"`
}

type conn struct {
	*messages.Conn
	endpoint *endpoint
}

func (e *endpoint) NewConn(_ context.Context, spec transport.Spec) (transport.Conn, error) {
	if missing := (spec.Posts | spec.Serves) &^ transport.Send; missing != 0 {
		return nil, transport.ErrUnsupported.Because("the psm2 transport has no %v; use op send", missing)
	}
	made, err := e.Endpoint.NewConn(spec, transport.Granted{Sends: spec.Sends, Receives: spec.Receives})
	if err != nil {
		return nil, err
	}
	return conn{made, e}, nil
}

func (c conn) Address() []byte {
	return transport.EncodeAddress(address{c.Near(0, 0), c.endpoint.identity, os.Getuid()})
}

func (c conn) Connect(ctx context.Context, encoded []byte) error {
	e := c.endpoint
	peer, err := transport.DecodeAddress[address](encoded)
	if err != nil {
		return err
	}
	if len(peer.Name) != len(e.identity.Name) || (binary.BigEndian.Uint64(peer.Name)^uint64(e.rail.id))&formatBits != 0 {
		return transport.ErrUnsupported.Because("the two ends have PSM2 addresses of different formats; give both the same PSM2_ADDR_FMT")
	}
	if peer.User != os.Getuid() {
		return transport.ErrUnsupported.Because("PSM2 joins only processes of one user id, and these have %d and %d; run both as the same user", os.Getuid(), peer.User)
	}
	number, err := e.Peers.Acquire(ctx, c.Conn, peer.Identity, func(predecessor *uint64) (uint64, error) {
		return e.connect(C.psm2_epid_t(binary.BigEndian.Uint64(peer.Name)), predecessor)
	})
	if err == nil {
		c.Aim(number, peer.Far)
		c.Open(0, unsafe.Pointer(e.rail.mq))
	}
	return err
}

var errSilent = fmt.Errorf("psm2_ep_connect: no answer: %w", os.ErrDeadlineExceeded)

func (e *endpoint) connect(id C.psm2_epid_t, predecessor *uint64) (uint64, error) {
	if predecessor != nil { // a daemon that restarts often gets its old context, and so its old id
		C.psm_disconnect(e.rail, C.uint64_t(*predecessor))
	}
	maps.DeleteFunc(e.silent, func(_ C.psm2_epid_t, at time.Time) bool { return time.Since(at) > spareSilentFor })
	if _, spared := e.silent[id]; spared {
		return 0, errSilent
	}
	time.Sleep(time.Until(e.restedAt))
	var peer C.uint64_t
	switch result := C.psm_connect(e.rail, id, &peer); result {
	case C.PSM2_OK:
		return uint64(peer), nil
	case C.PSM2_TIMEOUT:
		e.silent[id], e.restedAt = time.Now(), time.Now().Add(restAfterSilence)
		return 0, errSilent
	default:
		return 0, transport.ErrUnreachable.Because("%w", check("psm2_ep_connect", result))
	}
}
