package exporter

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"syscall"

	"github.com/coreos/go-systemd/v22/activation"
	"github.com/prometheus/exporter-toolkit/web"
)

// Listener is the bound sockets of the web server. Its owner either passes it
// to [Exporter.Serve] or closes it.
type Listener struct {
	sockets    []net.Listener
	configFile string
	logger     *slog.Logger
}

// Listen checks the web config and binds the sockets, so that either can fail
// before the daemon has started anything. An error is one line that names the
// flag and the remedy. A nil field of flags is a flag that was not given.
func Listen(flags *web.FlagConfig, logger *slog.Logger) (*Listener, error) {
	l := &Listener{logger: logger}
	if flags.WebConfigFile != nil {
		l.configFile = *flags.WebConfigFile
	}
	if err := web.Validate(l.configFile); err != nil {
		cause := strings.Join(strings.Fields(err.Error()), " ") // YAML errors span lines
		return nil, fmt.Errorf("--web.config.file=%s: %s; correct the file, or drop the flag to serve plain HTTP",
			l.configFile, cause)
	}

	var err error
	switch {
	case flags.WebSystemdSocket != nil && *flags.WebSystemdSocket:
		err = l.inheritFromSystemd()
	case flags.WebListenAddresses != nil && len(*flags.WebListenAddresses) > 0:
		err = l.bind(*flags.WebListenAddresses)
	default:
		err = errors.New("nowhere to serve metrics; give --web.listen-address or --web.systemd-socket")
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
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
