package exporter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/activation"
	"github.com/prometheus/exporter-toolkit/web"
)

const (
	readTimeout    = 10 * time.Second
	writeTimeout   = time.Minute            // leaves time to gather from a large fleet
	idleTimeout    = 5 * time.Minute        // keeps a scraper's connection from one scrape to the next
	maxHeaderBytes = 1 << 20                // the nodes of a large job, spelt out in a query
	shutdownGrace  = 200 * time.Millisecond // for requests in flight
)

const maxWebConfigBytes = 1 << 20

// ListenConfig says where to serve. Its fields stand for the flags that Prometheus
// exporters have in common, and errors name those flags.
type ListenConfig struct {
	// Addresses are each HOST:PORT or :PORT (--web.listen-address).
	Addresses []string
	// SystemdSocket takes the sockets that systemd passes in, in place of Addresses (--web.systemd-socket).
	SystemdSocket bool
	// WebConfigFile, if set, is an exporter-toolkit file that turns on TLS or passwords (--web.config.file).
	WebConfigFile string
	// Logger may be nil, for no log.
	Logger *slog.Logger
}

// Listener is the bound sockets of a web server.
type Listener struct {
	config  ListenConfig
	sockets []net.Listener
}

// Listen checks the web config and binds the sockets, so that a program can fail
// before it has started anything. An error is one line, with the remedy. The
// caller must call Serve or Close.
func Listen(config ListenConfig) (*Listener, error) {
	err := checkWebConfig(config.WebConfigFile)
	if err != nil {
		cause := strings.Join(strings.Fields(err.Error()), " ") // YAML errors span lines
		return nil, fmt.Errorf("--web.config.file=%s: %s; correct the file, or drop the flag to serve plain HTTP",
			config.WebConfigFile, cause)
	}

	l := &Listener{config: config}
	switch {
	case config.SystemdSocket:
		err = l.inheritFromSystemd()
	case len(config.Addresses) > 0:
		err = l.bind(config.Addresses)
	default:
		err = errors.New("nowhere to serve metrics; give --web.listen-address or --web.systemd-socket")
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// checkWebConfig refuses a pipe, a device or a large file, since each request reads the whole of it.
func checkWebConfig(path string) error {
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxWebConfigBytes) {
		return fmt.Errorf("it must be a regular file of at most %d MiB", maxWebConfigBytes>>20)
	}
	return web.Validate(path)
}

// Addr returns the address of the first socket, which shows the port that ":0" was given.
func (l *Listener) Addr() net.Addr { return l.sockets[0].Addr() }

// Serve answers requests until ctx ends, and then returns nil. It closes the listener.
// Clients get at most a quarter of the process's descriptors; beyond that, the oldest are closed.
func (l *Listener) Serve(ctx context.Context, handler http.Handler) error {
	defer l.Close()
	logger := cmp.Or(l.config.Logger, slog.New(slog.DiscardHandler))
	server := &http.Server{
		Handler:        handler,
		BaseContext:    func(net.Listener) context.Context { return ctx },
		ErrorLog:       slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
		ConnState:      newConnections(maxConnections()).track,
		ReadTimeout:    readTimeout,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
	}
	defer server.Close()

	stopped := make(chan error, 1)
	go func() {
		stopped <- web.ServeMultiple(l.sockets, server, &web.FlagConfig{WebConfigFile: &l.config.WebConfigFile}, logger)
	}()
	select {
	case err := <-stopped:
		return fmt.Errorf("serve metrics: %w", err)
	case <-ctx.Done():
	}

	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	_ = server.Shutdown(grace) // the deferred Close cuts off the clients that are left
	if err := <-stopped; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Close frees the sockets. It may be called again, and after Serve.
func (l *Listener) Close() {
	for _, socket := range l.sockets {
		_ = socket.Close() // fails only if already closed
	}
}

func (l *Listener) bind(addresses []string) error {
	for _, address := range addresses {
		socket, err := net.Listen("tcp", address)
		if err != nil {
			return bindError(address, err)
		}
		l.sockets = append(l.sockets, socket)
	}
	return nil
}

func bindError(address string, err error) error {
	remedy := "give a TCP address as HOST:PORT or :PORT"
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		remedy = "stop what listens there (ss -ltnp names it), or choose another port"
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		remedy = "give an address of this host, or :PORT for all of them"
	case errors.Is(err, syscall.EACCES):
		remedy = "choose a port above 1023"
	}
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		err = opErr.Err // the rest repeats the address
	}
	return fmt.Errorf("--web.listen-address=%s: %w; %s", address, err, remedy)
}

func (l *Listener) inheritFromSystemd() error {
	sockets, err := activation.Listeners()
	if err != nil {
		return fmt.Errorf("--web.systemd-socket: %w; check the socket unit", err)
	}
	for _, socket := range sockets {
		if socket != nil { // nil stands for a descriptor that is no stream listener
			l.sockets = append(l.sockets, socket)
		}
	}
	if len(l.sockets) == 0 {
		return errors.New("--web.systemd-socket: systemd passed no listening socket; " +
			"start the daemon from a socket unit with ListenStream=, or drop the flag")
	}
	return nil
}
