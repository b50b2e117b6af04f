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
type simHost struct{ fabric sim.Fabric }

func (*simHost) Discover() (found []config.Rail, _ error) {
	for i := range simRails {
		found = append(found, config.Rail{Name: fmt.Sprintf("mlx5_%d", i), PortConfig: probe.PortConfig{Transport: probe.TransportVerbs}})
	}
	return found, nil
}

func (h *simHost) Open(config.Rail) (transport.Endpoint, error) { return h.fabric.Open() }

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
		host:    &simHost{sim.Fabric{RoundTrip: simRoundTrip, BytesPerSecond: simRate, Distant: true}},
	}
	n.Mesh, err = mesh.Start(mesh.Options{
		Config: cfg, Self: cfg.Identify("", nil, nil), Source: netip.MustParseAddr(cfg.Control.Host), Host: n.host, Recorder: n.metrics, Log: zap.NewNop(),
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
	handler := web.Handler(web.Daemon{
		LinkMetrics: n.metrics, Status: n.Snapshot, NodeStatus: n.Snapshot, Ticking: n.Ticking,
		Fleet: web.NewGatherer(n), Log: zap.NewNop(),
	})
	return errors.Join(listener.Serve(ctx, handler), n.close())
}
