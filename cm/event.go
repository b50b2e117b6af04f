package cm

/*
#include <rdma/rdma_cma.h>

_Static_assert(RDMA_CM_EVENT_ADDR_RESOLVED == 0 && RDMA_CM_EVENT_ROUTE_RESOLVED == 2 &&
	RDMA_CM_EVENT_CONNECT_REQUEST == 4 && RDMA_CM_EVENT_CONNECT_RESPONSE == 5 && RDMA_CM_EVENT_REJECTED == 8 &&
	RDMA_CM_EVENT_ESTABLISHED == 9 && RDMA_CM_EVENT_DISCONNECTED == 10 && RDMA_CM_EVENT_DEVICE_REMOVAL == 11 &&
	RDMA_CM_EVENT_ADDR_CHANGE == 14 && RDMA_CM_EVENT_TIMEWAIT_EXIT == 15, "EventType");
*/
import "C"

import (
	"fmt"
	"strings"
	"syscall"
)

// EventType says what happened to an ID.
type EventType int

// The events that a working connection meets. Any other is a failure, which
// [Event.String] describes. The values are those of enum rdma_cm_event_type.
const (
	AddressResolved EventType = 0  // ends ResolveAddress
	RouteResolved   EventType = 2  // ends ResolveRoute
	ConnectRequest  EventType = 4  // a peer asks a listener for a connection
	ConnectResponse EventType = 5  // the peer has accepted; not on iWARP
	Rejected        EventType = 8  // the peer refused, or nothing listens there
	Established     EventType = 9  // ends Accept, and on iWARP also Connect
	Disconnected    EventType = 10 // either end called Disconnect
	DeviceRemoval   EventType = 11 // the ID must be closed
	AddressChange   EventType = 14 // the ID's network interface changed its hardware address
	TimewaitExit    EventType = 15 // follows Disconnected, and can be ignored
)

// Event is one event of an ID.
type Event struct {
	Type EventType
	// ID is new for a ConnectRequest, and the receiver must close it.
	ID *ID
	// Status is a negated errno, or InfiniBand's reason for a rejection.
	Status int
	// PrivateData is from the peer's Connect or Accept. It may be padded with zeros.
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

// String names the event and its cause, as in "REJECTED (nothing listens on that port)".
func (e Event) String() string {
	name := C.GoString(C.rdma_event_str(C.enum_rdma_cm_event_type(e.Type)))
	name = strings.TrimPrefix(name, "RDMA_CM_EVENT_")
	reason, known := rejections[e.Status]
	switch {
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
