package main

import (
	"context"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/version"
	"go.uber.org/zap"
	"go.uber.org/zap/exp/zapslog"

	"github.com/rdmaprobed/rdmaprobed/exporter"
	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/host"
	"github.com/rdmaprobed/rdmaprobed/internal/mesh"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/store"
	"github.com/rdmaprobed/rdmaprobed/internal/sys/logging"
	"github.com/rdmaprobed/rdmaprobed/internal/web"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func daemonCommand(app *kingpin.Application, configFile *string) command {
	cmd := app.Command("run", "Run the daemon. This is the default; "+
		"'rdmaprobed run --help' lists its --web.* and --log.* flags.").Default()
	var listen exporter.ListenConfig
	cmd.Flag("web.listen-address", "Where to serve /metrics and the status. Repeat it for several.").
		Default(":14791").StringsVar(&listen.Addresses)
	cmd.Flag("web.config.file", "An exporter-toolkit file that turns on TLS or authentication.").
		StringVar(&listen.WebConfigFile)
	cmd.Flag("web.systemd-socket", "Serve on the sockets that systemd passes in.").BoolVar(&listen.SystemdSocket)
	level := cmd.Flag("log.level", "One of debug, info, warn, error.").
		Default("info").Enum("debug", "info", "warn", "error")
	format := cmd.Flag("log.format", "One of text, json.").Default("text").Enum("text", "json")
	return func(ctx context.Context) (api.Verdict, error) {
		signal.Ignore(syscall.SIGPIPE) // the reader of standard error may exit
		log, queue, err := logging.New(os.Stderr, *level, *format)
		if err != nil {
			return api.Unhealthy, err
		}
		defer queue.Close()
		if err := serve(ctx, *configFile, listen, log, queue); err != nil {
			complain(queue, err) // through the queue, so that a stuck log cannot delay the exit
			return api.Unhealthy, nil
		}
		return api.Healthy, nil
	}
}

// serve logs nothing until it has its ports, so that a failure to start is one line.
func serve(
	ctx context.Context, configFile string, listen exporter.ListenConfig, log *zap.Logger, queue *logging.Queue,
) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	cfg, keyring, err := load(configFile)
	if err != nil {
		return err
	}
	listen.Logger = slog.New(zapslog.NewHandler(log.Core()))
	listener, err := exporter.Listen(listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	ports, err := host.New(ctx, cfg.Control)
	if err != nil {
		return err
	}
	self := identify(ctx, cfg)
	node := &runningNode{ports: ports, log: log, queue: queue}
	if err := node.start(cfg, self, keyring); err != nil {
		return err
	}
	defer node.stop()

	served := make(chan error, 1)
	go func() { served <- listener.Serve(ctx, node) }()
	configs := &reloader{file: configFile, node: node, log: log}
	configs.watch(ctx, keyring)
	systemd := newSystemdNotifier(log, node)
	defer systemd.stopping()
	var pending <-chan reading // nil unless a reload is under way
	for {
		asked, refreshed := hangups, configs.refreshed
		if pending != nil { // one change of the config at a time
			asked, refreshed = nil, nil
		}
		select {
		case err := <-served:
			log.Info("stopping")
			return err
		case <-asked:
			systemd.reloading()
			pending = configs.read(ctx)
		case next := <-pending:
			pending = nil
			configs.reload(ctx, next)
			systemd.reloaded()
		case next := <-refreshed:
			if err := configs.apply(next); err != nil {
				return err
			}
		case <-systemd.due:
			systemd.report()
		}
	}
}

// runningNode is the mesh and its routes, under this node's present name. Any goroutine may
// call ServeHTTP, and one calls the rest.
type runningNode struct {
	*mesh.Mesh // nil while it is stopped
	watcher    *web.Watcher
	routes     atomic.Pointer[http.Handler]

	ports *probe.Host
	log   *zap.Logger
	queue *logging.Queue
}

func (n *runningNode) start(cfg *config.Config, self config.Peer, keyring *control.Keyring) (err error) {
	metrics := exporter.New(plan.ExporterOptions(cfg.Metrics, self.Name, self.Group))
	n.Mesh, err = mesh.Start(mesh.Options{
		Config: cfg, Keyring: keyring, Self: self, Source: n.ports.Address,
		Host: &mesh.LocalHost{Ports: n.ports, Log: n.log}, Metrics: metrics, Log: n.log, Disk: historyDisk(cfg, self),
	})
	if err != nil {
		return err
	}
	fleet := web.NewGatherer(n.Mesh)
	n.watcher = web.NewWatcher(fleet, n.log)
	n.routes.Store(new(web.Handler(web.Daemon{
		LinkMetrics:  metrics,
		Status:       withDroppedLines(n.Status, n.queue),
		NodeStatus:   withDroppedLines(n.NodeStatus, n.queue),
		Ticking:      n.Ticking,
		Fleet:        fleet,
		Checker:      web.NewHealthChecker(n.Mesh),
		FleetMetrics: n.watcher,
		Roster:       n.Roster,
		Log:          n.log,
	})))
	n.log.Info("started",
		zap.String("node", self.Name), zap.Int("nodes", len(cfg.Peers)), zap.String("version", version.Version))
	return nil
}

func (n *runningNode) stop() {
	if n.Mesh != nil {
		n.watcher.Close()
		n.Stop()
		n.Mesh = nil
	}
}

func (n *runningNode) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	(*n.routes.Load()).ServeHTTP(w, r)
}

// historyDisk is nil if the config names no directory.
func historyDisk(cfg *config.Config, self config.Peer) store.Disk {
	if cfg.History.Directory == "" {
		return nil
	}
	_, name := config.CanonicalNames(self.Name)
	return store.Directory(cfg.History.Directory, name)
}

func withDroppedLines(status func() api.Status, queue *logging.Queue) func() api.Status {
	return func() api.Status {
		s := status()
		s.LogLinesDropped = queue.Dropped()
		return s
	}
}
