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

// reidentify finds a running node in its next config. It was self in the one before.
func reidentify(ctx context.Context, next, before *config.Config, self config.Peer) config.Peer {
	return next.Reidentify(before, self, func() config.Peer { return identify(ctx, next) })
}

// reloader reads the config file again on request, and the peer and maintenance
// files whenever they change. One goroutine uses it.
type reloader struct {
	file string
	node *runningNode
	log  *zap.Logger

	keyring *control.Keyring
	// fileError is why the last reload failed. A good change to a peer file does not clear it.
	fileError error

	// refreshed delivers the argument for the next call of apply.
	refreshed    chan refresh
	stopWatching context.CancelFunc
}

// refresh is the running config with the latest lists, and this node in it.
type refresh struct {
	config.Update
	self config.Peer
}

// watch identifies this node on a goroutine of its own, since DNS can be slow.
func (r *reloader) watch(ctx context.Context, keyring *control.Keyring) {
	if r.stopWatching != nil {
		r.stopWatching()
	}
	ctx, r.stopWatching = context.WithCancel(ctx)
	cfg, self := r.node.Roster()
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
			self = reidentify(ctx, update.Config, cfg, self)
			select {
			case <-ctx.Done():
			case refreshed <- refresh{update, self}:
			}
		}
	}()
}

// reading is what the config file and the files that it names held.
type reading struct {
	cfg     *config.Config
	self    config.Peer
	keyring *control.Keyring
	err     error
}

// read delivers the argument for reload. It reads on a goroutine of its own, since a file's server may be slow.
func (r *reloader) read(ctx context.Context) <-chan reading {
	result := make(chan reading, 1)
	before, self := r.node.Roster()
	go func() {
		cfg, keyring, err := load(r.file)
		if err == nil {
			self = reidentify(ctx, cfg, before, self)
		}
		result <- reading{cfg, self, keyring, err}
	}()
	return result
}

func (r *reloader) reload(ctx context.Context, next reading) {
	err := next.err
	if err == nil {
		err = r.node.Reload(next.cfg, next.self, next.keyring)
	}
	r.fileError = err
	if err != nil {
		r.node.ReloadFailed(err)
		r.log.Error("cannot reload, so the running config stays", zap.Error(err))
		return
	}
	r.watch(ctx, next.keyring)
	r.log.Info("reloaded", zap.Int("nodes", len(next.cfg.Peers)))
}

// apply takes the latest lists. If they give this node another name, as when it joins a list
// of addresses, it starts again under that name. After an error no node is running.
func (r *reloader) apply(next refresh) error {
	problem := next.Err
	if _, self := r.node.Roster(); config.SameNode(self.Name, next.self.Name) {
		problem = errors.Join(problem, r.node.Reload(next.Config, next.self, r.keyring))
	} else {
		r.log.Info("starting again, under the name that the peer files give this node",
			zap.String("was", self.Name), zap.String("node", next.self.Name))
		r.node.stop()
		if err := r.node.start(next.Config, next.self, r.keyring); err != nil {
			return err
		}
	}
	if problem != nil {
		r.log.Error("cannot use a peer or maintenance file, so its last good list stays", zap.Error(problem))
	} else {
		r.log.Info("read the peer and maintenance files again",
			zap.Int("nodes", len(next.Config.Peers)), zap.Int("in_maintenance", len(next.Config.Maintenance)))
	}
	if cause := cmp.Or(r.fileError, problem); cause != nil {
		r.node.ReloadFailed(cause)
	}
	return nil
}
