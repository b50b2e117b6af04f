package verbs

/*
#cgo LDFLAGS: -libverbs
#include "wrappers.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"sync"
	"syscall"
	"unsafe"

	"github.com/rdmaprobed/rdmaprobed/internal/sys/lifetime"
	"github.com/rdmaprobed/rdmaprobed/internal/sys/pollfd"
)

// Limits are what a device can do. They bound every request made of it.
type Limits struct {
	Ports           int
	QueueDepth      int // work requests in one queue
	CompletionDepth int
	ReadsOut        int // reads and atomics that one queue pair may have outstanding
	ReadsIn         int // reads and atomics that one queue pair can serve at once
	Atomics         bool
	Reliable        bool // it has reliable connections, which EFA and usNIC lack
}

// Device is an open RDMA device. Its fields must not be changed.
type Device struct {
	Name   string
	IWARP  bool
	Limits Limits

	guard   lifetime.Guard
	context *C.struct_ibv_context
	sysfs   string
	events  *pollfd.FD
}

// protectFromFork runs before any registration, as ibv_fork_init(3) demands of
// a process that may fork on a kernel that does not copy pinned pages.
var protectFromFork = sync.OnceValue(func() error {
	if C.ibv_is_fork_initialized() != C.IBV_FORK_DISABLED {
		return nil
	}
	return check("ibv_fork_init", C.ibv_fork_init())
})

// withDevices calls use with the library's device list, and then frees the list.
func withDevices(use func([]*C.struct_ibv_device) error) error {
	var count C.int
	list, errno := C.ibv_get_device_list(&count)
	if list == nil {
		return failed("ibv_get_device_list", errno)
	}
	defer C.ibv_free_device_list(list)
	return use(unsafe.Slice(list, count))
}

func nameOf(device *C.struct_ibv_device) string {
	return C.GoString(C.ibv_get_device_name(device))
}

// Devices names the devices that libibverbs has a provider for. The error wraps
// ENOSYS if the kernel has no RDMA support, and ENOENT if a sandbox hides the
// kernel's devices from this process.
func Devices() ([]string, error) {
	var names []string
	err := withDevices(func(devices []*C.struct_ibv_device) error {
		for _, device := range devices {
			names = append(names, nameOf(device))
		}
		if len(names) == 0 {
			return findHiddenDevice()
		}
		return nil
	})
	return names, err
}

// Open opens the named device. An unknown name gives an error that wraps ENODEV.
func Open(name string) (*Device, error) {
	if err := protectFromFork(); err != nil {
		return nil, err
	}
	var opened *Device
	err := withDevices(func(devices []*C.struct_ibv_device) (err error) {
		for _, device := range devices {
			if nameOf(device) == name {
				opened, err = open(device)
				return err
			}
		}
		return syscall.ENODEV
	})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", name, err)
	}
	return opened, nil
}

func open(device *C.struct_ibv_device) (*Device, error) {
	context, errno := C.ibv_open_device(device)
	if context == nil {
		return nil, explainOpen(failed("ibv_open_device", errno), C.GoString(&device.dev_name[0]))
	}
	d := &Device{
		Name:    nameOf(device),
		IWARP:   device.transport_type == C.IBV_TRANSPORT_IWARP,
		context: context,
		sysfs:   C.GoString(&device.ibdev_path[0]),
	}
	var attr C.struct_ibv_device_attr
	err := check("ibv_query_device", C.ibv_query_device(context, &attr))
	if err == nil {
		d.events, err = pollfd.Watch(int(context.async_fd), "async events")
	}
	if err != nil {
		C.ibv_close_device(context)
		return nil, err
	}
	d.Limits = Limits{
		Ports:           int(attr.phys_port_cnt),
		QueueDepth:      int(attr.max_qp_wr),
		CompletionDepth: int(attr.max_cqe),
		ReadsOut:        int(attr.max_qp_init_rd_atom),
		ReadsIn:         int(attr.max_qp_rd_atom),
		Atomics:         attr.atomic_cap != C.IBV_ATOMIC_NONE,
		Reliable:        d.IWARP || device.transport_type == C.IBV_TRANSPORT_IB,
	}
	d.guard.Open()
	return d, nil
}

// Close closes the device, and ends a NextEvent in progress.
func (d *Device) Close() error {
	return d.guard.Close(func() error {
		err := d.events.Close()
		result, errno := C.ibv_close_device(d.context)
		if result != 0 {
			err = errors.Join(err, failed("ibv_close_device", errno))
		}
		return err
	})
}
