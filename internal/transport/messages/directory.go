package messages

import (
	"context"
	"sync"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// mostDeparted is half of what the smallest address table holds.
const mostDeparted = 128

// Directory is the endpoints that a shared queue has been connected to.
type Directory struct {
	turn chan struct{} // held while the library connects

	mu     sync.Mutex
	known  map[string]*acquaintance
	reused bool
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

// errNameReused is for an endpoint with the name of an earlier one, which the library would take it for.
var errNameReused = transport.ErrNoResources.Because("the peer has come back at its old address, so this rail is about to be opened again")

// Acquire returns the library's number for an endpoint, which c then holds on to.
// If it is new, connect is to get that number; only one is called at a time.
func (d *Directory) Acquire(ctx context.Context, c *Conn, id Identity, connect func() (uint64, error)) (uint64, error) {
	if peer, known, err := d.hold(c, id); known {
		return peer, err
	}
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return 0, transport.ErrNoResources.Because("the rail was busy connecting to other peers")
	}
	if peer, known, err := d.hold(c, id); known {
		return peer, err
	}
	peer, err := connect()
	if err != nil {
		return 0, err
	}
	d.mu.Lock()
	d.known[string(id.Name)] = &acquaintance{instance: id.Instance, peer: peer}
	d.mu.Unlock()
	peer, _, err = d.hold(c, id)
	return peer, err
}

func (d *Directory) hold(c *Conn, id Identity) (peer uint64, known bool, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	a := d.known[string(id.Name)]
	switch {
	case a == nil:
		return 0, false, nil
	case a.instance != id.Instance:
		d.reused = true
		return 0, true, errNameReused
	}
	a.links++
	c.Held.Add(func() error {
		d.mu.Lock()
		defer d.mu.Unlock()
		a.links--
		return nil
	})
	return a.peer, true, nil
}

// outdated says why the library should start afresh, if it should.
func (d *Directory) outdated() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	departed := 0
	for _, a := range d.known {
		if a.links == 0 {
			departed++
		}
	}
	switch {
	case d.reused:
		return transport.ErrOutdated.Because("a peer has come back at its old address")
	case departed >= mostDeparted:
		return transport.ErrOutdated.Because("its library remembers %d endpoints that have gone", departed)
	}
	return nil
}
