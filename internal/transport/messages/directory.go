package messages

import (
	"context"
	"sync"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// maxUnusedPeers is half of what the smallest address table holds.
const maxUnusedPeers = 128

// Directory is the endpoints that a shared queue has been connected to.
type Directory struct {
	turn chan struct{} // held while the library connects

	mu     sync.Mutex
	known  map[string]*knownPeer
	reused bool
}

func newDirectory() *Directory {
	return &Directory{turn: make(chan struct{}, 1), known: map[string]*knownPeer{}}
}

type knownPeer struct {
	instance transport.Token
	peer     uint64
	links    int
}

// Identity tells endpoints apart. The library may give a later endpoint the same
// Name, but its Instance differs.
type Identity struct {
	Name     []byte          `json:"name,omitempty"`
	Instance transport.Token `json:"instance,omitzero"`
}

// errNameReused is for an endpoint with the name of an earlier one. The library would confuse the two.
var errNameReused = transport.ErrNoResources.Because("the peer has come back at its old address, " +
	"so this rail is about to be opened again")

// Acquire returns the library's number for an endpoint, and counts c among its
// links. For a new endpoint it calls connect to get the number, one call at a time.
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
	d.known[string(id.Name)] = &knownPeer{instance: id.Instance, peer: peer}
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
	c.Resources.AddFunc(func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		a.links--
	})
	return a.peer, true, nil
}

// outdated says why the library should start afresh, if it should.
func (d *Directory) outdated() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	unused := 0
	for _, a := range d.known {
		if a.links == 0 {
			unused++
		}
	}
	switch {
	case d.reused:
		return transport.ErrOutdated.Because("a peer has come back at its old address")
	case unused >= maxUnusedPeers:
		return transport.ErrOutdated.Because("its library remembers %d endpoints that have gone", unused)
	}
	return nil
}
