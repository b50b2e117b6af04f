//go:build lab && long

package lab

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

func TestAGuestComesBackFromAPowerCutWithOnlyWhatWasInstalled(t *testing.T) {
	first, second := guests(t)
	script := filepath.Join(t.TempDir(), "survivor")
	testkit.Check(t, os.WriteFile(script, []byte("#!/bin/sh\necho installed"), 0o755))
	_, err := shared.lab.Install(t.Context(), script)
	testkit.Check(t, err)
	testkit.Check(t, second.WriteFile(t.Context(), "/etc/written", nil))
	sleeper := start(t, second, "sleep 1000")
	wantError(t, second.PowerOn(t.Context()), "on already")

	second.PowerOff()
	if _, err := second.Run(t.Context(), "true"); !errors.Is(err, errGuestStopped) {
		t.Errorf("a command without power gave %v", err)
	}
	testkit.Check(t, second.PowerOn(t.Context()))
	if _, err := sleeper.Wait(t.Context()); !errors.Is(err, errGuestStopped) {
		t.Errorf("waiting for a process of the last boot gave %v", err)
	}
	if got := run(t, second, "test ! -e /etc/written && survivor"); got != "installed\n" {
		t.Errorf("the installed program printed %q", got)
	}
	run(t, first, "busybox ping -c 1 "+second.RailAddr(1).String())
}
