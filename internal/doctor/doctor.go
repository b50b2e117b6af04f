// Package doctor tells whether a host is fit to probe, and how to mend it. It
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

// exam is one examination. Each check leaves here what later ones need.
type exam struct {
	Request
	machine  machine
	findings []Finding

	config  *config.Config
	self    config.Peer
	source  netip.Addr // that control listens on, if a single one
	keyring *control.Keyring
	// lacksSecret means that peers want a secret which this process does not have.
	lacksSecret bool

	daemon  daemon
	status  *api.Status // the daemon's, if it answered
	account account     // that the daemon has, or would
	rails   []rail      // without the spare ones
}

// Examine runs every check on this host.
func Examine(ctx context.Context, request Request) Report {
	return examine(ctx, request, &thisMachine{})
}

func examine(ctx context.Context, request Request, m machine) Report {
	e := &exam{Request: request, machine: m}
	var unloaded error
	if e.config, unloaded = config.Load(request.ConfigFile); unloaded != nil {
		e.config = defaultConfig()
	}
	e.self = request.Identify(ctx, e.config)
	e.findDaemon(ctx)
	e.checkConfig(unloaded)
	ofConfig := len(e.findings)

	e.checkDaemon()
	e.checkSecret()
	e.checkRails()
	e.checkPorts(ctx)
	e.checkMemlock()
	e.checkDaemonAgrees()
	if unloaded == nil {
		e.checkPeers(ctx)
	} else {
		soften(e.findings[ofConfig:])
	}
	return newReport(e.self.Name, e.findings)
}

// defaultConfig stands in for a file that cannot be had.
func defaultConfig() *config.Config {
	cfg, err := config.Parse("defaults", []byte("peers: [192.0.2.0]")) // never dialed
	if err != nil {
		panic(err)
	}
	return cfg
}

// soften is for what was found under the default config, which the real one may not share.
func soften(findings []Finding) {
	for i := range findings {
		if findings[i].Level == Problem {
			findings[i].Level = Advice
		}
	}
}

func (e *exam) add(f Finding) { e.findings = append(e.findings, f) }

func (e *exam) checkConfig(unloaded error) {
	const byDefaults, sameFile = "; the other checks assume the defaults", "give doctor the same --config.file"
	file, daemonFile := e.ConfigFile, e.daemon.flag("config.file")
	_, absent := os.Lstat(file) // a peer file that it names may be what is missing
	missing := errors.Is(absent, fs.ErrNotExist)
	switch {
	case unloaded == nil:
		e.add(found(OK, "config", "%s: this node is %s, and probes %s", file, e.self.Name, count(len(plan.Select(e.config).Targets(e.self.Name)), "peer")))
		for _, file := range slices.Concat([]string{file}, e.config.PeerFiles, e.config.MaintenanceFiles) {
			e.checkReadable("config", file, "chmod a+r "+quote(file))
		}
		if own, _ := filepath.Abs(file); filepath.IsAbs(daemonFile) && filepath.Clean(daemonFile) != own {
			e.add(found(Advice, "config", "the daemon was started with another file, %s", daemonFile).remedy(sameFile))
		}
	case errors.Is(unloaded, fs.ErrPermission):
		e.add(explained(Unknown, "config", unloaded.Error()).remedy(runAsRoot))
	case missing && daemonFile != "" && daemonFile != file:
		e.add(found(Unknown, "config", "there is no %s, and the daemon was started with %s"+byDefaults, file, daemonFile).remedy(sameFile))
	case missing:
		e.add(found(Problem, "config", "there is no %s"+byDefaults, file).
			remedy(`list the nodes to probe in it, as in peers: ["node[1-3]"]; with this one, the node probes itself`).
			command("mkdir -p %s && echo %s >%s", quote(filepath.Dir(file)), quote(fmt.Sprintf("peers: [%q]", e.self.Name)), quote(file)))
	default:
		for line := range strings.Lines(unloaded.Error()) {
			e.add(explained(Problem, "config", strings.TrimSpace(line)))
		}
	}
}

func (e *exam) checkSecret() {
	file := e.config.Control.SecretFile
	if file == "" {
		return
	}
	var err error
	e.keyring, err = control.LoadKeyring(file)
	e.lacksSecret = err != nil
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		e.add(found(Problem, "secret", "%v", err).remedy("if other nodes have a secret already, copy theirs"))
		return
	}
	forDaemon := fmt.Sprintf("chgrp %d %s && chmod 0640 %[2]s", e.account.groups[0], quote(file))
	if !e.checkReadable("secret", file, forDaemon) {
		return
	}
	if info, err := e.machine.Stat(file); err == nil && info.mode&0o004 != 0 {
		e.add(found(Advice, "secret", "every user may read %s, and so pass for a peer", file).command("%s", forDaemon))
	}
}
