package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/exporter"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/mesh"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/sim"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/internal/web"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	simRails     = 8
	simRoundTrip = 3 * time.Microsecond
	simRate      = 400e9 / 8
)

// simHost has ports whose peers are in other processes.
type simHost struct {
	*mesh.LocalHost
	fabric sim.Fabric
}

func (h *simHost) Discover() (found []config.Rail, _ error) {
	for i := range simRails {
		found = append(found, config.Rail{Name: fmt.Sprintf("mlx5_%d", i), PortConfig: probe.PortConfig{Transport: probe.TransportVerbs}})
	}
	return found, nil
}

// transport is a name of this host's own, since each has its own fabric.
func (h *simHost) transport() string { return fmt.Sprintf("sim %p", h) }

func (h *simHost) Open(rail config.Rail) (mesh.Port, error) {
	rail.Transport = h.transport()
	return h.LocalHost.Open(rail)
}

// simNode is the daemon's mesh and exporter, on simulated ports.
type simNode struct {
	*mesh.Mesh
	metrics *exporter.Exporter
	host    *simHost
}

func startSimNode(configText string) (*simNode, error) {
	cfg, err := config.Parse("bench.yaml", []byte(configText))
	if err != nil {
		return nil, err
	}
	n := &simNode{
		metrics: exporter.New(plan.ExporterOptions(cfg.Metrics, cfg.Node, "")),
		host: &simHost{
			LocalHost: &mesh.LocalHost{Ports: &probe.Host{}, Log: zap.NewNop()},
			fabric:    sim.Fabric{RoundTrip: simRoundTrip, BytesPerSecond: simRate, Distant: true},
		},
	}
	transport.Register(n.host.transport(), func() (transport.Endpoint, error) { return n.host.fabric.Open() })
	n.Mesh, err = mesh.Start(mesh.Options{
		Config: cfg, Self: cfg.Identify("", nil, nil), Source: netip.MustParseAddr(cfg.Control.Host),
		Host: n.host, Metrics: n.metrics, Log: zap.NewNop(),
	})
	return n, err
}

func (n *simNode) close() error {
	n.Stop()
	return n.host.fabric.Close()
}

// serveSimNode is the measured process, wired as the daemon is.
func serveSimNode(ctx context.Context, configText, address string) error {
	listener, err := exporter.Listen(exporter.ListenConfig{Addresses: []string{address}})
	if err != nil {
		return err
	}
	defer listener.Close()
	n, err := startSimNode(configText)
	if err != nil {
		return err
	}
	fleet := web.NewGatherer(n)
	watcher := web.NewWatcher(fleet, zap.NewNop())
	handler := web.Handler(web.Daemon{
		LinkMetrics: n.metrics, Status: n.Status, NodeStatus: n.NodeStatus, Ticking: n.Ticking,
		Fleet: fleet, FleetMetrics: watcher, Roster: n.Roster, Log: zap.NewNop(),
	})
	err = listener.Serve(ctx, handler)
	watcher.Close()
	return errors.Join(err, n.close())
}
