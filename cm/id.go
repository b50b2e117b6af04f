package cm

/*
#include <stdlib.h>
#include <rdma/rdma_cma.h>
*/
import "C"

import (
	"net/netip"
	"time"
	"unsafe"

	"github.com/rdmaprobed/rdmaprobed/verbs"
)

// ID is one end of a connection, or a listener. Its methods start a step and
// return; the step's end is an event on the channel. Close must not run beside
// another method.
type ID struct {
	channel *Channel
	id      *C.struct_rdma_cm_id
}

// NewID makes an ID in the TCP port space.
func (c *Channel) NewID() (*ID, error) {
	var raw *C.struct_rdma_cm_id
	result, errno := C.rdma_create_id(c.channel, &raw, nil, C.RDMA_PS_TCP)
	if err := check("rdma_create_id", result, errno); err != nil {
		return nil, err
	}
	return c.adopt(raw), nil
}

// SetTOS sets the type of service. Call it before ResolveRoute.
func (i *ID) SetTOS(tos uint8) error {
	result, errno := C.rdma_set_option(i.id, C.RDMA_OPTION_ID, C.RDMA_OPTION_ID_TOS, unsafe.Pointer(&tos), 1)
	return check("rdma_set_option(TOS)", result, errno)
}

// Bind binds the ID to a local address, and so to a device.
func (i *ID) Bind(local netip.AddrPort) error {
	result, errno := C.rdma_bind_addr(i.id, sockaddr(local))
	return check("rdma_bind_addr", result, errno)
}

// Device names the device that the ID is bound to, or is "".
func (i *ID) Device() string {
	if i.id.verbs == nil {
		return ""
	}
	return C.GoString(C.ibv_get_device_name(i.id.verbs.device))
}

// Listen makes a bound ID raise ConnectRequest events.
func (i *ID) Listen(backlog int) error {
	result, errno := C.rdma_listen(i.id, C.int(backlog))
	return check("rdma_listen", result, errno)
}

// ResolveAddress looks for the remote address's neighbour.
func (i *ID) ResolveAddress(local netip.Addr, remote netip.AddrPort, timeout time.Duration) error {
	source := sockaddr(netip.AddrPortFrom(local, 0))
	result, errno := C.rdma_resolve_addr(i.id, source, sockaddr(remote), C.int(timeout.Milliseconds()))
	return check("rdma_resolve_addr", result, errno)
}

// ResolveRoute looks for a path. On InfiniBand it asks the subnet administrator.
func (i *ID) ResolveRoute(timeout time.Duration) error {
	result, errno := C.rdma_resolve_route(i.id, C.int(timeout.Milliseconds()))
	return check("rdma_resolve_route", result, errno)
}

// Params are one end's half of a connection.
type Params struct {
	QueuePair   uint32
	ReadsIn     int
	ReadsOut    int
	Retries     int
	RNRRetries  int
	PrivateData []byte // at most 56 bytes
}

// with lends the parameters to a call in their C form.
func (p Params) with(call func(*C.struct_rdma_conn_param) error) error {
	private := C.CBytes(p.PrivateData)
	defer C.free(private)
	return call(&C.struct_rdma_conn_param{
		qp_num:              C.uint32_t(p.QueuePair),
		responder_resources: C.uint8_t(p.ReadsIn),
		initiator_depth:     C.uint8_t(p.ReadsOut),
		retry_count:         C.uint8_t(p.Retries),
		rnr_retry_count:     C.uint8_t(p.RNRRetries),
		private_data:        private,
		private_data_len:    C.uint8_t(len(p.PrivateData)),
	})
}

// Connect sends the request. The answer is ConnectResponse, after which the
// caller readies its queue pair and calls Establish; on iWARP it is Established.
// An unanswered request takes over a minute to fail by itself.
func (i *ID) Connect(params Params) error {
	return params.with(func(raw *C.struct_rdma_conn_param) error {
		result, errno := C.rdma_connect(i.id, raw)
		return check("rdma_connect", result, errno)
	})
}

// Accept answers a ConnectRequest, once the queue pair is ready.
func (i *ID) Accept(params Params) error {
	return params.with(func(raw *C.struct_rdma_conn_param) error {
		result, errno := C.rdma_accept(i.id, raw)
		return check("rdma_accept", result, errno)
	})
}

// Reject refuses a ConnectRequest.
func (i *ID) Reject() error {
	result, errno := C.rdma_reject(i.id, nil, 0)
	return check("rdma_reject", result, errno)
}

// Establish completes the handshake after a ConnectResponse.
func (i *ID) Establish() error {
	result, errno := C.rdma_establish(i.id)
	return check("rdma_establish", result, errno)
}

// Disconnect ends the connection, or answers the peer's Disconnect.
func (i *ID) Disconnect() error {
	result, errno := C.rdma_disconnect(i.id)
	return check("rdma_disconnect", result, errno)
}

func (i *ID) attributes(state C.enum_ibv_qp_state) (C.struct_ibv_qp_attr, error) {
	attr := C.struct_ibv_qp_attr{qp_state: state}
	var mask C.int
	result, errno := C.rdma_init_qp_attr(i.id, &attr, &mask)
	return attr, check("rdma_init_qp_attr", result, errno)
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

// Close destroys the ID. Destroy its queue pair first.
func (i *ID) Close() error {
	i.channel.forget(i.id)
	result, errno := C.rdma_destroy_id(i.id)
	return check("rdma_destroy_id", result, errno)
}
