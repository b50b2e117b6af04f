package lab

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/wire"
)

// killTimeout is how long a cancelled call waits to see its job die.
const killTimeout = 10 * time.Second

// ExitError reports that a command ended with a status other than 0.
type ExitError struct {
	Code   int // 128 + N after signal N
	Output string
}

func (e *ExitError) Error() string {
	if e.Output == "" {
		return fmt.Sprintf("exit status %d", e.Code)
	}
	return fmt.Sprintf("exit status %d:\n%s", e.Code, lastLines(e.Output))
}

// Process is a job in a guest.
type Process struct {
	guest   *Guest
	agent   *agentClient // of the boot in which it was started
	command string
	call    *call
}

// Run runs a bash command to its end and returns its stdout and stderr, even
// with an error. A status other than 0 gives an error that wraps *ExitError.
// If ctx ends first, the command and its children are killed.
func (g *Guest) Run(ctx context.Context, shellCommand string) (output string, err error) {
	p, err := g.start(ctx, shellCommand, shellCommand)
	if err != nil {
		return "", err
	}
	code, err := p.Wait(ctx)
	if err != nil {
		p.abandon(ctx)
		return p.Output(), err
	}
	output = p.Output()
	if code != 0 {
		return output, p.wrap(&ExitError{Code: code, Output: output})
	}
	return output, nil
}

// Start runs one program in the background. The command may set variables
// before the program's name and may redirect, but it replaces its shell, so
// that PID and Signal concern the program itself: for a list or a pipeline,
// start "bash -c". ctx bounds only the start; the job lives until it exits or
// the lab closes.
func (g *Guest) Start(ctx context.Context, shellCommand string) (*Process, error) {
	return g.start(ctx, shellCommand, "exec env "+shellCommand)
}

func (g *Guest) start(ctx context.Context, command, script string) (*Process, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, answerTimeout, errNoAnswer)
	defer cancel()
	p := &Process{guest: g, agent: g.agent(), command: command}
	var err error
	if p.call, err = p.agent.send(ctx, wire.Request{Op: wire.Start, Command: script}); err != nil {
		return nil, p.wrap(err)
	}
	select {
	case <-p.call.started:
	case <-p.call.done:
	case <-p.agent.broken:
	case <-ctx.Done():
	}
	if !isClosed(p.call.started) {
		if err := p.agent.wait(ctx, p.call); err != nil {
			p.abandon(ctx)
			return nil, p.wrap(err)
		}
	}
	return p, nil
}

// abandon kills a job whose caller has given up and already has an error to report.
func (p *Process) abandon(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), killTimeout)
	defer cancel()
	_ = p.agent.do(ctx, wire.Request{Op: wire.KillGroup, Job: p.call.id})
	_ = p.agent.wait(ctx, p.call)
}

// PID returns the process's ID in its guest.
func (p *Process) PID() int { return p.call.pid }

// Output returns stdout and stderr so far, or their last 16 MiB. It is complete
// once Wait has succeeded.
func (p *Process) Output() string { return p.call.output.String() }

// Signal signals the process. If that has ended, the error wraps os.ErrProcessDone.
func (p *Process) Signal(ctx context.Context, signal syscall.Signal) error {
	if err := p.agent.do(ctx, wire.Request{Op: wire.Signal, Job: p.call.id, Signal: signal}); err != nil {
		return p.wrap(fmt.Errorf("send signal %d: %w", signal, err))
	}
	return nil
}

// Wait returns the process's exit status, which is 128 + N after signal N.
// It may be called repeatedly. If ctx ends first, the process goes on.
func (p *Process) Wait(ctx context.Context) (exitCode int, err error) {
	if err := p.agent.wait(ctx, p.call); err != nil {
		return -1, p.wrap(err)
	}
	return p.call.result.ExitCode, nil
}

func (p *Process) wrap(err error) error {
	return fmt.Errorf("%s: %s: %w", p.guest.Name, p.command, err)
}
