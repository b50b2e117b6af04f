package exporter_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rdmaprobed/rdmaprobed/exporter"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Record one result, serve it, and scrape it. A real program gets its results from package probe.
func Example() {
	metrics := exporter.New(exporter.Options{Node: "node1"})
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics)

	link := metrics.Link(probe.LinkID{SrcRail: "mlx5_0", Dst: "node2", Probe: "ping", Kind: probe.Latency})
	defer link.Close()
	link.Record(time.Now(), &probe.Result{Attempts: 3, Samples: []time.Duration{2900, 3000, 3400}})

	listener, err := exporter.Listen(exporter.ListenConfig{Addresses: []string{"127.0.0.1:0"}})
	if err != nil {
		log.Panic(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		if err := listener.Serve(ctx, promhttp.HandlerFor(registry, promhttp.HandlerOpts{})); err != nil {
			log.Panic(err)
		}
	}()

	response, err := http.Get("http://" + listener.Addr().String() + "/metrics")
	if err != nil {
		log.Panic(err)
	}
	defer response.Body.Close()
	scrape, _ := io.ReadAll(response.Body)
	for line := range strings.Lines(string(scrape)) {
		name, rest, _ := strings.Cut(line, "{")
		if name == "rdmaprobe_recent_latency_seconds" || name == "rdmaprobe_up" {
			fmt.Println(name, strings.Fields(rest)[1])
		}
	}
	// Output:
	// rdmaprobe_recent_latency_seconds 3e-06
	// rdmaprobe_up 1
}
