package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

func TestEveryLineForTheJournalHasAPriorityAndNoTime(t *testing.T) {
	t.Parallel()
	for format, want := range map[string]string{
		"text": `<7>debug a
<6>info b {"rail": "r0"}
<4>warn c
<3>error first
<3>second
`,
		"json": `<7>{"level":"debug","msg":"a"}
<6>{"level":"info","msg":"b","rail":"r0"}
<4>{"level":"warn","msg":"c"}
<3>{"level":"error","msg":"first\nsecond"}
`,
	} {
		var got strings.Builder
		log := zap.New(zapcore.NewCore(newEncoder(format, true), zapcore.AddSync(&got), zapcore.DebugLevel))
		log.Debug("a")
		log.With(zap.String("rail", "r0")).Info("b")
		log.Warn("c")
		log.Error("first\nsecond")
		if got.String() != want {
			t.Errorf("got:\n%swant:\n%s", &got, want)
		}
	}
}

// A program that a service starts with its output redirected inherits JOURNAL_STREAM too.
func TestLogsAreForTheJournalOnlyIfStandardErrorIsItsStream(t *testing.T) {
	t.Parallel()
	for inodeOffset, want := range map[uint64]string{0: `(?m)^<6>info started`, 1: `(?m)^\d{4}-\S+ info started`} {
		stderr, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
		must(t, err)
		defer stderr.Close()
		var stat syscall.Stat_t
		must(t, syscall.Fstat(int(stderr.Fd()), &stat))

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
