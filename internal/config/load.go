package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/config/filewatch"
	"github.com/rdmaprobed/rdmaprobed/internal/sys/timedread"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Load reads the file at path, checks it as [Parse] does, and reads the peer and
// maintenance files that it names. It fails if their server hangs.
func Load(path string) (*Config, error) {
	return timedread.Do(path+" or a file that it names", func() (*Config, error) { return load(path) })
}

func load(path string) (*Config, error) {
	data, err := readAtMost(path, maxFileBytes)
	if err != nil {
		return nil, unreadable(path, err, "check the path of the config file")
	}
	config, err := Parse(path, data)
	if err != nil {
		return nil, err
	}
	if err := config.Topology.read(); err != nil {
		return nil, err
	}
	if err := config.readHostFiles(); err != nil {
		return nil, err
	}
	return config, nil
}

// unreadable words an error from reading a file. pathRemedy is for a path that leads to no file.
func unreadable(path string, err error, pathRemedy string) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	remedy := pathRemedy
	switch {
	case errors.Is(err, fs.ErrPermission):
		remedy = "let this user read it"
	case errors.Is(err, filewatch.ErrTooLarge):
		remedy = "name nodes with host lists such as gpu[001-064]"
	}
	return fmt.Errorf("%s: %w; %s", path, err, remedy)
}

// Parse checks the contents of a config file, without DNS, devices or other files.
// The error has one line for each problem, "name:LINE: cause; remedy", in line order.
func Parse(name string, data []byte) (*Config, error) {
	c := &Config{}
	r := reader{path: name}
	root := r.document(data)
	top := r.mapping(root, namesOf(c.keys())...)
	if root.value == nil || top.wrongShape {
		return nil, r.err()
	}
	r.fill(top, c.keys()...)
	// These sections need the rails or the control port, so their order matters.
	c.Rails = r.rails(top.get("rails"))
	c.Control = r.control(top.get("control"), c.Rails)
	c.ownPeers = r.peers(top.get("peers"), c)
	c.Peers = c.ownPeers
	c.defaults, c.Probes = r.probes(top, c.Rails)
	if err := c.checkSize(len(c.Peers)); err != nil && len(r.problems) == 0 {
		r.addf(top.get("mesh").line, "%v", err)
	}
	if err := r.err(); err != nil {
		return nil, err
	}
	return c, nil
}

func (r *reader) control(e entry, rails []Rail) (control Control) {
	m := r.mapping(e, namesOf(control.keys())...)
	valid := r.fill(m, control.keys()...)
	usesTCP := slices.ContainsFunc(rails, func(rail Rail) bool { return rail.Transport == probe.TransportTCP })
	if valid && usesTCP && control.Port == control.CMPort {
		r.addf(m.get("cm_port").line,
			"listen and cm_port are both %d, and tcp rails listen on cm_port; change one of them", control.Port)
	}
	return control
}

// setListen takes a host, a port or both. A port that is left out keeps its default.
func (c *Control) setListen(text string) error {
	if text != "" && strings.Trim(text, "0123456789") == "" {
		text = ":" + text
	}
	host, port, err := parseAddress(text)
	if err != nil {
		return err
	}
	if addr, isIP := parseIP(host); isIP && addr.IsUnspecified() {
		host = ""
	}
	c.Host, c.Port = host, cmp.Or(port, c.Port)
	return nil
}
