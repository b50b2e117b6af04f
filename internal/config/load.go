package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"gopkg.in/yaml.v3"
)

// Load reads the file at path, checks it as [Parse] does, and reads the peer and
// maintenance files that it names.
func Load(path string) (*Config, error) {
	data, err := readBounded(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	config, err := Parse(path, data)
	if err != nil {
		return nil, err
	}
	return config.Refreshed()
}

func unreadable(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	remedy := "check the path of the config file"
	if errors.Is(err, fs.ErrPermission) {
		remedy = "let this user read it"
	}
	return fmt.Errorf("%s: %w; %s", path, err, remedy)
}

// readBounded reads just enough to tell that a file is too large.
func readBounded(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxFileBytes+1))
}

// Parse checks the contents of a config file, without DNS, devices or other files.
// The error has one line for each problem, "name:LINE: cause; remedy",
// in line order.
func Parse(name string, data []byte) (*Config, error) {
	var r reader
	var config *Config
	if root := r.document(data); root != nil {
		config = r.config(root, name)
	}
	if err := r.asError(name); err != nil {
		return nil, err
	}
	return config, nil
}

// reader turns YAML nodes into a Config. It carries on after a problem, so that
// one run reports them all.
type reader struct {
	problems
	hostsExpanded int
}

func (r *reader) config(root *yaml.Node, path string) *Config {
	top, ok := r.mapping(root, topLevel, "node", "peers", "peer_files", "maintenance_files",
		"control", "mesh", "rails", "defaults", "probes", "limits", "metrics")
	if !ok {
		return nil
	}
	c := &Config{}
	r.fill(top, c.fields())
	c.PeerFiles = r.paths("peer_files", top.value("peer_files"), path)
	c.MaintenanceFiles = r.paths("maintenance_files", top.value("maintenance_files"), path)
	c.Mesh = r.mesh(top.value("mesh"))
	c.Rails = r.rails(top.value("rails"))
	c.Control = r.control(top.value("control"), c.Rails)
	c.ownPeers = r.peers(top, c.Control.Port, len(c.PeerFiles) > 0)
	c.Peers = c.ownPeers
	c.defaults, c.Probes = r.probes(top, c.Rails)
	c.Limits = r.limits(top.value("limits"))
	c.Metrics = r.metrics(top.value("metrics"))
	return c
}

func (c *Config) fields() []field {
	return []field{bindName("node", &c.Node, parseNodeName)}
}
