//go:build psm2

package psm2

import (
	"context"
	"encoding/binary"
	"errors"
	"os"
	"unsafe"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/messages"
)

// address is what each end tells the other over control.
type address struct {
	messages.Target
	messages.Identity
	User int `json:"user"`
}

type conn struct {
	*messages.Conn
	endpoint  *endpoint
	initiator bool
}

func (e *endpoint) NewConn(_ context.Context, spec transport.Spec) (transport.Conn, error) {
	if missing := spec.Missing(transport.Send); missing != 0 {
		return nil, transport.ErrUnsupported.Because("the psm2 transport has no %v; use op send", missing)
	}
	made, err := e.Endpoint.NewConn(spec, transport.Granted{Sends: spec.Sends, Receives: spec.Receives})
	if err != nil {
		return nil, err
	}
	return conn{made, e, spec.Initiator}, nil
}

func (c conn) Address() []byte {
	return transport.EncodeAddress(address{c.OwnTarget(0, 0), c.endpoint.identity, os.Getuid()})
}

func (c conn) Connect(ctx context.Context, encoded []byte) error {
	e := c.endpoint
	peer, err := transport.DecodeAddress[address](encoded)
	if err != nil {
		return err
	}
	if len(peer.Name) != len(e.identity.Name) {
		return transport.ErrRejected.Because("the peer's address is malformed")
	}
	id := endpointID(binary.BigEndian.Uint64(peer.Name))
	if err := endpointID(e.rail.id).checkReachable(id); err != nil {
		return err
	}
	if peer.User != os.Getuid() {
		return transport.ErrUnsupported.Because("PSM2 joins only processes of one user id, and these have %d and %d; "+
			"run both as the same user", os.Getuid(), peer.User)
	}
	connect := func() (uint64, error) { return e.connections.connect(id) }
	number, err := e.Peers.Acquire(ctx, c.Conn, peer.Identity, connect)
	switch {
	case err == nil:
		c.SetPeer(number, peer.Target)
		c.Open(0, unsafe.Pointer(e.rail.mq))
	case errors.Is(err, errNoAnswer) && !c.initiator:
		// The initiator may mistake this endpoint for an earlier one, and only our address corrects that.
		return nil
	}
	return err
}
