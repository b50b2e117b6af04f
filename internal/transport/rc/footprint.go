package rc

import (
	"math/bits"
	"os"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// The bytes of one entry of a queue, which is the provider's choice. These are
// no less than mlx5's; Soft-RoCE locks nothing for its queues.
const (
	sendEntryBytes       = 256 // plus the inline data
	receiveEntryBytes    = 64
	completionEntryBytes = 64
)

// Footprint returns upper bounds on the bytes that a port locks for buffers and
// for queues, while it holds so many connections of each spec. It opens no
// device, so the bounds hold for iWARP too.
func Footprint(conns map[transport.Spec]int) (buffers, queues int64) {
	buffers, queues = footprintOn(conns, false)
	iwarpBuffers, iwarpQueues := footprintOn(conns, true)
	return max(buffers, iwarpBuffers), max(queues, iwarpQueues)
}

func footprintOn(conns map[transport.Spec]int, iwarp bool) (buffers, queues int64) {
	shared := map[bufferKey]bool{}
	completions := 0
	for spec, count := range conns {
		capacity := capacityFor(spec, iwarp)
		sendQueue := queueBytes(capacity.Sends, sendEntryBytes+capacity.Inline)
		receiveQueue := queueBytes(capacity.Receives, receiveEntryBytes)
		queues += int64(count*spec.Lanes) * (sendQueue + receiveQueue)
		if spec.Posts|spec.Serves == 0 { // a timed setup has no buffer, and nothing to complete
			continue
		}
		completions += count * spec.Lanes * (capacity.Sends + capacity.Receives)
		if buffer := bufferFor(spec, iwarp); !buffer.shared {
			buffers += int64(count) * wholePages(int64(buffer.size))
		} else if !shared[buffer.bufferKey] {
			shared[buffer.bufferKey] = true
			buffers += wholePages(int64(buffer.size))
		}
	}
	// A device adds one entry to the completion queue, and holds the old queue while it grows.
	queues += queueBytes(max(completions, firstCQDepth)+1, completionEntryBytes)
	if completions > firstCQDepth {
		queues += queueBytes(cqGrowth*completions+1, completionEntryBytes)
	}
	return buffers, queues
}

// queueBytes is a power of two, and at least a page.
func queueBytes(entries, entryBytes int) int64 {
	bytes := uint64(max(entries, 1)) * uint64(entryBytes)
	return wholePages(1 << bits.Len64(bytes-1))
}

func wholePages(bytes int64) int64 {
	page := int64(os.Getpagesize())
	return (bytes + page - 1) / page * page
}
