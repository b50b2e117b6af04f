package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

// asProgram makes the test binary run main, with the race detector if it has it.
const asProgram = "RDMAPROBED_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	m.Run()
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// process is one run of the program, which ends with its test at the latest.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr output
	ended          chan struct{}
}

func prepare(t *testing.T, args ...string) *process {
	return prepareCommand(t, append([]string{os.Args[0]}, args...))
}

func prepareCommand(t *testing.T, argv []string) *process {
	p := &process{t: t, cmd: exec.CommandContext(t.Context(), argv[0], argv[1:]...), ended: make(chan struct{})}
	p.cmd.Env = []string{
		asProgram + "=1", "GORACE=atexit_sleep_ms=0 halt_on_error=1",
		"LSAN_OPTIONS=print_suppressions=0:suppressions=testdata/leaks.supp",
	}
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return p
}

func (p *process) start() *process {
	p.t.Helper()
	testkit.Check(p.t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // the status is in ProcessState
		close(p.ended)
	}()
	p.t.Cleanup(func() { <-p.ended })
	return p
}

func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(testkit.Patience):
		p.fatal("to end")
	}
	return p.cmd.ProcessState.ExitCode()
}

func execute(t *testing.T, args ...string) *process {
	t.Helper()
	p := prepare(t, args...).start()
	p.wait()
	return p
}

func (p *process) fatal(want string, args ...any) {
	p.t.Helper()
	p.t.Fatalf("%q: want it %s\nstdout: %s\nstderr: %s", p.cmd.Args[1:], fmt.Sprintf(want, args...), &p.stdout,
		&p.stderr)
}

func (p *process) exits(want int) *process {
	p.t.Helper()
	if got := p.wait(); got != want {
		p.fatal("to exit with %d, not %d", want, got)
	}
	return p
}

func (p *process) prints(texts ...string) *process {
	p.t.Helper()
	for _, text := range texts {
		if !strings.Contains(p.stdout.String(), text) {
			p.fatal("to print %q", text)
		}
	}
	return p
}

// complains checks that one line of error, with each of texts, is all there is.
func (p *process) complains(status int, texts ...string) {
	p.t.Helper()
	line := p.exits(status).stderr.String()
	if p.stdout.String() != "" || strings.Count(line, "\n") != 1 || !strings.HasPrefix(line, "rdmaprobed: ") {
		p.fatal("to print one line of error")
	}
	for _, text := range texts {
		if !strings.Contains(line, text) {
			p.fatal("to say %q", text)
		}
	}
}

func (p *process) decode(into any) {
	p.t.Helper()
	if err := json.Unmarshal([]byte(p.stdout.String()), into); err != nil {
		p.fatal("to print JSON: %v", err)
	}
}

func (p *process) signal(signal os.Signal) *process {
	p.t.Helper()
	testkit.Check(p.t, p.cmd.Process.Signal(signal))
	return p
}

func (p *process) await(what string, holds func() bool) {
	p.t.Helper()
	held := false
	defer func() {
		if !held {
			p.t.Logf("%q\nstdout: %s\nstderr: %s", p.cmd.Args[1:], &p.stdout, &p.stderr)
		}
	}()
	testkit.Await(p.t, "the process to "+what, holds)
	held = true
}

func (p *process) awaitLog(text string) {
	p.t.Helper()
	p.await("log "+text, func() bool { return strings.Contains(p.stderr.String(), text) })
}
