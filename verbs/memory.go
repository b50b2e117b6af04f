package verbs

// #include "wrappers.h"
import "C"

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rdmaprobed/rdmaprobed/internal/sys/lifetime"
)

// Access is what may be done to a memory region, or through a queue pair.
type Access uint

// The kinds of access, with the values of enum ibv_access_flags. The local
// device may always read and write.
const (
	RemoteWrite     Access = 1 << 1
	RemoteRead      Access = 1 << 2
	RemoteAtomic    Access = 1 << 3
	RelaxedOrdering Access = 1 << 20 // for memory only; ignored where unsupported
)

// Domain is a protection domain: a queue pair reaches only the memory of its own.
type Domain struct {
	guard  lifetime.Guard
	device *Device
	pd     *C.struct_ibv_pd
}

// NewDomain allocates a protection domain.
func (d *Device) NewDomain() (*Domain, error) {
	if err := d.guard.Use(); err != nil {
		return nil, err
	}
	defer d.guard.Done()
	pd, errno := C.ibv_alloc_pd(d.context)
	if pd == nil {
		return nil, failed("ibv_alloc_pd", errno)
	}
	domain := &Domain{device: d, pd: pd}
	domain.guard.Open(&d.guard)
	return domain, nil
}

// Close frees the domain.
func (p *Domain) Close() error {
	return p.guard.Close(func() error { return check("ibv_dealloc_pd", C.ibv_dealloc_pd(p.pd)) })
}

// ErrNoMemory means that a region could not be mapped. Any other ENOMEM
// means that it could not be registered; check RLIMIT_MEMLOCK.
var ErrNoMemory = errors.New("this host is short of memory")

// Memory is a registered region outside the Go heap. Its fields must not be changed.
type Memory struct {
	// Bytes is page-aligned, and zero at first. Close unmaps it, so no slice of it may be used after that.
	Bytes []byte
	// Address and RemoteKey are what a peer needs to write or read the region.
	Address   uint64
	RemoteKey uint32
	// LocalKey is for C code that posts requests itself.
	LocalKey uint32

	guard lifetime.Guard
	mr    *C.struct_ibv_mr
}

// NewMemory maps size bytes, near the device if its NUMA node is known, and
// registers them. They count against RLIMIT_MEMLOCK.
func (p *Domain) NewMemory(size int, access Access) (*Memory, error) {
	if size < 1 {
		return nil, fmt.Errorf("%w: a region needs at least 1 byte, not %d", unix.EINVAL, size)
	}
	if err := p.guard.Use(); err != nil {
		return nil, err
	}
	defer p.guard.Done()
	bytes, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fmt.Errorf("%w: map %d bytes: %w", ErrNoMemory, size, err)
	}
	preferNode(bytes, p.device.numaNode())
	start := unsafe.Pointer(&bytes[0])
	mr, errno := C.register_memory(p.pd, start, C.size_t(size), C.uint(access)|C.IBV_ACCESS_LOCAL_WRITE)
	if mr == nil {
		return nil, errors.Join(failed("ibv_reg_mr", errno), unix.Munmap(bytes))
	}
	m := &Memory{
		Bytes:     bytes,
		Address:   uint64(uintptr(start)),
		RemoteKey: uint32(mr.rkey),
		LocalKey:  uint32(mr.lkey),
		mr:        mr,
	}
	m.guard.Open(&p.guard)
	return m, nil
}

// preferNode is only advice, so a sandbox that forbids mbind(2) is no error.
func preferNode(untouched []byte, node int) {
	const mpolPreferred = 1
	const maskBits = 1024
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
	return m.guard.Close(func() error {
		bytes := m.Bytes
		m.Bytes = nil
		return errors.Join(check("ibv_dereg_mr", C.ibv_dereg_mr(m.mr)), unix.Munmap(bytes))
	})
}
