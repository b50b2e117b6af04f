package verbs

// #include "wrappers.h"
import "C"

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Access is what may be done to a memory region, or through a queue pair.
type Access uint

// The kinds of access. The local device may always read and write.
const (
	RemoteWrite     Access = C.IBV_ACCESS_REMOTE_WRITE
	RemoteRead      Access = C.IBV_ACCESS_REMOTE_READ
	RemoteAtomic    Access = C.IBV_ACCESS_REMOTE_ATOMIC
	RelaxedOrdering Access = C.IBV_ACCESS_RELAXED_ORDERING // for memory only; ignored where unsupported
)

// Domain is a protection domain: a queue pair reaches only the memory of its own.
type Domain struct {
	device *Device
	pd     *C.struct_ibv_pd
}

// NewDomain allocates a protection domain.
func (d *Device) NewDomain() (*Domain, error) {
	pd, errno := C.ibv_alloc_pd(d.context)
	if pd == nil {
		return nil, failed("ibv_alloc_pd", errno)
	}
	return &Domain{device: d, pd: pd}, nil
}

// Close frees the domain.
func (p *Domain) Close() error { return check("ibv_dealloc_pd", C.ibv_dealloc_pd(p.pd)) }

// ErrNoMemory tells a host that is short of memory from one that may not lock it.
var ErrNoMemory = errors.New("this host is short of memory")

// Memory is a registered region outside the Go heap.
type Memory struct {
	Bytes     []byte // page-aligned, and zero at first
	LocalKey  uint32
	RemoteKey uint32

	mr *C.struct_ibv_mr
}

// NewMemory maps size bytes, near the device if its NUMA node is known, and
// registers them. They count against RLIMIT_MEMLOCK.
func (p *Domain) NewMemory(size int, access Access) (*Memory, error) {
	bytes, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fmt.Errorf("%w: map %d bytes: %w", ErrNoMemory, size, err)
	}
	preferNode(bytes, p.device.numaNode())
	mr, errno := C.register_memory(p.pd, unsafe.Pointer(&bytes[0]), C.size_t(size), C.uint(access)|C.IBV_ACCESS_LOCAL_WRITE)
	if mr == nil {
		return nil, errors.Join(failed("ibv_reg_mr", errno), unix.Munmap(bytes))
	}
	return &Memory{Bytes: bytes, LocalKey: uint32(mr.lkey), RemoteKey: uint32(mr.rkey), mr: mr}, nil
}

// preferNode is only advice, so a sandbox that forbids mbind(2) is no error.
func preferNode(untouched []byte, node int) {
	const mpolPreferred, maskBits = 1, 1024
	if node < 0 || node >= maskBits-1 {
		return
	}
	var mask [maskBits / 64]uint64
	mask[node/64] = 1 << (node % 64)
	_, _, _ = unix.Syscall6(unix.SYS_MBIND, uintptr(unsafe.Pointer(&untouched[0])), uintptr(len(untouched)),
		mpolPreferred, uintptr(unsafe.Pointer(&mask)), maskBits, 0)
}

// Close revokes the keys and unmaps the region.
func (m *Memory) Close() error {
	return errors.Join(check("ibv_dereg_mr", C.ibv_dereg_mr(m.mr)), unix.Munmap(m.Bytes))
}
