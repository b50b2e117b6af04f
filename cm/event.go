package cm

// #include <rdma/rdma_cma.h>
import "C"

import (
	"fmt"
	"strings"
	"syscall"
)

// EventType says what happened to an ID.
type EventType int

// The events of a reliable connection.
const (
	AddressResolved EventType = C.RDMA_CM_EVENT_ADDR_RESOLVED
	RouteResolved   EventType = C.RDMA_CM_EVENT_ROUTE_RESOLVED
	ConnectRequest  EventType = C.RDMA_CM_EVENT_CONNECT_REQUEST
	ConnectResponse EventType = C.RDMA_CM_EVENT_CONNECT_RESPONSE
	Rejected        EventType = C.RDMA_CM_EVENT_REJECTED
	Established     EventType = C.RDMA_CM_EVENT_ESTABLISHED
	Disconnected    EventType = C.RDMA_CM_EVENT_DISCONNECTED
	DeviceRemoval   EventType = C.RDMA_CM_EVENT_DEVICE_REMOVAL
	AddressChange   EventType = C.RDMA_CM_EVENT_ADDR_CHANGE
	TimewaitExit    EventType = C.RDMA_CM_EVENT_TIMEWAIT_EXIT
)

// Event is one event of an ID.
type Event struct {
	Type EventType
	// ID is new for a ConnectRequest, and the receiver must close it.
	ID *ID
	// Status is a negated errno, or InfiniBand's reason for a rejection.
	Status int
	// PrivateData comes with a ConnectRequest, padded with zeros.
	PrivateData []byte
}

var rejections = map[int]string{
	3:  "the peer is out of resources",
	4:  "the peer timed out",
	8:  "nothing listens on that port",
	10: "stale connection",
	12: "invalid GID",
	26: "invalid path MTU",
	28: "the listener refused it",
}

func (e Event) String() string {
	name := C.GoString(C.rdma_event_str(C.enum_rdma_cm_event_type(e.Type)))
	name = strings.TrimPrefix(name, "RDMA_CM_EVENT_")
	switch reason, known := rejections[e.Status]; {
	case e.Status < 0:
		return fmt.Sprintf("%s (%v)", name, syscall.Errno(-e.Status))
	case e.Type == Rejected && known:
		return fmt.Sprintf("%s (%s)", name, reason)
	case e.Status != 0:
		return fmt.Sprintf("%s (status %d)", name, e.Status)
	default:
		return name
	}
}
