package plan

import (
	"math/bits"
	"os"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// As the verbs transport and the timed loops ask for them.
const (
	smallestSharedBuffer = 64 << 10
	firstCompletions     = 4096
	leastSends           = 4
	leastReceives        = 2
)

// The bytes of one entry of a queue, which is the provider's choice. These are
// no less than mlx5's; Soft-RoCE locks nothing for its queues.
const (
	sendEntry       = 256 // and the inline data
	receiveEntry    = 64
	completionEntry = 64
)

// lockedBytes errs upwards: every cm probe counts as running at once, and a
// link counts both for a buffer of its own, if it may need one, and for the
// shared one that it would otherwise use.
func lockedBytes(l *load) (buffers, queues int64) {
	if l.rail.Transport != probe.TransportVerbs {
		return 0, 0
	}
	type sharedBuffer struct {
		size    int64
		relaxed bool
	}
	shared := map[sharedBuffer]bool{}
	var completions int64
	for i, b := range slices.Concat(l.own, l.served) {
		spec, links := *b.spec, int64(b.paths)
		sends, receives := int64(max(spec.Depth, leastSends)), int64(max(spec.RxDepth, leastReceives))
		queuePairs := links * int64(spec.QueuePairs())
		queues += queuePairs * (queueBytes(sends*int64(sendEntry+spec.Inline)) + queueBytes(receives*receiveEntry))
		if spec.Kind == probe.CM {
			continue
		}
		completions += queuePairs * (sends + receives)
		buffers += links * ownBuffer(spec, i >= len(l.own))
		shared[sharedBuffer{max(smallestSharedBuffer, powerOfTwo(int64(spec.Size))), spec.RelaxedOrdering}] = true
	}
	for buffer := range shared {
		buffers += buffer.size
	}
	return buffers, queues + completionQueueBytes(completions)
}

// ownBuffer is the memory of an end that a peer may reach, or whose payload is inspected.
func ownBuffer(spec probe.Spec, responder bool) int64 {
	const cacheLine = 64
	size := int64(spec.Size)
	switch {
	case spec.Verify, spec.Op == probe.FetchAdd, spec.Op == probe.CmpSwap:
		return wholePages(2*size + cacheLine)
	case spec.Op == probe.Send, spec.Op == probe.SendImm:
		return 0
	case responder, bothWays(spec), spec.Op == probe.Read: // iWARP delivers a read as a write
		return wholePages(size)
	}
	return 0
}

// completionQueueBytes allows for a queue that grows to twice its need, while
// the old one is still held.
func completionQueueBytes(entries int64) int64 {
	if entries <= firstCompletions {
		return queueBytes((firstCompletions + 1) * completionEntry)
	}
	return queueBytes((2*entries+1)*completionEntry) + queueBytes((entries+1)*completionEntry)
}

func queueBytes(bytes int64) int64 { return wholePages(powerOfTwo(bytes)) }

func powerOfTwo(atLeast int64) int64 { return 1 << bits.Len64(uint64(atLeast-1)) }

func wholePages(bytes int64) int64 {
	page := int64(os.Getpagesize())
	return (bytes + page - 1) / page * page
}
