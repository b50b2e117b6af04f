package exporter

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/exporter-toolkit/web"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
)

const (
	readTimeout    = 10 * time.Second
	writeTimeout   = time.Minute            // leaves time to gather from a large fleet
	idleTimeout    = 5 * time.Minute        // keeps a scraper's connection from one scrape to the next
	maxHeaderBytes = 1 << 20                // the nodes of a large job, spelt out in a query
	shutdownGrace  = 200 * time.Millisecond // for requests in flight
)

// Serve answers HTTP requests until ctx ends, and then returns nil. It closes
// the listener. Requests call snapshot and source, several at a time.
func (e *Exporter) Serve(ctx context.Context, listener *Listener, snapshot func() api.Status, ticking func(time.Duration) bool, source api.Source) error {
	defer listener.Close()
	server := &http.Server{
		Handler:        e.routes(snapshot, ticking, source, listener.logger),
		BaseContext:    func(net.Listener) context.Context { return ctx },
		ErrorLog:       slog.NewLogLogger(listener.logger.Handler(), slog.LevelWarn),
		ReadTimeout:    readTimeout,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
	}
	defer server.Close()

	stopped := make(chan error, 1)
	go func() {
		flags := &web.FlagConfig{WebConfigFile: &listener.configFile}
		stopped <- web.ServeMultiple(listener.sockets, server, flags, listener.logger)
	}()
	select {
	case err := <-stopped:
		return fmt.Errorf("serve metrics: %w", err)
	case <-ctx.Done():
	}

	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	_ = server.Shutdown(grace) // Close cuts off whoever is left
	if err := <-stopped; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
