package verbs

// #include "wrappers.h"
import "C"

import (
	"fmt"
	"math/bits"
	"net/netip"
	"unsafe"
)

// Capacity is the size of a queue pair.
type Capacity struct {
	Sends    int
	Receives int
	Inline   int // bytes
}

// QueuePair is a reliable-connected queue pair with one buffer to a request
// and selective signalling.
type QueuePair struct {
	Number uint32
	// Capacity is what was asked for, lowered to what the device gave.
	Capacity Capacity

	device *Device
	qp     *C.struct_ibv_qp
}

// NewQueuePair makes a queue pair as near to want as the device allows.
func (p *Domain) NewQueuePair(cq *CompletionQueue, want Capacity) (*QueuePair, error) {
	limit := p.device.Limits.QueueDepth
	want.Sends, want.Receives = min(want.Sends, limit), min(want.Receives, limit)
	qp, err := p.createQueuePair(cq, want)
	if err == nil || want.Inline == 0 {
		return qp, err
	}

	// The inline limit cannot be queried, so search for it. Any error may mean
	// too much: bnxt_re refuses without setting errno. One with another cause
	// comes back at size 0.
	fits, tooLarge := 0, want.Inline
	for tooLarge-fits > 1 {
		want.Inline = (fits + tooLarge) / 2
		trial, err := p.createQueuePair(cq, want)
		if err != nil {
			tooLarge = want.Inline
			continue
		}
		if err := trial.Close(); err != nil {
			return nil, err
		}
		fits = want.Inline
	}
	want.Inline = fits
	return p.createQueuePair(cq, want)
}

func (p *Domain) createQueuePair(cq *CompletionQueue, want Capacity) (*QueuePair, error) {
	attr := C.struct_ibv_qp_init_attr{
		send_cq: cq.cq,
		recv_cq: cq.cq,
		qp_type: C.IBV_QPT_RC,
		cap: C.struct_ibv_qp_cap{ // some providers refuse an empty queue
			max_send_wr:     C.uint32_t(max(want.Sends, 1)),
			max_recv_wr:     C.uint32_t(max(want.Receives, 1)),
			max_send_sge:    1,
			max_recv_sge:    1,
			max_inline_data: C.uint32_t(want.Inline),
		},
	}
	qp, errno := C.ibv_create_qp(p.pd, &attr)
	if qp == nil {
		return nil, failed("ibv_create_qp", errno)
	}
	want.Inline = min(want.Inline, int(attr.cap.max_inline_data))
	return &QueuePair{Number: uint32(qp.qp_num), Capacity: want, device: p.device, qp: qp}, nil
}

// Handle returns the struct ibv_qp.
func (q *QueuePair) Handle() unsafe.Pointer { return unsafe.Pointer(q.qp) }

// Init moves a new queue pair to INIT, where receives can be posted.
func (q *QueuePair) Init(port, pkeyIndex int, access Access) error {
	attr := C.struct_ibv_qp_attr{
		qp_state:        C.IBV_QPS_INIT,
		port_num:        C.uint8_t(port),
		pkey_index:      C.uint16_t(pkeyIndex),
		qp_access_flags: C.uint(access &^ RelaxedOrdering),
	}
	mask := C.int(C.IBV_QP_STATE | C.IBV_QP_PORT | C.IBV_QP_ACCESS_FLAGS)
	if !q.device.IWARP {
		mask |= C.IBV_QP_PKEY_INDEX
	}
	return check("move queue pair to INIT", C.ibv_modify_qp(q.qp, &attr, mask))
}

// Path leads to the other end of a connection.
type Path struct {
	Port         int
	QueuePair    uint32 // the peer's
	PSN          uint32 // the first that the peer sends
	MTU          int    // bytes; must be the same at both ends
	LID          uint16 // the peer's
	SourceBits   int    // of the local LID
	StaticRate   int    // an enum ibv_rate; 0 is the port's
	ServiceLevel int

	// GID is the peer's. If it is valid, packets carry a global header.
	GID          netip.Addr
	GIDIndex     int // the local entry
	HopLimit     int
	TrafficClass int
	FlowLabel    uint32
}

