package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"golang.org/x/sys/unix"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestAStuckLogDropsLinesAndSaysSoWhenItMovesAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		log, queue, err := newLogger(writer, "error", "text")
		testkit.Check(t, err)
		log.Error("being written")
		synctest.Wait()
		for i := range maxQueuedLines + 7 {
			log.Error(fmt.Sprint("line ", i))
		}

		go func() {
			queue.close()
			writer.Close()
		}()
		var lines []string
		for scanner := bufio.NewScanner(reader); scanner.Scan(); {
			lines = append(lines, scanner.Text())
		}
		last := lines[len(lines)-1]
		if len(lines) != maxQueuedLines+2 || !strings.Contains(last, `dropped`) || !strings.Contains(last, `"lines": 7`) {
			t.Errorf("%d lines, of which the last is %q", len(lines), last)
		}
	})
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
