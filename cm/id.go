package cm

/*
#include <stdlib.h>
#include <rdma/rdma_cma.h>
*/
import "C"

import (
	"fmt"
	"net/netip"
	"syscall"
	"time"
	"unsafe"

	"github.com/rdmaprobed/rdmaprobed/internal/sys/lifetime"
	"github.com/rdmaprobed/rdmaprobed/verbs"
)

// ID is one end of a connection, or a listener. Its methods start a step and
// return; the step's end is an event on the channel.
type ID struct {
	guard   lifetime.Guard
	channel *Channel
	id      *C.struct_rdma_cm_id
}

// NewID makes an ID in the TCP port space.
func (c *Channel) NewID() (*ID, error) {
	if err := c.guard.Use(); err != nil {
		return nil, err
	}
	defer c.guard.Done()
	var raw *C.struct_rdma_cm_id
	result, errno := C.rdma_create_id(c.channel, &raw, nil, C.RDMA_PS_TCP)
	if err := check("rdma_create_id", result, errno); err != nil {
		return nil, err
	}
	return c.newID(raw), nil
}

// call makes one call of the library on an ID that is open.
func (i *ID) call(name string, function func() (C.int, error)) error {
	if err := i.guard.Use(); err != nil {
		return err
	}
	defer i.guard.Done()
	result, errno := function()
	return check(name, result, errno)
}

// SetTOS sets the type of service, which is the DSCP times 4. Call it before ResolveRoute.
func (i *ID) SetTOS(tos uint8) error {
	return i.call("rdma_set_option(TOS)", func() (C.int, error) {
		result, errno := C.rdma_set_option(i.id, C.RDMA_OPTION_ID, C.RDMA_OPTION_ID_TOS, unsafe.Pointer(&tos), 1)
		return result, errno
	})
}

// Bind binds the ID to a local address, and so to a device.
func (i *ID) Bind(local netip.AddrPort) error {
	return i.call("rdma_bind_addr", func() (C.int, error) {
		result, errno := C.rdma_bind_addr(i.id, sockaddr(local))
		return result, errno
	})
}

// Device names the device that the ID is bound to, or is "".
func (i *ID) Device() string {
	if i.guard.Use() != nil {
		return ""
	}
	defer i.guard.Done()
	if i.id.verbs == nil {
		return ""
	}
	return C.GoString(C.ibv_get_device_name(i.id.verbs.device))
}

// Port is the number, from 1, of the device's port that the ID is bound to, or 0.
func (i *ID) Port() int {
	if i.guard.Use() != nil {
		return 0
	}
	defer i.guard.Done()
	return int(i.id.port_num)
}

// Listen makes a bound ID raise ConnectRequest events.
func (i *ID) Listen(backlog int) error {
	return i.call("rdma_listen", func() (C.int, error) {
		result, errno := C.rdma_listen(i.id, C.int(backlog))
		return result, errno
	})
}

// ResolveAddress finds the device and the next hop that lead to remote. If local
// is the zero Addr, the kernel's routes choose it.
func (i *ID) ResolveAddress(local netip.Addr, remote netip.AddrPort, timeout time.Duration) error {
	var source *C.struct_sockaddr
	if local.IsValid() {
		source = sockaddr(netip.AddrPortFrom(local, 0))
	}
	return i.call("rdma_resolve_addr", func() (C.int, error) {
		result, errno := C.rdma_resolve_addr(i.id, source, sockaddr(remote), C.int(timeout.Milliseconds()))
		return result, errno
	})
}

// ResolveRoute looks for a path. On InfiniBand it asks the subnet administrator.
func (i *ID) ResolveRoute(timeout time.Duration) error {
	return i.call("rdma_resolve_route", func() (C.int, error) {
		result, errno := C.rdma_resolve_route(i.id, C.int(timeout.Milliseconds()))
		return result, errno
	})
}

// Params are what one end tells the other as it connects or accepts.
type Params struct {
	QueuePair   uint32 // the Number of this end's queue pair
	ReadsIn     int    // the peer's reads that it serves at once
	ReadsOut    int    // its own reads outstanding at once
	Retries     int    // as in [verbs.Sending]
	RNRRetries  int
	PrivateData []byte // at most 56 bytes; it arrives in the peer's [Event]
}

// maxPrivateData is what fits in a request on InfiniBand and RoCE.
const maxPrivateData = 56

