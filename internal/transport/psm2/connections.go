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

// A connect that gets no answer holds the whole rail for 2 s. On an adapter it leaves
// the library in a state in which trying again aborts. So it takes a new endpoint.
const (
	restAfterSilence   = time.Second
	reopenAfterSilence = time.Minute
)

var errSilent = fmt.Errorf("psm2_ep_connect: no answer: %w", os.ErrDeadlineExceeded)

// connections are an endpoint's to others. One goroutine connects at a time.
type connections struct {
	rail     *C.struct_psm_rail
	restedAt time.Time
	afar     []C.uint64_t // the peers that have answered

	mu     sync.Mutex
	silent map[endpointID]time.Time // when each failed to answer
}

func (c *connections) connect(id endpointID) (uint64, error) {
	c.mu.Lock()
	_, silent := c.silent[id]
	c.mu.Unlock()
	if silent {
		return 0, errSilent
	}
	time.Sleep(time.Until(c.restedAt))
	var peer C.uint64_t
	switch result := C.psm_connect(c.rail, C.psm2_epid_t(id), &peer); result {
	case C.PSM2_OK:
		if c.isAfar(id) {
			c.afar = append(c.afar, peer)
		}
		return uint64(peer), nil
	case C.PSM2_TIMEOUT:
		c.restedAt = time.Now().Add(restAfterSilence)
		if c.isAfar(id) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.silent[id] = time.Now()
		}
		return 0, errSilent
	default:
		return 0, transport.ErrUnreachable.Because("%w", check("psm2_ep_connect", result))
	}
}

// isAfar is false for a peer that is reached through shared memory.
func (c *connections) isAfar(id endpointID) bool {
	return !id.sharedMemoryOnly() && id.lid() != endpointID(c.rail.id).lid()
}

func (c *connections) outdated() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, at := range c.silent {
		if time.Since(at) > reopenAfterSilence {
			return transport.ErrOutdated.Because("a peer did not answer, and only a new endpoint can try it again")
		}
	}
	return nil
}

// close must come before the endpoint's, which aborts if it finds an unanswered connect beside answered ones.
func (c *connections) close() {
	if len(c.silent) == 0 {
		return
	}
	for _, peer := range c.afar {
		C.psm_disconnect(c.rail, peer)
	}
}
