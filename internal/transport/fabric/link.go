//go:build fabric

package fabric

// #include "ofi.h"
import "C"

import (
	"errors"
	"unsafe"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/messages"
)

// address is what each end tells the other over control.
type address struct {
	Provider string `json:"provider"`
	messages.Target
	messages.Identity                 // of a datagram endpoint
	Port              uint16          `json:"port,omitempty"` // of a responder's listener
	Token             transport.Token `json:"token,omitzero"`
}

func (r *rail) decode(encoded []byte) (address, error) {
	peer, err := transport.DecodeAddress[address](encoded)
	if err == nil && peer.Provider != r.info.Provider {
		err = transport.ErrUnsupported.Because("one rail has provider %s and the other %.40q; give both the same",
			r.info.Provider, peer.Provider)
	}
	return peer, err
}

// link is the part that connectedLink and datagramLink have in common.
type link struct {
	*messages.Conn
	own    address
	revoke transport.Cleanup // ends the peer's access to the buffer
}

func (r *rail) supports(spec transport.Spec) error {
	switch missing := spec.Missing(r.info.Ops); {
	case missing != 0:
		return transport.ErrUnsupported.Because("the fabric transport has no %v on provider %s; use op send",
			missing, r.info.Provider)
	case C.size_t(spec.Size) > r.offer.ep_attr.max_msg_size:
		return transport.ErrUnsupported.Because("provider %s sends at most %d bytes; lower size",
			r.info.Provider, r.offer.ep_attr.max_msg_size)
	}
	return nil
}

// newLink makes one end of a link. shared is the endpoint of a datagram rail, and otherwise nil.
func (r *rail) newLink(spec transport.Spec, shared *C.struct_fid_ep) (*link, error) {
	if err := r.supports(spec); err != nil {
		return nil, err
	}
	most := transport.Granted{Sends: int(r.offer.tx_attr.size), Receives: int(r.offer.rx_attr.size)}
	if r.info.Provider != efa { // an injected send's failure names no link, which would then blame its peer's daemon
		most.Inline = int(r.offer.tx_attr.inject_size)
	}
	conn, err := r.NewConn(spec, most)
	if err != nil {
		return nil, err
	}
	l := &link{Conn: conn, own: address{Provider: r.info.Provider, Target: conn.OwnTarget(0, 0)}}
	err = r.registerLocal(conn, shared)
	if err == nil {
		err = l.expose(r, spec.Serves, shared)
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// registerLocal registers a buffer for this end's own use, if the provider needs that.
// cxi does not, but would then map the buffer within each timed operation.
func (r *rail) registerLocal(conn *messages.Conn, shared *C.struct_fid_ep) error {
	if r.offer.domain_attr.mr_mode&C.FI_MR_LOCAL == 0 && r.info.Provider != cxi {
		return nil
	}
	region, err := r.register(conn.Buffer, C.FI_SEND|C.FI_RECV|C.FI_READ|C.FI_WRITE, shared, &conn.Resources)
	if err == nil {
		conn.SetDescriptor(C.fi_mr_desc(region))
	}
	return err
}

// expose makes a key that allows what the peer does, and no more.
func (l *link) expose(r *rail, serves transport.Ops, shared *C.struct_fid_ep) error {
	var access C.uint64_t
	if serves.Has(transport.Write) {
		access |= C.FI_REMOTE_WRITE
	}
	if serves.Has(transport.Read) {
		access |= C.FI_REMOTE_READ
	}
	if access == 0 {
		return nil
	}
	region, err := r.register(l.Buffer, access, shared, &l.revoke)
	if err != nil {
		return err
	}
	var base uintptr
	if r.offer.domain_attr.mr_mode&C.FI_MR_VIRT_ADDR != 0 {
		base = uintptr(unsafe.Pointer(&l.Buffer[0]))
	}
	l.own.Target = l.OwnTarget(uint64(C.fi_mr_key(region)), uint64(base))
	return nil
}

func (r *rail) register(
	buffer []byte, access C.uint64_t, shared *C.struct_fid_ep, owner *transport.Cleanup,
) (*C.struct_fid_mr, error) {
	// Unless the provider chooses the key, it is as hard to guess as its size allows.
	bits := min(max(8*int(r.offer.domain_attr.mr_key_size), 32), 63)
	key := C.uint64_t(transport.RandomUint64() >> (64 - bits))
	var region *C.struct_fid_mr
	result := C.fi_mr_reg(r.domain, unsafe.Pointer(&buffer[0]), C.size_t(len(buffer)), access, 0, key, 0, &region, nil)
	if result == -C.FI_ENOMEM {
		return nil, transport.ErrNoResources.Because("cannot register %d bytes; "+
			"raise the limit on locked memory (LimitMEMLOCK, or ulimit -l)", len(buffer))
	}
	if err := check("fi_mr_reg", result); err != nil {
		return nil, err
	}
	owner.Add(closer(&region.fid))
	if r.offer.domain_attr.mr_mode&C.FI_MR_ENDPOINT == 0 {
		return region, nil
	}
	if err := check("fi_mr_bind", C.fi_mr_bind(region, &shared.fid, 0)); err != nil {
		return nil, err
	}
	return region, check("fi_mr_enable", C.fi_mr_enable(region))
}

func (l *link) Address() []byte { return transport.EncodeAddress(l.own) }

func (l *link) Close() error { return errors.Join(l.revoke.Close(), l.Conn.Close()) }
