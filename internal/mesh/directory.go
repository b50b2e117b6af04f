package mesh

import (
	"context"
	"net/netip"
	"slices"
	"sync"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
)

// maxLookups is for triage, which may need the whole fleet's addresses. Each lookup can hold a thread.
const maxLookups = 8

// directory knows the addresses of the configured peers, who alone are served.
type directory struct {
	network control.Network
	lookups chan struct{}

	mu        sync.Mutex
	peers     []config.Peer
	hosts     map[string]string       // by name
	addresses map[string][]netip.Addr // by host: literal, or as last resolved
	stale     map[string]bool         // the hosts that did not answer at their addresses
}

func newDirectory(network control.Network) *directory {
	return &directory{network: network, lookups: make(chan struct{}, maxLookups)}
}

func (d *directory) setPeers(peers []config.Peer) {
	d.mu.Lock()
	defer d.mu.Unlock()
	resolved := d.addresses
	d.peers = peers
	d.hosts = map[string]string{}
	d.addresses = map[string][]netip.Addr{}
	d.stale = map[string]bool{}
	for _, p := range peers {
		d.hosts[p.Name] = p.Host
		if literal, err := netip.ParseAddr(p.Host); err == nil {
			d.addresses[p.Host] = []netip.Addr{literal.Unmap()}
		} else if addresses := resolved[p.Host]; addresses != nil {
			d.addresses[p.Host] = addresses
		}
	}
}

// hostOf returns the host of the peer of that name, or "" if it is not listed.
func (d *directory) hostOf(name string) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.hosts[name]
}

// resolve looks a host up afresh. While the name service is down the last answer
// stands, so that its outage does not look like the fabric's.
func (d *directory) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	addresses, err := d.network.Resolve(ctx, host)
	d.mu.Lock()
	defer d.mu.Unlock()
	if err == nil {
		d.addresses[host] = addresses
		delete(d.stale, host)
	}
	if last := d.addresses[host]; len(last) > 0 {
		return last, nil
	}
	return nil, err
}

// known returns a host's addresses as they were last resolved.
func (d *directory) known(host string) []netip.Addr {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.addresses[host]
}

// cached looks a peer up only if its address is unknown or stale.
func (d *directory) cached(ctx context.Context, p config.Peer) ([]netip.Addr, error) {
	d.mu.Lock()
	addresses, stale := d.addresses[p.Host], d.stale[p.Host]
	d.mu.Unlock()
	if len(addresses) > 0 && !stale {
		return addresses, nil
	}
	select {
	case d.lookups <- struct{}{}:
		defer func() { <-d.lookups }()
		return d.resolve(ctx, p.Host)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (d *directory) markStale(p config.Peer) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stale[p.Host] = true
}

// identify names the peer that has the address source. The name that the caller
// claims only says where to look first.
func (d *directory) identify(ctx context.Context, claimed string, source netip.Addr) (string, bool) {
	hasSource := func(addresses []netip.Addr) bool {
		return slices.ContainsFunc(addresses, func(a netip.Addr) bool { return a.WithZone("") == source.WithZone("") })
	}
	d.mu.Lock()
	host, listed := d.hosts[claimed]
	addresses := d.addresses[host]
	d.mu.Unlock()
	if listed && !hasSource(addresses) {
		addresses, _ = d.resolve(ctx, host) // a host without an address matches no caller
	}
	if hasSource(addresses) {
		return claimed, true
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, p := range d.peers {
		if hasSource(d.addresses[p.Host]) {
			return p.Name, true
		}
	}
	return "", false
}
