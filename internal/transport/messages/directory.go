package messages

import (
	"context"
	"sync"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// mostDeparted is half of what the smallest address table holds.
const mostDeparted = 128

// Directory is the endpoints that a shared queue has been connected to.
type Directory struct {
	turn chan struct{} // held while the library connects

	mu    sync.Mutex
	known map[string]*acquaintance
}

func newDirectory() *Directory {
	return &Directory{turn: make(chan struct{}, 1), known: map[string]*acquaintance{}}
}

type acquaintance struct {
	instance transport.Token
	peer     uint64
	links    int
}

// Identity is an endpoint's name to its library. One that is opened later may
// get the same name, but never the same instance.
type Identity struct {
	Name     []byte          `json:"name,omitempty"`
	Instance transport.Token `json:"instance,omitzero"`
}

// Connect has the library connect to an endpoint, and returns its number for it.
// predecessor is that of an earlier endpoint of the same name, or nil.
type Connect func(predecessor *uint64) (uint64, error)

// Acquire returns the library's number for an endpoint, which it connects to if
// that has not been done. c holds on to it.
func (d *Directory) Acquire(ctx context.Context, c *Conn, id Identity, connect Connect) (uint64, error) {
	if peer, known := d.hold(c, id); known {
		return peer, nil
	}
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return 0, transport.ErrNoResources.Because("the rail was busy connecting to other peers")
	}
	if peer, known := d.hold(c, id); known {
		return peer, nil
	}
	predecessor, inUse := d.forget(id)
	for ; inUse; predecessor, inUse = d.forget(id) {
		if ctx.Err() != nil {
			return 0, transport.ErrNoResources.Because("links to the last endpoint at this address have yet to close")
		}
		time.Sleep(transport.PollInterval)
	}
	peer, err := connect(predecessor)
	if err != nil {
		return 0, err
	}
	d.mu.Lock()
	d.known[string(id.Name)] = &acquaintance{instance: id.Instance, peer: peer}
	d.mu.Unlock()
	d.hold(c, id)
	return peer, nil
}

func (d *Directory) hold(c *Conn, id Identity) (peer uint64, known bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	a := d.known[string(id.Name)]
	if a == nil || a.instance != id.Instance {
		return 0, false
	}
	a.links++
	c.Held.Add(func() error {
		d.mu.Lock()
		defer d.mu.Unlock()
		a.links--
		return nil
	})
	return a.peer, true
}

// forget drops the endpoint that had this name before, unless a link still uses it.
func (d *Directory) forget(id Identity) (predecessor *uint64, inUse bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	a := d.known[string(id.Name)]
	if a == nil || a.links > 0 {
		return nil, a != nil
	}
	delete(d.known, string(id.Name))
	return &a.peer, false
}

func (d *Directory) departed() (count int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, a := range d.known {
		if a.links == 0 {
			count++
		}
	}
	return count
}
