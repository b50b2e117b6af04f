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
	peers  []config.Peer
	byName map[string]config.Peer

	mu    sync.Mutex
	known map[string][]netip.Addr // by peer: literal, or as last resolved
}

func newAccess(peers []config.Peer) *access {
	a := &access{peers: peers, byName: map[string]config.Peer{}, known: map[string][]netip.Addr{}}
	for _, p := range peers {
		a.byName[p.Name] = p
		if literal, err := netip.ParseAddr(p.Host); err == nil {
			a.known[p.Name] = []netip.Addr{literal.Unmap()}
		}
	}
	return a
}

// resolve looks a peer up afresh. While the name service is down, the last
// answer stands: that outage must not look like the fabric's.
func (a *access) resolve(ctx context.Context, p config.Peer) ([]netip.Addr, error) {
	addresses, err := control.Resolve(ctx, p.Host)
	a.mu.Lock()
	defer a.mu.Unlock()
	if err == nil {
		a.known[p.Name] = addresses
	}
	if last := a.known[p.Name]; len(last) > 0 {
		return last, nil
	}
	return nil, err
}

// identify names the peer that has the address source. The name that the caller
// gives only says where to look first.
func (a *access) identify(ctx context.Context, claimed string, source netip.Addr) (string, bool) {
	hasSource := func(addresses []netip.Addr) bool {
		return slices.ContainsFunc(addresses, func(known netip.Addr) bool { return known.WithZone("") == source.WithZone("") })
	}
	if p, listed := a.byName[claimed]; listed {
		a.mu.Lock()
		addresses := a.known[claimed]
		a.mu.Unlock()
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
		if hasSource(a.known[p.Name]) {
			return p.Name, true
		}
	}
	return "", false
}
