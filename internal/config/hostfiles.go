package config

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/config/filewatch"
)

// hostFile is what a peer or maintenance file held when it was last read.
type hostFile struct {
	version  filewatch.Version
	hadHosts bool
}

// Watch signals when cfg's peer or maintenance files have changed and then
// settled, which is the time to call [Config.Refreshed]. One call serves cfg and
// every config refreshed from it, until ctx ends. Without files it never signals.
func Watch(ctx context.Context, cfg *Config) <-chan struct{} {
	var versions []filewatch.Version
	for _, path := range slices.Concat(cfg.PeerFiles, cfg.MaintenanceFiles) {
		version := cfg.files[path].version
		version.Path = path
		versions = append(versions, version)
	}
	return filewatch.Watch(ctx, versions)
}

// Refreshed returns a copy of c with the peer and maintenance files read again,
// but not the config file. After an error, c is still the config to use. It
// waits up to two seconds for each file that has only just been written.
func (c *Config) Refreshed() (*Config, error) {
	next := *c
	next.files = map[string]hostFile{}
	peersErr := next.readPeerFiles(c.files)
	if err := errors.Join(peersErr, next.readMaintenanceFiles(c.files)); err != nil {
		return nil, err
	}
	return &next, nil
}

func (c *Config) readPeerFiles(before map[string]hostFile) error {
	var set peerSet
	var errs []error
	for _, peer := range c.ownPeers {
		errs = append(errs, set.add(peer, "in the config file"))
	}
	for _, path := range c.PeerFiles {
		list, err := c.readHostFile(path, before)
		if err == nil && list.blank && before[path].hadHosts {
			err = fmt.Errorf("%s: the file is now empty, as when its writer fails; "+
				"if it is meant to be, write [] in it", path)
		}
		if err == nil {
			err = set.merge(list.hosts, path, c.Control.Port)
		}
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	if len(set.peers) == 0 {
		return fmt.Errorf("%s: there are no peers; list the nodes to probe, one on each line",
			strings.Join(c.PeerFiles, ", "))
	}
	c.Peers = set.peers
	return nil
}

// readMaintenanceFiles takes a missing file for an empty one, which is the usual state.
func (c *Config) readMaintenanceFiles(before map[string]hostFile) error {
	var names []string
	var errs []error
	for _, path := range c.MaintenanceFiles {
		list, err := c.readHostFile(path, before)
		if !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
		for _, host := range list.hosts {
			names = append(names, host.Name)
		}
	}
	c.Maintenance = asListed(names, c.Peers)
	return errors.Join(errs...)
}

// asListed returns each named node once, sorted, and spelt as in peers if it is there.
func asListed(names []string, peers []Peer) []string {
	var named, taken nodeIndex
	named.addAll(names, 0)
	var nodes []string
	for _, peer := range peers {
		if _, found := named.find(peer.Name); found {
			taken.add(peer.Name, 0)
			nodes = append(nodes, peer.Name)
		}
	}
	for _, name := range names {
		if _, found := taken.find(name); !found {
			taken.add(name, 0)
			nodes = append(nodes, name)
		}
	}
	slices.Sort(nodes)
	return nodes
}

// readHostFile reads one file and notes its version. Only a file that was read before
// is given time to settle, since at the start there is no older list to use meanwhile.
func (c *Config) readHostFile(path string, before map[string]hostFile) (hostList, error) {
	read := filewatch.Read
	if last, known := before[path]; known {
		read = func(string) ([]byte, filewatch.Version, error) { return filewatch.Reread(last.version) }
	}
	data, version, err := read(path)
	var list hostList
	if err == nil {
		list, err = c.parseHostFile(path, data)
	} else {
		err = unreadable(path, err, "check its path in the config file")
	}
	c.files[path] = hostFile{version: version, hadHosts: len(list.hosts) > 0}
	return list, err
}
