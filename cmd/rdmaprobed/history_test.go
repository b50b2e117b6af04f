package main

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestAnOutageIsListedAfterTheDaemonThatSawItWasKilled(t *testing.T) {
	t.Parallel()
	shared, since := t.TempDir(), time.Now().Format(time.RFC3339)
	a, b := newPair(t, oneRail, onlyPing, fmt.Sprintf("history: {directory: %s}\n", shared))
	b.run()
	a.run().awaitLinks(1, probe.Up)
	b.signal(syscall.SIGKILL).wait()
	a.await("miss b", func() bool { return a.fetchStatus().Links[0].Reason == probe.PeerDown })
	recorded := a.fetchStatus().History
	a.status("--since", since).exits(1).prints("peer_down")
	a.await("write the outage", func() bool {
		zcat := prepareCommand(t, []string{"sh", "-c", `zcat "$0"/*events* | grep -q '"down","reason":"peer_down"'`, recorded.Directory})
		return zcat.start().wait() == 0
	})
	a.signal(syscall.SIGKILL).wait()

	a.run().status("--since", since).exits(1).prints("or more", "down", "peer_down", "there is no record from")
	if want := filepath.Join(shared, "a"); recorded.Directory != want {
		t.Errorf("a's history is in %s, want %s", recorded.Directory, want)
	}
}

func TestADirectoryThatCannotBeUsedIsToldOfAndFailsNothing(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "file")
	testkit.Check(t, os.WriteFile(file, nil, 0o600))
	a, b := newPair(t, oneRail, onlyPing, fmt.Sprintf("history: {directory: %s}\n", file))
	b.run()
	a.run().awaitLinks(1, probe.Up)
	a.awaitMetrics(`rdmaprobe_history_on_disk{src="a"} 0`, true)
	a.status().exits(0).prints("history: mkdir "+file, "waits in memory")
}

func TestRankRefusesATimeOfWhichNoNodeHasLevels(t *testing.T) {
	t.Parallel()
	a := newNode(t, oneRail, onlyPing).run()
	execute(t, "rank", "--url", a.web, "--against", "2d").complains(2, "no port has levels")
	execute(t, "rank", "--url", a.web, "--against", "lost.json").complains(2, "a file or a time", "lost.json")
}
