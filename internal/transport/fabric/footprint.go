package fabric

import (
	"os"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// efaQueueBytes is for 1,024 sends and as many receives, each with room for a packet of 9 KiB and its state.
const efaQueueBytes = 2 * 1024 * 10 << 10

// Footprint estimates the bytes that a rail locks for buffers and for queues, while it
// holds so many connections of each spec. It knows only EFA, and gives 0 for other providers.
func Footprint(provider string, conns map[transport.Spec]int) (buffers, queues int64) {
	if !strings.EqualFold(provider, "efa") {
		return 0, 0
	}
	page := int64(os.Getpagesize())
	for spec, count := range conns {
		bytes := int64(spec.Size)
		if spec.Inspected {
			bytes *= 2
		}
		const registrations = 2 // for this end, and for the peer
		buffers += int64(count) * registrations * ((bytes + page - 1) / page * page)
	}
	return buffers, efaQueueBytes
}
