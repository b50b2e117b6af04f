package transport

import "sync"

var registered sync.Map // of func() (Endpoint, error), by name

// Register adds a transport to the built-in ones. It is how benchmarks put a
// simulated device behind the public API. The daemon never calls it.
func Register(name string, open func() (Endpoint, error)) { registered.Store(name, open) }

// OpenRegistered opens an endpoint of a transport that was given to Register.
func OpenRegistered(name string) (Endpoint, error) {
	open, known := registered.Load(name)
	if !known {
		return nil, ErrUnsupported.Because("there is no transport %q; use verbs, tcp, fabric or psm2", name)
	}
	return open.(func() (Endpoint, error))()
}
