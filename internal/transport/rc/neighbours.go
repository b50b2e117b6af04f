package rc

import (
	"errors"
	"net/netip"
	"sync"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

const (
	// maxRetries bounds the threads that wait for neighbours that did not answer last time.
	maxRetries    = 8
	maxUnresolved = 4096
)

// neighbours remembers the addresses that did not resolve. Each try of one blocks
// for a second in the kernel, so they must not queue ahead of those that resolve.
type neighbours struct {
	mu         sync.Mutex
	unresolved map[netip.Addr]error
	retrying   map[netip.Addr]bool
}

func newNeighbours() *neighbours {
	return &neighbours{unresolved: map[netip.Addr]error{}, retrying: map[netip.Addr]bool{}}
}

// connect runs try, which makes the kernel resolve remote, through queue. If remote
// did not resolve last time, try runs outside the queue; and if too many such
// retries are running, connect returns the last error instead.
func (n *neighbours) connect(remote netip.Addr, queue func(func() error) error, try func() error) (err error) {
	n.mu.Lock()
	last := n.unresolved[remote]
	switch {
	case last == nil:
		n.mu.Unlock()
		err = queue(try)
	case n.retrying[remote] || len(n.retrying) == maxRetries:
		n.mu.Unlock()
		return last
	default:
		n.retrying[remote] = true
		n.mu.Unlock()
		err = try()
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	if last != nil {
		delete(n.retrying, remote)
	}
	if len(n.unresolved) == maxUnresolved {
		clear(n.unresolved)
	}
	delete(n.unresolved, remote)
	if remote.IsValid() && errors.Is(err, transport.ErrUnreachable) {
		n.unresolved[remote] = err
	}
	return err
}
