package logging

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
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

func TestAStuckLogDropsLinesAndSaysSoWhenItMovesAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		log, queue, err := New(writer, "error", "text")
		testkit.Check(t, err)
		log.Error("being written")
		synctest.Wait()
		for i := range maxQueuedLines + 7 {
			log.Error(fmt.Sprint("line ", i))
		}

		go func() {
			queue.Close()
			writer.Close()
		}()
		var lines []string
		for scanner := bufio.NewScanner(reader); scanner.Scan(); {
			lines = append(lines, scanner.Text())
		}
		last := lines[len(lines)-1]
		if len(lines) != maxQueuedLines+2 || queue.Dropped() != 7 || !strings.HasSuffix(last, `them {"lines": 7}`) {
			t.Errorf("%d lines, of which the last is %q", len(lines), last)
		}
	})
}

func TestCloseGivesUpOnALogThatNobodyReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		defer reader.Close()
		log, queue, err := New(writer, "info", "json")
		testkit.Check(t, err)
		log.Info("never read")
		queue.Close()
	})
}
