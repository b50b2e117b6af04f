package cm

/*
#cgo LDFLAGS: -lrdmacm -libverbs
#include <rdma/rdma_cma.h>

static inline struct rdma_conn_param *event_param(struct rdma_cm_event *event) { return &event->param.conn; }
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"

	"github.com/rdmaprobed/rdmaprobed/internal/sys/lifetime"
	"github.com/rdmaprobed/rdmaprobed/internal/sys/pollfd"
)

// Channel delivers the events of its IDs.
type Channel struct {
	guard   lifetime.Guard
	channel *C.struct_rdma_event_channel
	events  *pollfd.FD

	mu  sync.Mutex
	ids map[*C.struct_rdma_cm_id]*ID
}

// check describes the result of a librdmacm call, which is -1 on failure.
func check(call string, result C.int, errno error) error {
	if result == 0 {
		return nil
	}
	if errno == nil {
		errno = syscall.EIO
	}
	return fmt.Errorf("%s: %w", call, errno)
}

// NewChannel opens an event channel. It needs the kernel module rdma_ucm, and
// access to /dev/infiniband/rdma_cm.
func NewChannel() (*Channel, error) {
	channel, errno := C.rdma_create_event_channel()
	if channel == nil {
		return nil, check("rdma_create_event_channel", -1, errno)
	}
	events, err := pollfd.Watch(int(channel.fd), "rdma_cm events")
	if err != nil {
		C.rdma_destroy_event_channel(channel)
		return nil, err
	}
	c := &Channel{channel: channel, events: events, ids: map[*C.struct_rdma_cm_id]*ID{}}
	c.guard.Open()
	return c, nil
}

// Next waits for an event until ctx ends. The event is already acknowledged,
// so its ID can be closed at any time. One goroutine may wait at a time.
func (c *Channel) Next(ctx context.Context) (Event, error) {
	for {
		var raw *C.struct_rdma_cm_event
		var readErr error
		take := func(uintptr) bool {
			result, errno := C.rdma_get_cm_event(c.channel, &raw)
			readErr = check("rdma_get_cm_event", result, errno)
			return !errors.Is(readErr, syscall.EAGAIN)
		}
		if err := c.guard.Use(); err != nil {
			return Event{}, err
		}
		// Events come in bursts, so look for one before paying for a wait.
		taken := ctx.Err() == nil && take(0)
		c.guard.Done()
		if !taken {
			if err := c.events.WaitContext(ctx, take); err != nil {
				return Event{}, err
			}
		}
		if readErr != nil {
			return Event{}, readErr
		}
		event := c.copyEvent(raw)
		C.rdma_ack_cm_event(raw)
		if event.ID != nil { // otherwise its ID is being closed
			return event, nil
		}
	}
}

func (c *Channel) copyEvent(raw *C.struct_rdma_cm_event) Event {
	event := Event{Type: EventType(raw.event), Status: int(raw.status)}
	if param := C.event_param(raw); param.private_data != nil {
		event.PrivateData = C.GoBytes(param.private_data, C.int(param.private_data_len))
	}
	if event.Type == ConnectRequest {
		event.ID = c.newID(raw.id)
		return event
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	event.ID = c.ids[raw.id]
	return event
}

func (c *Channel) newID(raw *C.struct_rdma_cm_id) *ID {
	c.mu.Lock()
	defer c.mu.Unlock()
	id := &ID{channel: c, id: raw}
	id.guard.Open(&c.guard)
	c.ids[raw] = id
	return id
}

func (c *Channel) forget(raw *C.struct_rdma_cm_id) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.ids, raw)
}

// Close closes the channel, whose IDs must be closed first. It ends a Next in progress.
func (c *Channel) Close() error {
	return c.guard.Close(func() error {
		err := c.events.Close()
		C.rdma_destroy_event_channel(c.channel)
		return err
	})
}

// ReleaseRemovedDevices makes librdmacm close the devices that have left the
// system and have no ID on them. It keeps the last device open regardless.
// It also opens every other device of the host, for as long as the process lives.
func ReleaseRemovedDevices() {
	if list := C.rdma_get_devices(nil); list != nil {
		C.rdma_free_devices(list)
	}
}