// toC returns the parameters in their C form. The caller frees private_data.
func (p Params) toC() (*C.struct_rdma_conn_param, error) {
	if len(p.PrivateData) > maxPrivateData {
		return nil, fmt.Errorf("%w: PrivateData has %d bytes, and at most %d fit",
			syscall.EINVAL, len(p.PrivateData), maxPrivateData)
	}
	return &C.struct_rdma_conn_param{
		qp_num:              C.uint32_t(p.QueuePair),
		responder_resources: C.uint8_t(p.ReadsIn),
		initiator_depth:     C.uint8_t(p.ReadsOut),
		retry_count:         C.uint8_t(p.Retries),
		rnr_retry_count:     C.uint8_t(p.RNRRetries),
		private_data:        C.CBytes(p.PrivateData),
		private_data_len:    C.uint8_t(len(p.PrivateData)),
	}, nil
}

// Connect sends the request. The answer is ConnectResponse, after which the
// caller readies its queue pair and calls Establish; on iWARP it is Established.
// An unanswered request takes over a minute to fail by itself.
func (i *ID) Connect(params Params) error {
	raw, err := params.toC()
	if err != nil {
		return err
	}
	defer C.free(raw.private_data)
	return i.call("rdma_connect", func() (C.int, error) {
		result, errno := C.rdma_connect(i.id, raw)
		return result, errno
	})
}

// Accept answers a ConnectRequest, once the queue pair is ready.
func (i *ID) Accept(params Params) error {
	raw, err := params.toC()
	if err != nil {
		return err
	}
	defer C.free(raw.private_data)
	return i.call("rdma_accept", func() (C.int, error) {
		result, errno := C.rdma_accept(i.id, raw)
		return result, errno
	})
}

// Reject refuses a ConnectRequest.
func (i *ID) Reject() error {
	return i.call("rdma_reject", func() (C.int, error) {
		result, errno := C.rdma_reject(i.id, nil, 0)
		return result, errno
	})
}

// Establish completes the handshake after a ConnectResponse.
func (i *ID) Establish() error {
	return i.call("rdma_establish", func() (C.int, error) {
		result, errno := C.rdma_establish(i.id)
		return result, errno
	})
}

// Disconnect ends the connection, or answers the peer's Disconnect.
func (i *ID) Disconnect() error {
	return i.call("rdma_disconnect", func() (C.int, error) {
		result, errno := C.rdma_disconnect(i.id)
		return result, errno
	})
}

func (i *ID) attributes(state C.enum_ibv_qp_state) (C.struct_ibv_qp_attr, error) {
	attr := C.struct_ibv_qp_attr{qp_state: state}
	var mask C.int
	err := i.call("rdma_init_qp_attr", func() (C.int, error) {
		result, errno := C.rdma_init_qp_attr(i.id, &attr, &mask)
		return result, errno
	})
	return attr, err
}

// Path returns the path for the move to RTR, after a ConnectRequest or a
// ConnectResponse. Its MTU is the initiator's, whatever this end can carry.
// iWARP has no path: its driver moves the queue pair.
func (i *ID) Path() (verbs.Path, error) {
	attr, err := i.attributes(C.IBV_QPS_RTR)
	if err != nil {
		return verbs.Path{}, err
	}
	path := verbs.Path{
		Port:         int(attr.ah_attr.port_num),
		QueuePair:    uint32(attr.dest_qp_num),
		PSN:          uint32(attr.rq_psn),
		MTU:          128 << attr.path_mtu,
		LID:          uint16(attr.ah_attr.dlid),
		SourceBits:   int(attr.ah_attr.src_path_bits),
		StaticRate:   int(attr.ah_attr.static_rate),
		ServiceLevel: int(attr.ah_attr.sl),
	}
	if header := attr.ah_attr.grh; attr.ah_attr.is_global != 0 {
		path.GID = netip.AddrFrom16(header.dgid)
		path.GIDIndex = int(header.sgid_index)
		path.HopLimit = int(header.hop_limit)
		path.TrafficClass = int(header.traffic_class)
		path.FlowLabel = uint32(header.flow_label)
	}
	return path, nil
}

// SendPSN returns the first sequence number for the move to RTS.
func (i *ID) SendPSN() (uint32, error) {
	attr, err := i.attributes(C.IBV_QPS_RTS)
	return uint32(attr.sq_psn), err
}

// Close destroys the ID. Close its queue pair first.
func (i *ID) Close() error {
	return i.guard.Close(func() error {
		i.channel.forget(i.id)
		result, errno := C.rdma_destroy_id(i.id)
		return check("rdma_destroy_id", result, errno)
	})
}
