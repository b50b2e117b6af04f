package lab

import (
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
)

// child is a process on the host that cannot outlive this one.
type child struct {
	cmd    *exec.Cmd
	output *tailBuffer   // stdout and stderr
	exited chan struct{} // closed once it is reaped
	err    error         // valid after exited
}

// startChild starts cmd in a process group of its own: Ctrl-C then reaches only
// the owner, which may still need its guests.
func startChild(cmd *exec.Cmd) (*child, error) {
	c := &child{cmd: cmd, output: &tailBuffer{limit: 1 << 20}, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = c.output, c.output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	started := make(chan error)
	go func() {
		// Pdeathsig fires when the thread that forked ends, and Go ends threads
		// that goroutines leave locked. Holding this one keeps it from them.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			c.err = cmd.Wait()
			close(c.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return c, nil
}

// kill ends the child and its descendants, and returns once it is reaped.
func (c *child) kill() {
	select {
	case <-c.exited:
	default:
		_ = syscall.Kill(-c.cmd.Process.Pid, syscall.SIGKILL) // fails only if it has just ended
		<-c.exited
	}
}

// tool prepares a command, leaving any failure to find it for Start to report.
func tool(name string, args ...string) *exec.Cmd {
	path, err := findTool(name)
	cmd := exec.Command(path, args...)
	if err != nil {
		cmd.Err = err
	}
	return cmd
}

// runTool runs cmd to its end and returns what it printed.
func runTool(ctx context.Context, cmd *exec.Cmd) (string, error) {
	c, err := startChild(cmd)
	if err != nil {
		return "", err
	}
	defer c.kill()
	command := strings.Join(cmd.Args, " ")
	select {
	case <-ctx.Done():
		return "", fmt.Errorf("%s: %w", command, context.Cause(ctx))
	case <-c.exited:
	}
	if c.err != nil {
		return "", fmt.Errorf("%s: %w\n%s", command, c.err, lastLines(c.output.String()))
	}
	return c.output.String(), nil
}
