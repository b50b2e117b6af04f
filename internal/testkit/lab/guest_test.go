//go:build lab && long

package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

func TestRunReportsOutputAndStatus(t *testing.T) {
	g, _ := guests(t)
	output, err := g.Run(t.Context(), "echo out; echo err >&2; exit 3")
	if output != "out\nerr\n" || exitStatus(err) != 3 {
		t.Errorf("got %q and %v, want both streams and status 3", output, err)
	}
	wantError(t, err, "node1", "out\nerr")
}

func TestRunReturnsAllOutputWithoutWaitingForBackgroundChildren(t *testing.T) {
	g, _ := guests(t)
	const size = 1_000_000
	if got := len(run(t, g, fmt.Sprintf("sleep 1000 & head -c %d /dev/zero", size))); got != size {
		t.Errorf("got %d bytes, want %d", got, size)
	}
}

func TestCancellingRunKillsTheJobAndItsChildren(t *testing.T) {
	g, _ := guests(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error, 1)
	go func() {
		_, err := g.Run(ctx, "sleep 1000 & echo $! >/tmp/child; wait")
		result <- err
	}()
	succeeds := func(command string) func() error {
		return func() error { _, err := g.Run(t.Context(), command); return err }
	}
	testkit.Eventually(t, succeeds("test -s /tmp/child"))
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the cancellation", err)
	}
	testkit.Eventually(t, succeeds("test ! -e /proc/$(</tmp/child)"))
}

func TestStartedProgramIsTheOneSignalled(t *testing.T) {
	g, _ := guests(t)
	p := start(t, g, `WORD=pid sh -c 'echo $WORD $$; exec sleep 1000' 2>&1`)
	testkit.Eventually(t, func() error {
		if got, want := p.Output(), fmt.Sprintln("pid", p.PID()); got != want {
			return fmt.Errorf("output is %q, want %q", got, want)
		}
		return nil
	})
	testkit.Check(t, p.Signal(t.Context(), syscall.SIGTERM))
	if code := wait(t, p); code != 128+int(syscall.SIGTERM) {
		t.Errorf("got status %d, want that of SIGTERM", code)
	}
	if err := p.Signal(t.Context(), syscall.SIGTERM); !errors.Is(err, os.ErrProcessDone) {
		t.Errorf("signalling it again gave %v, want os.ErrProcessDone", err)
	}
}

func TestInstallPutsTheLatestProgramOnEveryPath(t *testing.T) {
	first, second := guests(t)
	script := filepath.Join(t.TempDir(), "greet")
	for _, greeting := range []string{"hello", "goodbye"} {
		testkit.Check(t, os.WriteFile(script, []byte("#!/bin/sh\necho "+greeting), 0o755))
		path, err := shared.lab.Install(t.Context(), script)
		testkit.Check(t, err)
		if got := run(t, first, "greet") + run(t, second, path); got != strings.Repeat(greeting+"\n", 2) {
			t.Errorf("got %q, want %q from both guests", got, greeting)
		}
	}
}

func TestBuildQuotesTheToolchainsComplaint(t *testing.T) {
	_, err := Build(t.Context(), "./internal/testkit/lab/absent")
	wantError(t, err, "directory not found")
}

func TestURLReachesAServerInThatGuest(t *testing.T) {
	first, second := guests(t)
	for _, g := range []*Guest{first, second} {
		testkit.Check(t, g.WriteFile(t.Context(), "/srv/www/name", []byte(g.Name)))
		start(t, g, "busybox httpd -f -p 14791 -h /srv/www")
		client := http.Client{Timeout: 10 * time.Second}
		testkit.Eventually(t, func() error {
			response, err := client.Get(g.URL() + "/name")
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if body, err := io.ReadAll(response.Body); err != nil || string(body) != g.Name {
				return errors.Join(fmt.Errorf("got %q, want %q", body, g.Name), err)
			}
			return nil
		})
	}
}

func TestNamesResolveToTheManagementNetwork(t *testing.T) {
	first, second := guests(t)
	got := run(t, first, "busybox ping -c 1 "+second.Name)
	if want := "bytes from " + second.MgmtAddr().String(); !strings.Contains(got, want) {
		t.Errorf("got %q, want %q in it", got, want)
	}
}

func TestGuestsLoadModulesOnDemandAndSpeakIPv6(t *testing.T) {
	g, _ := guests(t)
	got := run(t, g, `ip link add v0 type veth && ip link add d0 up type dummy &&
		ip address add 2001:db8::1/64 dev d0 nodad && busybox ping -c 1 2001:db8::1`)
	if !strings.Contains(got, "bytes from 2001:db8::1") {
		t.Errorf("got %q, want a reply", got)
	}
}
