package verbs

// #include "wrappers.h"
import "C"

import (
	"context"
	"errors"
	"syscall"
)

// Event is an asynchronous event of a device. It is already acknowledged.
type Event struct {
	Name string
	// Port is the port whose state or addresses may have changed, or 0.
	Port int
	// Fatal means that the device, or a completion queue on it, is beyond use.
	Fatal bool
}

// NextEvent waits for an event until ctx ends. Somebody must keep calling it,
// or the kernel's queue of events grows. One goroutine may wait at a time.
func (d *Device) NextEvent(ctx context.Context) (Event, error) {
	var kind, port C.int
	var readErr error
	err := d.events.WaitContext(ctx, func(uintptr) bool {
		readErr = nil
		result, errno := C.take_async_event(d.context, &kind, &port)
		if result != 0 {
			readErr = failed("ibv_get_async_event", errno)
		}
		return !errors.Is(readErr, syscall.EAGAIN)
	})
	if err != nil {
		return Event{}, err
	}
	if readErr != nil {
		return Event{}, readErr
	}

	event := Event{Name: C.GoString(C.ibv_event_type_str(C.enum_ibv_event_type(kind)))}
	switch kind {
	case C.IBV_EVENT_DEVICE_FATAL, C.IBV_EVENT_CQ_ERR:
		event.Fatal = true
	case C.IBV_EVENT_PORT_ACTIVE, C.IBV_EVENT_PORT_ERR, C.IBV_EVENT_GID_CHANGE, C.IBV_EVENT_LID_CHANGE,
		C.IBV_EVENT_PKEY_CHANGE, C.IBV_EVENT_SM_CHANGE, C.IBV_EVENT_CLIENT_REREGISTER:
		event.Port = int(port)
	}
	return event, nil
}
