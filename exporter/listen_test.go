package exporter

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/exporter-toolkit/web"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
)

func wantOneLine(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
			t.Errorf("error is %v, want one line with %q", err, part)
		}
	}
}

func writeWebConfig(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "web.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func loopbackSocket(t *testing.T) *net.TCPListener {
	t.Helper()
	socket, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { socket.Close() })
	return socket
}

func TestPortInUseNamesTheFlagAndFreesTheOtherPorts(t *testing.T) {
	taken, free := loopbackSocket(t).Addr().String(), loopbackSocket(t)
	free.Close()
	_, err := listen("", free.Addr().String(), taken)
	wantOneLine(t, err, "--web.listen-address="+taken, "address already in use", "choose another port")

	again, err := listen("", free.Addr().String())
	if err != nil {
		t.Fatalf("the first port is still held: %v", err)
	}
	again.Close()
}

func TestBadFlagsAreOneLineWithARemedy(t *testing.T) {
	_, err := listen("", "14791")
	wantOneLine(t, err, "--web.listen-address=14791", "HOST:PORT")
	_, err = listen("")
	wantOneLine(t, err, "give --web.listen-address")

	misspelt := writeWebConfig(t, "\nbasic_auth_user: {}\n")
	_, err = listen(misspelt, "127.0.0.1:0")
	wantOneLine(t, err, "--web.config.file="+misspelt, "line 2", "basic_auth_user", "correct the file")
	_, err = listen(filepath.Join(t.TempDir(), "missing"), "127.0.0.1:0")
	wantOneLine(t, err, "--web.config.file=", "no such file")

	t.Setenv("LISTEN_FDS", "")
	_, err = Listen(&web.FlagConfig{WebSystemdSocket: new(true)}, slog.New(slog.DiscardHandler))
	wantOneLine(t, err, "--web.systemd-socket", "socket unit")
}

func TestWebConfigIsEnforced(t *testing.T) {
	hash := "$2y$04$" + strings.Repeat("a", 53) // well formed, and of no password
	address, _ := newNode(config.Metrics{}).serve(t, writeWebConfig(t, "basic_auth_users: {ops: '"+hash+"'}"))
	if code, _ := request(t, http.MethodGet, "http://"+address+"/metrics"); code != http.StatusUnauthorized {
		t.Errorf("status %d without a password, want 401", code)
	}
}

// The test runs itself as a child, which inherits a socket as from systemd.
func TestListenTakesTheSocketThatSystemdPasses(t *testing.T) {
	const addressVariable = "EXPORTER_TEST_INHERITED_ADDRESS"
	if want := os.Getenv(addressVariable); want != "" {
		t.Setenv("LISTEN_PID", strconv.Itoa(os.Getpid()))
		listener, err := Listen(&web.FlagConfig{WebSystemdSocket: new(true)}, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		if got := listener.sockets[0].Addr().String(); got != want {
			t.Errorf("listening on %s, want %s", got, want)
		}
		return
	}

	socket := loopbackSocket(t)
	file, err := socket.File()
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	child := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "LISTEN_FDS=1", addressVariable+"="+socket.Addr().String())
	child.ExtraFiles = []*os.File{file}
	if output, err := child.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}
