package rc

import (
	"errors"
	"net/netip"
	"sync"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

const (
	// suspectCalls bounds the threads that wait for neighbours that did not answer last time.
	suspectCalls = 8
	mostSuspects = 4096
)

// neighbours keeps the addresses that do not resolve, each of which costs a second
// in the kernel, from queueing ahead of those that do.
type neighbours struct {
	mu       sync.Mutex
	suspects map[netip.Addr]error
	retrying map[netip.Addr]bool
}

// reach runs move, which resolves remote. An unsuspected address takes its turn
// through queue. A suspect is tried at once, or else fails as it did before.
func (n *neighbours) reach(remote netip.Addr, queue func(func() error) error, move func() error) (err error) {
	n.mu.Lock()
	last := n.suspects[remote]
	if last != nil && (n.retrying[remote] || len(n.retrying) == suspectCalls) {
		n.mu.Unlock()
		return last
	}
	if last != nil {
		n.retrying[remote] = true
	}
	n.mu.Unlock()

	if last != nil {
		err = move()
	} else {
		err = queue(move)
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	if last != nil {
		delete(n.retrying, remote)
	}
	if len(n.suspects) == mostSuspects {
		clear(n.suspects)
	}
	if delete(n.suspects, remote); remote.IsValid() && errors.Is(err, transport.ErrUnreachable) {
		n.suspects[remote] = err
	}
	return err
}

func newNeighbours() *neighbours {
	return &neighbours{suspects: map[netip.Addr]error{}, retrying: map[netip.Addr]bool{}}
}
