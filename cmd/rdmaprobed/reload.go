package main

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"os"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/mesh"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

func load(configFile string) (*config.Config, *control.Keyring, error) {
	cfg, err := config.Load(configFile)
	if err != nil {
		return nil, nil, err
	}
	keyring, err := control.LoadKeyring(cfg.Control.SecretFile)
	return cfg, keyring, err
}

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

// reloader reads the config file again on request, and the peer and maintenance
// files whenever they change. One goroutine uses it.
type reloader struct {
	file string
	node *mesh.Mesh
	log  *zap.Logger

	keyring *control.Keyring
	// fileError is why the last reload failed. A good change to a peer file does not clear it.
	fileError error

	// refreshed delivers the argument for the next call of apply.
	refreshed    chan refresh
	stopWatching context.CancelFunc
}

// refresh is the running config with its peer files read again, or why they cannot be.
type refresh struct {
	cfg  *config.Config
	self config.Peer
	err  error
}

// watch reads on a goroutine of its own, since a network file system can hang.
func (r *reloader) watch(ctx context.Context, cfg *config.Config, keyring *control.Keyring) {
	if r.stopWatching != nil {
		r.stopWatching()
	}
	ctx, r.stopWatching = context.WithCancel(ctx)
	updates := config.Watch(ctx, cfg)
	refreshed := make(chan refresh)
	r.keyring = keyring
	r.refreshed = refreshed
	go func() {
		for {
			var update config.Update
			select {
			case <-ctx.Done():
				return
			case update = <-updates:
			}
			next := refresh{update.Config, identify(ctx, update.Config), update.Err}
			select {
			case <-ctx.Done():
			case refreshed <- next:
			}
		}
	}()
}

func (r *reloader) reload(ctx context.Context) {
	cfg, keyring, err := load(r.file)
	if err == nil {
		err = r.node.Reload(cfg, identify(ctx, cfg), keyring)
	}
	r.fileError = err
	if err != nil {
		r.node.ReloadFailed(err)
		r.log.Error("cannot reload, so the running config stays", zap.Error(err))
		return
	}
	r.watch(ctx, cfg, keyring)
	r.log.Info("reloaded", zap.Int("nodes", len(cfg.Peers)))
}

func (r *reloader) apply(next refresh) {
	err := errors.Join(next.err, r.node.Reload(next.cfg, next.self, r.keyring))
	if err != nil {
		r.log.Error("cannot use the peer and maintenance files, so their last good lists stay", zap.Error(err))
	} else {
		r.log.Info("read the peer and maintenance files again",
			zap.Int("nodes", len(next.cfg.Peers)), zap.Int("in_maintenance", len(next.cfg.Maintenance)))
	}
	if cause := cmp.Or(r.fileError, err); cause != nil {
		r.node.ReloadFailed(cause)
	}
}