// ReadyToReceive moves the queue pair from INIT to RTR. rnrTimer is the coded
// pause that the peer is told to make when no receive is posted. On RoCE this
// blocks for up to a second while the kernel resolves the neighbour.
func (q *QueuePair) ReadyToReceive(path Path, readsIn, rnrTimer int) error {
	attr := C.struct_ibv_qp_attr{
		qp_state:           C.IBV_QPS_RTR,
		path_mtu:           C.enum_ibv_mtu(bits.Len(uint(path.MTU)) - 8),
		dest_qp_num:        C.uint32_t(path.QueuePair),
		rq_psn:             C.uint32_t(path.PSN),
		max_dest_rd_atomic: C.uint8_t(readsIn),
		min_rnr_timer:      C.uint8_t(rnrTimer),
		ah_attr: C.struct_ibv_ah_attr{
			port_num:      C.uint8_t(path.Port),
			dlid:          C.uint16_t(path.LID),
			src_path_bits: C.uint8_t(path.SourceBits),
			static_rate:   C.uint8_t(path.StaticRate),
			sl:            C.uint8_t(path.ServiceLevel),
		},
	}
	if path.GID.IsValid() {
		attr.ah_attr.is_global = 1
		attr.ah_attr.grh = C.struct_ibv_global_route{
			dgid:          path.GID.As16(),
			sgid_index:    C.uint8_t(path.GIDIndex),
			hop_limit:     C.uint8_t(path.HopLimit),
			traffic_class: C.uint8_t(path.TrafficClass),
			flow_label:    C.uint32_t(path.FlowLabel),
		}
	}
	const mask = C.IBV_QP_STATE | C.IBV_QP_AV | C.IBV_QP_PATH_MTU | C.IBV_QP_DEST_QPN | C.IBV_QP_RQ_PSN |
		C.IBV_QP_MAX_DEST_RD_ATOMIC | C.IBV_QP_MIN_RNR_TIMER
	result := C.ibv_modify_qp(q.qp, &attr, mask)
	if result == 0 {
		return nil
	}
	peer := fmt.Sprintf("LID %d", path.LID)
	if path.GID.IsValid() {
		peer = fmt.Sprintf("%v from GID index %d", path.GID.Unmap(), path.GIDIndex)
	}
	return check("move queue pair to RTR towards "+peer, result)
}

// Sending is how a queue pair sends and retries.
type Sending struct {
	PSN        uint32
	AckTimeout int // 4.096 µs × 2^n; 0 waits for ever
	Retries    int
	RNRRetries int // 7 retries for ever
	ReadsOut   int
}

// ReadyToSend moves the queue pair from RTR to RTS.
func (q *QueuePair) ReadyToSend(s Sending) error {
	attr := C.struct_ibv_qp_attr{
		qp_state:      C.IBV_QPS_RTS,
		sq_psn:        C.uint32_t(s.PSN),
		timeout:       C.uint8_t(s.AckTimeout),
		retry_cnt:     C.uint8_t(s.Retries),
		rnr_retry:     C.uint8_t(s.RNRRetries),
		max_rd_atomic: C.uint8_t(s.ReadsOut),
	}
	const mask = C.IBV_QP_STATE | C.IBV_QP_SQ_PSN | C.IBV_QP_TIMEOUT | C.IBV_QP_RETRY_CNT | C.IBV_QP_RNR_RETRY |
		C.IBV_QP_MAX_QP_RD_ATOMIC
	return check("move queue pair to RTS", C.ibv_modify_qp(q.qp, &attr, mask))
}

// Close destroys the queue pair. It blocks until the device's events that
// concern it have been taken.
func (q *QueuePair) Close() error { return check("ibv_destroy_qp", C.ibv_destroy_qp(q.qp)) }
