package mesh

import (
	"context"
	"net/netip"
	"slices"
	"sync"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
)

// access knows the addresses of the configured peers, who alone are served.
type access struct {
	mu      sync.Mutex
	peers   []config.Peer
	byName  map[string]config.Peer
	known   map[string][]netip.Addr // by host: literal, or as last resolved
	stale   map[string]bool         // hosts that did not answer there
	lookups chan struct{}
}

// lookupsAtOnce is for triage, which may need the whole fleet's addresses. Each
// lookup can hold a thread.
const lookupsAtOnce = 8

func newAccess() *access { return &access{lookups: make(chan struct{}, lookupsAtOnce)} }

// list replaces the peers, and returns the names of those whose host has changed.
func (a *access) list(peers []config.Peer) (moved map[string]bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	before, resolved, moved := a.byName, a.known, map[string]bool{}
	a.peers, a.byName, a.known, a.stale = peers, map[string]config.Peer{}, map[string][]netip.Addr{}, map[string]bool{}
	for _, p := range peers {
		if old, listed := before[p.Name]; listed && old.Host != p.Host {
			moved[p.Name] = true
		}
		a.byName[p.Name] = p
		if literal, err := netip.ParseAddr(p.Host); err == nil {
			a.known[p.Host] = []netip.Addr{literal.Unmap()}
		} else if addresses := resolved[p.Host]; addresses != nil {
			a.known[p.Host] = addresses
		}
	}
	return moved
}

func (a *access) lists(name string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	_, listed := a.byName[name]
	return listed
}

// resolve looks a peer up afresh. While the name service is down, the last
// answer stands: that outage must not look like the fabric's.
func (a *access) resolve(ctx context.Context, p config.Peer) ([]netip.Addr, error) {
	addresses, err := control.Resolve(ctx, p.Host)
	a.mu.Lock()
	defer a.mu.Unlock()
	if err == nil {
		a.known[p.Host] = addresses
		delete(a.stale, p.Host)
	}
	if last := a.known[p.Host]; len(last) > 0 {
		return last, nil
	}
	return nil, err
}

// recall looks a peer up only if its last address is unknown or distrusted.
func (a *access) recall(ctx context.Context, p config.Peer) ([]netip.Addr, error) {
	a.mu.Lock()
	addresses, stale := a.known[p.Host], a.stale[p.Host]
	a.mu.Unlock()
	if len(addresses) > 0 && !stale {
		return addresses, nil
	}
	select {
	case a.lookups <- struct{}{}:
		defer func() { <-a.lookups }()
		return a.resolve(ctx, p)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (a *access) distrust(p config.Peer) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stale[p.Host] = true
}

// identify names the peer that has the address source. The name that the caller
// gives only says where to look first.
func (a *access) identify(ctx context.Context, claimed string, source netip.Addr) (string, bool) {
	hasSource := func(addresses []netip.Addr) bool {
		return slices.ContainsFunc(addresses, func(known netip.Addr) bool { return known.WithZone("") == source.WithZone("") })
	}
	a.mu.Lock()
	p, listed := a.byName[claimed]
	addresses := a.known[p.Host]
	a.mu.Unlock()
	if listed {
		if !hasSource(addresses) {
			addresses, _ = a.resolve(ctx, p) // without an address it is not listed
		}
		if hasSource(addresses) {
			return claimed, true
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, p := range a.peers {
		if hasSource(a.known[p.Host]) {
			return p.Name, true
		}
	}
	return "", false
}
