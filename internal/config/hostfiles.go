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

// hostFile is the state of a peer or maintenance file.
type hostFile struct {
	path   string
	loaded filewatch.File[hostList] // as Load found it
	hosts  []listedHost             // its last good list
	err    error                    // why the list that it holds now is not used
}

// Update is a config with the latest lists of its peer and maintenance files.
type Update struct {
	Config *Config
	// Err names the files that cannot be used. Config has their last good lists.
	Err error
}

// Watch sends an update each time that one of the files of a config from [Load] has
// changed and then settled, until ctx ends. It does not read the config file again.
func Watch(ctx context.Context, cfg *Config) <-chan Update {
	var loaded []filewatch.File[hostList]
	for _, file := range cfg.files {
		loaded = append(loaded, file.loaded)
	}
	changes := filewatch.Watch(ctx, loaded)
	updates := make(chan Update)
	go func() {
		for {
			var update Update
			select {
			case <-ctx.Done():
				return
			case lists := <-changes:
				cfg = new(*cfg)
				update = Update{cfg, cfg.takeLists(lists)}
			}
			select {
			case <-ctx.Done():
			case updates <- update:
			}
		}
	}()
	return updates
}

func (c *Config) readHostFiles() error {
	groupLabel := c.Mesh.GroupLabel
	lists := map[int]hostList{}
	for i, path := range slices.Concat(c.PeerFiles, c.MaintenanceFiles) {
		mayBeMissing := i >= len(c.PeerFiles) // which is the usual state of a maintenance file
		loaded := filewatch.Read(path, func(data []byte, err error) hostList {
			if err == nil || mayBeMissing && errors.Is(err, fs.ErrNotExist) {
				return parseHostFile(path, data, groupLabel)
			}
			return hostList{err: unreadable(path, err, "check its path in the config file")}
		})
		c.files = append(c.files, hostFile{path: path, loaded: loaded})
		lists[i] = loaded.Value
	}
	return c.takeLists(lists)
}

// takeLists sets Peers and Maintenance after some files, given by their index, have changed. A bad
// file keeps its last good list, and Peers stays as it is if the lists contradict each other.
func (c *Config) takeLists(lists map[int]hostList) error {
	c.files = slices.Clone(c.files)
	for i, list := range lists {
		file := &c.files[i]
		file.err = list.err
		if i < len(c.PeerFiles) && list.blank && len(file.hosts) > 0 {
			file.err = fmt.Errorf("%s: the file is now empty, as when its writer fails; "+
				"if it is meant to be, write [] in it", file.path)
		}
		if file.err == nil {
			file.hosts = list.hosts
		}
	}
	var errs []error
	for _, file := range c.files {
		errs = append(errs, file.err)
	}
	peers, err := c.mergedPeers()
	switch {
	case err != nil:
		errs = append(errs, err)
	case len(peers) > 0:
		c.Peers = peers
	case errors.Join(errs[:len(c.PeerFiles)]...) == nil:
		errs = append(errs, fmt.Errorf("%s: there are no peers; list the nodes to probe, one on each line",
			strings.Join(c.PeerFiles, ", ")))
	}
	var drained []string
	for _, file := range c.files[len(c.PeerFiles):] {
		for _, host := range file.hosts {
			drained = append(drained, host.Name)
		}
	}
	c.Maintenance = asListed(drained, c.Peers)
	return errors.Join(errs...)
}

func (c *Config) mergedPeers() ([]Peer, error) {
	var set peerSet
	var errs []error
	for _, peer := range c.ownPeers {
		errs = append(errs, set.add(peer, "in the config file"))
	}
	for _, file := range c.files[:len(c.PeerFiles)] {
		errs = append(errs, set.merge(file.hosts, file.path, c.Control.Port))
	}
	if err := c.checkSize(len(set.peers)); err != nil {
		errs = append(errs, fmt.Errorf("%s: %w", strings.Join(c.PeerFiles, ", "), err))
	}
	return c.Topology.grouped(set.peers), errors.Join(errs...)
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

// InMaintenance reports whether a maintenance file lists a node, whose name is spelt as in Peers.
func (c *Config) InMaintenance(node string) bool {
	_, listed := slices.BinarySearch(c.Maintenance, node)
	return listed
}
