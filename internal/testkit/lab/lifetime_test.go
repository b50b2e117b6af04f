//go:build lab && long

package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

// ownerVariable makes the test binary a lab's owner, for tests to kill.
const ownerVariable = "LAB_TEST_OWNER"

// actAsOwner boots a lab, and panics when its standard input ends.
func actAsOwner() {
	go func() {
		if _, err := Start(context.Background(), Options{Guests: 1}); err != nil {
			log.Fatal(err)
		}
	}()
	_, _ = io.Copy(io.Discard, os.Stdin)
	panic("as a failing test might")
}

// useOwnTempDir sets TMPDIR. t.TempDir's names are too long for Unix sockets.
func useOwnTempDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "lab")
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, os.RemoveAll(dir)) })
	t.Setenv("TMPDIR", dir)
	return dir
}

// processesUsing returns the command lines that mention dir.
func processesUsing(dir string) (commands []string) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if command, _ := os.ReadFile(file); strings.Contains(string(command), dir+"/") {
			commands = append(commands, strings.ReplaceAll(string(command), "\x00", " "))
		}
	}
	return commands
}

func awaitQEMU(ctx context.Context, dir string) error {
	return Await(ctx, 5*testkit.Patience, func() error { // it may have to download the kernel
		// QEMU has read its files and joined the switch once it has a port there.
		if ports, _ := filepath.Glob(filepath.Join(dir, "*", "mgmt", "0*")); len(ports) == 0 {
			return fmt.Errorf("no guest on the switch; running: %q", processesUsing(dir))
		}
		return nil
	})
}

func leftovers(dir string) error {
	files, err := os.ReadDir(dir)
	if processes := processesUsing(dir); len(files) > 0 || len(processes) > 0 {
		return fmt.Errorf("left behind: files %v, processes %q", files, processes)
	}
	return err
}

func TestNothingOutlivesTheOwner(t *testing.T) {
	for name, end := range map[string]func(pid int, stdin io.Closer) error{
		"Ctrl-C":  func(pid int, _ io.Closer) error { return syscall.Kill(-pid, syscall.SIGINT) },
		"SIGKILL": func(pid int, _ io.Closer) error { return syscall.Kill(pid, syscall.SIGKILL) },
		"panic":   func(_ int, stdin io.Closer) error { return stdin.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			dir := useOwnTempDir(t)
			owner := exec.Command(os.Args[0])
			owner.Env = append(os.Environ(), ownerVariable+"=1")
			stdin, err := owner.StdinPipe()
			testkit.Check(t, err)
			c, err := startChild(owner)
			testkit.Check(t, err)
			defer c.kill()
			if err := awaitQEMU(t.Context(), dir); err != nil {
				t.Fatalf("%v\n%s", err, c.output)
			}
			if running := processesUsing(dir); len(running) != len(networks)+2 {
				t.Fatalf("running: %q, want the switches, QEMU and the janitor", running)
			}
			testkit.Check(t, end(owner.Process.Pid, stdin))
			testkit.Eventually(t, func() error { return leftovers(dir) })
		})
	}
}

func TestCancelledStartLeavesNothing(t *testing.T) {
	dir := useOwnTempDir(t)
	ctx, cancel := context.WithCancelCause(t.Context())
	go func() { cancel(awaitQEMU(ctx, dir)) }()
	if l, err := Start(ctx, Options{Guests: 1}); err == nil {
		t.Errorf("the lab started; closing it: %v", l.Close())
	} else if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the cancellation", err)
	}
	testkit.Check(t, leftovers(dir))
}

func TestChildSurvivesTheThreadThatAskedForIt(t *testing.T) {
	echo := tool("cat")
	stdin, err := echo.StdinPipe()
	testkit.Check(t, err)
	var c *child
	thread := make(chan int)
	// A goroutine that ends locked takes its thread with it, unless that is the main one.
	var startOnDoomedThread func()
	startOnDoomedThread = func() {
		runtime.LockOSThread()
		if syscall.Gettid() == os.Getpid() {
			defer runtime.UnlockOSThread()
			go startOnDoomedThread()
			<-t.Context().Done()
			return
		}
		c, err = startChild(echo)
		thread <- syscall.Gettid()
	}
	go startOnDoomedThread()
	task := fmt.Sprintf("/proc/self/task/%d", <-thread)
	testkit.Check(t, err)
	defer c.kill()
	testkit.Eventually(t, func() error {
		if hasFile(task) {
			return errors.New("the thread still runs")
		}
		return nil
	})
	testkit.Check(t, stdin.Close())
	select {
	case <-c.exited:
		testkit.Check(t, c.err)
	case <-time.After(testkit.Patience):
		t.Fatal("cat did not end with its input")
	}
}

func TestNewLabSweepsOnlyTheDirectoriesOfDeadOwners(t *testing.T) {
	parent := useOwnTempDir(t)
	live, err := newWorkDir()
	testkit.Check(t, err)
	dead := filepath.Join(parent, workDirPrefix+"dead")
	testkit.Check(t, os.Mkdir(dead, 0o700))
	testkit.Check(t, os.WriteFile(filepath.Join(dead, lockedMark), nil, 0o600))

	next, err := newWorkDir()
	testkit.Check(t, err)
	if hasFile(dead) || !hasFile(live.path) {
		t.Errorf("the dead owner's is kept: %t; the live one's is kept: %t", hasFile(dead), hasFile(live.path))
	}
	testkit.Check(t, errors.Join(live.remove(), next.remove()))
	testkit.Check(t, leftovers(parent))
}

func TestBootFailureQuotesTheConsole(t *testing.T) {
	cache := t.TempDir()
	goCache, err := runTool(t.Context(), tool("go", "env", "GOCACHE"))
	testkit.Check(t, err)
	good, err := cachedKernel(t.Context(), func(string) {})
	testkit.Check(t, err)
	imageless := filepath.Join(cache, "rdmaprobed", "kernels", kernelPackage)
	testkit.Check(t, os.MkdirAll(imageless, 0o755))
	testkit.Check(t, os.Symlink(filepath.Join(good.root, "lib"), filepath.Join(imageless, "lib")))
	t.Setenv("GOCACHE", strings.TrimSpace(goCache))
	t.Setenv("XDG_CACHE_HOME", cache)
	dir := useOwnTempDir(t)

	_, err = Start(t.Context(), Options{Guests: 1})
	wantError(t, err, "boot node1", "could not open kernel file")
	testkit.Check(t, leftovers(dir))
}

func TestMissingPackageIsNamedWithTheRemedy(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := Start(t.Context(), Options{})
	wantError(t, err, "qemu-system-x86", "scripts/setup lab")
}
