package probe

import (
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/rc"
)

// LockedMemory returns upper bounds on the bytes that a port holds against
// RLIMIT_MEMLOCK, for buffers and for queues, while it initiates and serves so
// many links of each spec. It opens no device. Only verbs ports count: TCP locks
// nothing, and what libfabric and PSM2 lock is up to them.
func LockedMemory(port PortConfig, initiated, served map[Spec]int) (buffers, queues int64) {
	if port.Transport != "" && port.Transport != TransportVerbs {
		return 0, 0
	}
	conns := map[transport.Spec]int{}
	for spec, count := range initiated {
		conns[spec.connection(initiator, transport.Route{}, transport.Info{})] += count
	}
	for spec, count := range served {
		conns[spec.connection(responder, transport.Route{}, transport.Info{})] += count
	}
	return rc.Footprint(conns)
}
