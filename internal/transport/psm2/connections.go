//go:build psm2

package psm2

// #include "datapath.h"
import "C"

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// A connect that gets no answer blocks the whole rail for 2 s, so the next one pauses
// first. On an adapter, the library aborts if that peer is tried again, so only a new
// endpoint can try it.
const (
	pauseAfterTimeout  = time.Second
	reopenAfterTimeout = time.Minute
)

var errNoAnswer = fmt.Errorf("psm2_ep_connect: no answer: %w", os.ErrDeadlineExceeded)

// connections are an endpoint's connections to its peers. One goroutine connects at a time.
type connections struct {
	rail        *C.struct_psm_rail
	pausedUntil time.Time
	remote      []C.uint64_t // the peers on other hosts that have answered

	mu       sync.Mutex
	timedOut map[endpointID]time.Time // when each failed to answer
}

func (c *connections) connect(id endpointID) (uint64, error) {
	c.mu.Lock()
	_, timedOut := c.timedOut[id]
	c.mu.Unlock()
	if timedOut {
		return 0, errNoAnswer
	}
	time.Sleep(time.Until(c.pausedUntil))
	var peer C.uint64_t
	switch result := C.psm_connect(c.rail, C.psm2_epid_t(id), &peer); result {
	case C.PSM2_OK:
		if c.isRemote(id) {
			c.remote = append(c.remote, peer)
		}
		return uint64(peer), nil
	case C.PSM2_TIMEOUT:
		c.pausedUntil = time.Now().Add(pauseAfterTimeout)
		if c.isRemote(id) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.timedOut[id] = time.Now()
		}
		return 0, errNoAnswer
	default:
		return 0, transport.ErrUnreachable.Because("%w", check("psm2_ep_connect", result))
	}
}

// isRemote is false for a peer that is reached through shared memory.
func (c *connections) isRemote(id endpointID) bool {
	return !id.sharedMemoryOnly() && id.lid() != endpointID(c.rail.id).lid()
}

func (c *connections) outdated() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, at := range c.timedOut {
		if time.Since(at) > reopenAfterTimeout {
			return transport.ErrOutdated.Because("a peer did not answer, and only a new endpoint can try it again")
		}
	}
	return nil
}

// close must come before psm2_ep_close, which aborts if it finds both answered and unanswered connects.
func (c *connections) close() {
	if len(c.timedOut) == 0 {
		return
	}
	for _, peer := range c.remote {
		C.psm_disconnect(c.rail, peer)
	}
}
