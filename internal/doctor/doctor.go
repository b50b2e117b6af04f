// Package doctor tells whether a host is fit to probe, and how to fix it. It
// changes nothing, and takes no port or queue pair that a daemon needs.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
)

// Request is what to examine.
type Request struct {
	ConfigFile string
	// URL is where the local daemon serves its status, or would.
	URL string
	// Timeout bounds the asking of all peers together.
	Timeout time.Duration
	// Identify finds this host among the peers, as the daemon does.
	Identify func(context.Context, *config.Config) config.Peer
}

// checker runs the checks once. Each check leaves here what later ones need.
type checker struct {
	Request
	machine  machine
	findings []*Finding

	config  *config.Config
	self    config.Peer
	source  netip.Addr   // the address that control listens on, if it is a single one
	listed  []netip.Addr // this node's, as the peer list gives them
	keyring *control.Keyring
	// lacksSecret means that peers want a secret which this process does not have.
	lacksSecret bool

	daemon  daemon
	status  api.Status  // the daemon's; zero unless it answered
	account account     // the rights that the daemon has, or would have
	rails   []plan.Rail // without the spare ones; Info is zero for one that cannot be used
	// cmPortOnTCP means that a rail, of TCP or iWARP, takes control.cm_port among TCP's ports.
	cmPortOnTCP bool
}

// Examine runs every check on this host.
func Examine(ctx context.Context, request Request) Report {
	return examine(ctx, request, &thisMachine{})
}

func examine(ctx context.Context, request Request, m machine) Report {
	cfg, loadErr := config.Load(request.ConfigFile)
	if loadErr != nil {
		cfg = defaultConfig()
	}
	c := &checker{Request: request, machine: m, config: cfg, self: request.Identify(ctx, cfg)}
	c.findDaemon(ctx)
	c.checkConfig(loadErr)
	configFindings := len(c.findings)

	c.checkDaemon()
	c.checkSecret()
	c.checkRails()
	c.checkPorts(ctx)
	c.checkMemlock()
	c.checkDaemonStatus(ctx)
	if loadErr == nil {
		c.checkPeers(ctx)
		return c.report()
	}
	// A problem under the default config may be none under the real one.
	for _, f := range c.findings[configFindings:] {
		if f.Level == Problem {
			f.Level = Advice
		}
	}
	return c.report()
}

// defaultConfig stands in for a file that cannot be loaded.
func defaultConfig() *config.Config {
	cfg, err := config.Parse("defaults", []byte("peers: [192.0.2.0]")) // never dialed
	if err != nil {
		panic(err)
	}
	return cfg
}

func (c *checker) checkConfig(loadErr error) {
	const (
		byDefaults = "; the other checks assume the defaults"
		sameFile   = "give doctor the same --config.file"
	)
	file := c.ConfigFile
	daemonFile := c.daemon.flag("config.file")
	_, err := os.Lstat(file) // loadErr may be about a peer file that it names
	missing := errors.Is(err, fs.ErrNotExist)
	switch {
	case loadErr == nil:
		targets := plan.Select(c.config).Targets(c.self.Name)
		c.ok("config", "%s: this node is %s, and probes %s", file, c.self.Name, format.Plural(len(targets), "peer"))
		for _, file := range slices.Concat([]string{file}, c.config.PeerFiles, c.config.MaintenanceFiles) {
			c.checkReadable("config", file, "chmod a+r "+quote(file))
		}
		if own, _ := filepath.Abs(file); filepath.IsAbs(daemonFile) && filepath.Clean(daemonFile) != own {
			c.advice("config", "the daemon was started with another file, %s", daemonFile).remedy(sameFile)
		}
	case errors.Is(loadErr, fs.ErrPermission):
		c.addError(Unknown, "config", loadErr.Error()).remedy(runAsRoot)
	case missing && daemonFile != "" && daemonFile != file:
		c.unknown("config", "there is no %s, and the daemon was started with %s"+byDefaults, file, daemonFile).
			remedy(sameFile)
	case missing:
		text := fmt.Sprintf("peers: [%q]", c.self.Name)
		c.problem("config", "there is no %s"+byDefaults, file).
			remedy(`list the nodes to probe in it, as in peers: ["node[1-3]"]; with this one, the node probes itself`).
			command("mkdir -p %s && echo %s >%s", quote(filepath.Dir(file)), quote(text), quote(file))
	default:
		for line := range strings.Lines(loadErr.Error()) {
			c.addError(Problem, "config", strings.TrimSpace(line))
		}
	}
}

func (c *checker) checkSecret() {
	file := c.config.Control.SecretFile
	if file == "" {
		return
	}
	var err error
	c.keyring, err = control.LoadKeyring(file)
	c.lacksSecret = err != nil
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		c.problem("secret", "%v", err).remedy("if other nodes have a secret already, copy theirs")
		return
	}
	forDaemon := fmt.Sprintf("chgrp %d %s && chmod 0640 %[2]s", c.account.groups[0], quote(file))
	if !c.checkReadable("secret", file, forDaemon) {
		return
	}
	if info, err := c.machine.Stat(file); err == nil && info.mode&0o004 != 0 {
		c.advice("secret", "every user may read %s, and so pass for a peer", file).command("%s", forDaemon)
	}
}
