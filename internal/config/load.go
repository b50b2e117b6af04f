package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"go.yaml.in/yaml/v3"
)

// Load reads the file at path and checks it as [Parse] does.
func Load(path string) (*Config, error) {
	data, err := readBounded(path)
	if err == nil {
		return Parse(path, data)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	remedy := "check the path of the config file"
	if errors.Is(err, fs.ErrPermission) {
		remedy = "let this user read it"
	}
	return nil, fmt.Errorf("%s: %w; %s", path, err, remedy)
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

// Parse checks the contents of a config file, without DNS or devices. The error
// has one line for each problem, "name:LINE: cause; remedy", in line order.
func Parse(name string, data []byte) (*Config, error) {
	var r reader
	var config *Config
	if root := r.document(data); root != nil {
		config = r.config(root)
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

func (r *reader) config(root *yaml.Node) *Config {
	top, ok := r.mapping(root, topLevel, "node", "peers", "control", "mesh", "rails", "defaults", "probes", "limits", "metrics")
	if !ok {
		return nil
	}
	c := &Config{}
	r.fill(top, c.fields())
	r.mapping(top.value("mesh"), "mesh")
	c.Rails = r.rails(top.value("rails"))
	c.Control = r.control(top.value("control"), c.Rails)
	c.Peers = r.peers(top, c.Control.Port)
	c.defaults, c.Probes = r.probes(top, c.Rails)
	c.Limits = r.limits(top.value("limits"))
	c.Metrics = r.metrics(top.value("metrics"))
	return c
}

func (c *Config) fields() []field {
	return []field{bindName("node", &c.Node, parseNodeName)}
}
