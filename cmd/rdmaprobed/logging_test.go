package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// A program that a service starts with its output redirected inherits JOURNAL_STREAM too.
func TestLogsAreForTheJournalOnlyIfStandardErrorIsItsStream(t *testing.T) {
	t.Parallel()
	for inodeOffset, want := range map[uint64]string{0: `(?m)^<6>info started`, 1: `(?m)^\d{4}-\S+ info started`} {
		stderr, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
		testkit.Check(t, err)
		defer stderr.Close()
		var stat syscall.Stat_t
		testkit.Check(t, syscall.Fstat(int(stderr.Fd()), &stat))

		n := newNode(t, oneRail, noProbes)
		daemon := n.daemon()
		daemon.cmd.Stderr = stderr
		daemon.cmd.Env = append(daemon.cmd.Env, fmt.Sprintf("JOURNAL_STREAM=%d:%d", stat.Dev, stat.Ino+inodeOffset))
		daemon.start().await("be ready", n.isReady)
		daemon.signal(syscall.SIGTERM).exits(0)
		logged, err := os.ReadFile(stderr.Name())
		if err != nil || !regexp.MustCompile(want).Match(logged) {
			t.Errorf("want %s in %q, %v", want, logged, err)
		}
	}
}

// newPipe returns a pipe whose ends are closed with the test.
func newPipe(t *testing.T) (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	testkit.Check(t, err)
	t.Cleanup(func() {
		reader.Close()
		writer.Close()
	})
	return reader, writer
}

func TestTheDaemonProbesAndStopsWhileNobodyReadsItsLog(t *testing.T) {
	t.Parallel()
	_, writer := newPipe(t)
	capacity := testkit.Must(unix.FcntlInt(writer.Fd(), unix.F_GETPIPE_SZ, 0))
	testkit.Must(writer.Write(make([]byte, capacity)))

	n := newNode(t, oneRail, onlyPing)
	n.daemon("--log.level=debug").cmd.Stderr = writer
	n.start().await("be ready", n.isReady)
	n.awaitLinks(1, probe.Up)
	n.awaitMetrics("rdmaprobe_log_lines_dropped_total 0", true)
	n.signal(syscall.SIGTERM).exits(0)
}

func TestTheDaemonOutlivesTheReaderOfItsLog(t *testing.T) {
	t.Parallel()
	reader, writer := newPipe(t)
	reader.Close()

	n := newNode(t, oneRail, onlyPing)
	n.daemon().cmd.Stderr = writer
	n.start().await("be ready", n.isReady)
	n.awaitLinks(1, probe.Up)
	n.awaitMetrics("rdmaprobe_log_lines_dropped_total 0", false)
	n.signal(syscall.SIGTERM).exits(0)
}

func TestOtherCommandsEndQuietlyWhenTheirReaderExits(t *testing.T) {
	t.Parallel()
	reader, writer := newPipe(t)
	reader.Close()

	p := prepare(t, "check-config", newNode(t).file)
	p.cmd.Stdout = writer
	p.start().wait()
	if p.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGPIPE || p.stderr.String() != "" {
		p.fatal("to end by SIGPIPE, in silence")
	}
}
