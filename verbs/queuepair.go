package verbs

// #include "wrappers.h"
import "C"

import (
	"fmt"
	"math/bits"
	"net/netip"
	"slices"
	"syscall"
	"unsafe"

	"github.com/rdmaprobed/rdmaprobed/internal/sys/lifetime"
)

// Capacity is the size of a queue pair.
type Capacity struct {
	Sends    int // outstanding at once, with writes and reads
	Receives int
	Inline   int // a send or write of up to this many bytes is copied into its request, which is quicker
}

// QueuePair is one end of a reliable connection. Its fields must not be changed.
type QueuePair struct {
	Number uint32
	// Capacity is what was asked for, lowered to what the device gave.
	Capacity Capacity

	guard  lifetime.Guard
	device *Device
	qp     *C.struct_ibv_qp
}

// NewQueuePair makes a queue pair as near to want as the device allows.
func (p *Domain) NewQueuePair(cq *CompletionQueue, want Capacity) (*QueuePair, error) {
	if err := p.guard.Use(); err != nil {
		return nil, err
	}
	defer p.guard.Done()
	if err := cq.guard.Use(); err != nil {
		return nil, err
	}
	defer cq.guard.Done()
	want.Sends = min(want.Sends, p.device.Limits.QueueDepth)
	want.Receives = min(want.Receives, p.device.Limits.QueueDepth)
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
	q := &QueuePair{Number: uint32(qp.qp_num), Capacity: want, device: p.device, qp: qp}
	q.guard.Open(&p.guard, &cq.guard)
	return q, nil
}

// Handle returns the struct ibv_qp for C code to post on. It is valid until Close.
// A request may have one buffer, and completes only if it is marked as signalled.
func (q *QueuePair) Handle() unsafe.Pointer { return unsafe.Pointer(q.qp) }

func (q *QueuePair) modify(attr *C.struct_ibv_qp_attr, mask C.int) error {
	if err := q.guard.Use(); err != nil {
		return err
	}
	defer q.guard.Done()
	if result := C.ibv_modify_qp(q.qp, attr, mask); result != 0 {
		return errnoOf(result)
	}
	return nil
}

// Init moves a new queue pair to INIT, where receives can be posted. pkeyIndex
// is 0 except on a partitioned InfiniBand fabric. access is what the peer may do.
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
	if err := q.modify(&attr, mask); err != nil {
		return fmt.Errorf("move queue pair to INIT: %w", err)
	}
	return nil
}

// Path leads to the other end of a connection.
type Path struct {
	Port         int    // the local one
	QueuePair    uint32 // the peer's
	PSN          uint32 // the peer's Sending.PSN, which is any 24-bit number
	MTU          int    // bytes; must be the same at both ends
	LID          uint16 // the peer's
	SourceBits   int    // of the local LID
	StaticRate   int    // an enum ibv_rate; 0 is the port's
	ServiceLevel int

	// GID is the peer's. If it is valid, packets carry a global header, which RoCE requires.
	GID          netip.Addr
	GIDIndex     int // the local entry
	HopLimit     int // the IP TTL on RoCE v2; 64 is usual
	TrafficClass int
	FlowLabel    uint32
}

// ReadyToReceive moves the queue pair from INIT to RTR. On RoCE it blocks for up
// to a second while the kernel resolves the neighbour.
//
// readsIn is how many of the peer's reads it serves at once. rnrTimer is the code
// for how long the peer waits before it repeats a send that found no receive:
// 1 is 0.01 ms, 12 is 0.64 ms, and 0 is 655 ms.
func (q *QueuePair) ReadyToReceive(path Path, readsIn, rnrTimer int) error {
	if !slices.Contains([]int{256, 512, 1024, 2048, 4096}, path.MTU) {
		return fmt.Errorf("%w: a path's MTU is 256, 512, 1024, 2048 or 4096, not %d", syscall.EINVAL, path.MTU)
	}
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
	err := q.modify(&attr, mask)
	if err == nil {
		return nil
	}
	peer := fmt.Sprintf("LID %d", path.LID)
	if path.GID.IsValid() {
		peer = fmt.Sprintf("%v from GID index %d", path.GID.Unmap(), path.GIDIndex)
	}
	return fmt.Errorf("move queue pair to RTR towards %s: %w", peer, err)
}

// Sending is how a queue pair sends and retries.
type Sending struct {
	PSN        uint32 // the first that this end sends
	AckTimeout int    // 4.096 µs × 2^n; 0 waits for ever
	Retries    int    // after an AckTimeout, up to 7; Soft-RoCE takes 7 as for ever
	RNRRetries int    // of a send that finds no receive; 7 is for ever
	ReadsOut   int    // outstanding at once; at most the peer's readsIn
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
	if err := q.modify(&attr, mask); err != nil {
		return fmt.Errorf("move queue pair to RTS: %w", err)
	}
	return nil
}

// Close destroys the queue pair. Its outstanding requests may never complete.
func (q *QueuePair) Close() error {
	return q.guard.Close(func() error { return check("ibv_destroy_qp", C.ibv_destroy_qp(q.qp)) })
}
