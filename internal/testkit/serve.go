package testkit

import (
	"bytes"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
)

// Serve runs a server until the test ends, and shows its log if the test fails.
func Serve(t testing.TB, program string, args ...string) {
	t.Helper()
	runtime.LockOSThread() // Pdeathsig follows the thread that started a process
	t.Cleanup(runtime.UnlockOSThread)
	server := exec.Command(program, args...)
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	var log bytes.Buffer
	server.Stderr = &log
	if err := server.Start(); err != nil {
		t.Fatalf("%v; docs/development.md says what the tests need", err)
	}
	t.Cleanup(func() {
		_ = server.Process.Kill() // fails only if it has ended, which its log explains
		_ = server.Wait()
		if t.Failed() {
			const shown = 4000
			t.Logf("end of the log of %s:\n%s", program, log.Bytes()[max(0, log.Len()-shown):])
		}
	})
}

// ServePrometheus is [Serve] for Prometheus or one of its companions, on loopback.
func ServePrometheus(t testing.TB, program string, flags ...string) (address string) {
	t.Helper()
	address = FreeAddress(t)
	Serve(t, program, append(flags, "--log.level=warn", "--web.listen-address="+address)...)
	return address
}
