package main

import (
	"context"
	"net/netip"
	"os"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// identify finds this host among the peers. A name or an address that cannot be
// looked up matches no peer, and is no error.
func identify(ctx context.Context, cfg *config.Config) config.Peer {
	ctx, cancel := context.WithTimeout(ctx, control.HandshakeTimeout)
	defer cancel()
	hostname, _ := os.Hostname()
	interfaces, _ := transport.Interfaces(func(transport.Interface) bool { return true })
	var local []netip.Addr
	for _, iface := range interfaces {
		for _, prefix := range iface.Addresses {
			local = append(local, prefix.Addr())
		}
	}
	return cfg.Identify(hostname, local, func(host string) []netip.Addr {
		addresses, _ := control.Resolve(ctx, host)
		return addresses
	})
}
