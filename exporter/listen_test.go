package exporter

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

func listen(configFile string, addresses ...string) (*Listener, error) {
	return Listen(ListenConfig{Addresses: addresses, WebConfigFile: configFile})
}

// serve answers 404 on loopback until stop is called or the test ends.
func serve(t *testing.T, configFile string) (address string, stop func()) {
	t.Helper()
	listener, err := listen(configFile, "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- listener.Serve(ctx, http.NotFoundHandler()) }()
	stop = sync.OnceFunc(func() {
		cancel()
		select {
		case err := <-served:
			if err != nil {
				t.Errorf("Serve: %v", err)
			}
		case <-time.After(readTimeout / 2): // before a stalled client would time out
			t.Error("Serve has not returned")
		}
		listener.Close()
	})
	t.Cleanup(stop)
	return listener.Addr().String(), stop
}

func statusOf(t *testing.T, address string) int {
	t.Helper()
	client := http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + address + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}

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

	_, err = listen(t.TempDir(), "127.0.0.1:0")
	wantOneLine(t, err, "--web.config.file=", "regular file")
	_, err = listen(writeWebConfig(t, strings.Repeat("\n", maxWebConfigBytes+1)), "127.0.0.1:0")
	wantOneLine(t, err, "--web.config.file=", "at most 1 MiB")

	t.Setenv("LISTEN_FDS", "")
	_, err = Listen(ListenConfig{SystemdSocket: true})
	wantOneLine(t, err, "--web.systemd-socket", "socket unit")
}

func TestWebConfigIsEnforced(t *testing.T) {
	hash := "$2y$04$" + strings.Repeat("a", 53) // well formed, and of no password
	address, _ := serve(t, writeWebConfig(t, "basic_auth_users: {ops: '"+hash+"'}"))
	if code := statusOf(t, address); code != http.StatusUnauthorized {
		t.Errorf("status %d without a password, want 401", code)
	}
}

// The test runs itself as a child, which inherits a socket as from systemd.
func TestListenTakesTheSocketThatSystemdPasses(t *testing.T) {
	const addressVariable = "EXPORTER_TEST_INHERITED_ADDRESS"
	if want := os.Getenv(addressVariable); want != "" {
		t.Setenv("LISTEN_PID", strconv.Itoa(os.Getpid()))
		listener, err := Listen(ListenConfig{SystemdSocket: true})
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		if got := listener.Addr().String(); got != want {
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

func TestServeStopsAndFreesItsPortDespiteAStalledClient(t *testing.T) {
	address, stop := serve(t, "")
	stalled, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer stalled.Close()
	fmt.Fprint(stalled, "GET /metrics HTTP/1.1\r\n")
	statusOf(t, address) // accepted after the stalled one

	stop()
	again, err := listen("", address)
	if err != nil {
		t.Fatalf("the port is still held: %v", err)
	}
	again.Close()
	again.Close()
}
