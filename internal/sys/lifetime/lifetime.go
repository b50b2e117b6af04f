// Package lifetime keeps a C library's object from being used or freed again
// once it has been freed.
package lifetime

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
)

// Guard is the state of one object. The zero Guard is closed.
type Guard struct {
	mu       sync.RWMutex // each call on the object holds it for reading
	open     bool
	parents  []*Guard
	children atomic.Int64
}

// Open marks a new object as usable. Its parents, which the caller must be
// using, cannot be closed before it is.
func (g *Guard) Open(parents ...*Guard) {
	g.open = true
	g.parents = parents
	for _, parent := range parents {
		parent.children.Add(1)
	}
}

// Use keeps the object open until Done, or fails with [os.ErrClosed]. Calls on
// one Guard must not nest.
func (g *Guard) Use() error {
	g.mu.RLock()
	if !g.open {
		g.mu.RUnlock()
		return os.ErrClosed
	}
	return nil
}

// Done ends a Use that succeeded.
func (g *Guard) Done() { g.mu.RUnlock() }

// Close waits for every Use to end and calls free, unless the object is closed
// already. While the object has open children, it fails with EBUSY and stays open.
func (g *Guard) Close(free func() error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.open {
		return nil
	}
	if count := g.children.Load(); count > 0 {
		return fmt.Errorf("%w: first close what was made from it (%d open)", syscall.EBUSY, count)
	}
	g.open = false
	err := free()
	for _, parent := range g.parents {
		parent.children.Add(-1)
	}
	return err
}
