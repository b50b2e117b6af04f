package main

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/wire"
)

// pipeCapacity is the most that Linux holds in a pipe by default, in bytes.
const pipeCapacity = 64 << 10

func (a *agent) startJob(id uint64, command string) error {
	output, jobEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer jobEnd.Close()
	process, err := os.StartProcess("/bin/bash", []string{"bash", "-c", command}, &os.ProcAttr{
		Files: []*os.File{os.Stdin, jobEnd, jobEnd},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		return errors.Join(err, output.Close())
	}
	a.jobsMu.Lock()
	a.jobs[id] = process
	a.jobsMu.Unlock()
	a.send(wire.Event{ID: id, Kind: wire.Started, PID: process.Pid})
	go a.superviseJob(id, process, output)
	return nil
}

// superviseJob owns output. A job ends with its process, not with its pipe,
// which children left in the background may hold for ever.
func (a *agent) superviseJob(id uint64, process *os.Process, output *os.File) {
	defer output.Close()
	forwarded := make(chan struct{})
	go func() {
		defer close(forwarded)
		a.forwardOutput(id, output)
	}()
	state, err := process.Wait()
	a.jobsMu.Lock()
	delete(a.jobs, id)
	a.jobsMu.Unlock()

	_ = output.SetReadDeadline(time.Now())
	<-forwarded
	if err != nil {
		a.finish(id, err)
		return
	}
	a.send(wire.Event{ID: id, Kind: wire.Done, ExitCode: exitCode(state)})
	_, _ = io.Copy(io.Discard, output) // spares those children a SIGPIPE
}

// forwardOutput sends output until it ends or its deadline passes, and then
// whatever is still in the pipe. It clears the deadline if it meets one.
func (a *agent) forwardOutput(id uint64, output *os.File) {
	buffer := make([]byte, pipeCapacity)
	for {
		n, err := output.Read(buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			_ = output.SetReadDeadline(time.Time{})
			n = readWithoutWaiting(output, buffer)
		}
		if n > 0 {
			a.send(wire.Event{ID: id, Kind: wire.Output, Data: buffer[:n]})
		}
		if err != nil {
			return
		}
	}
}

func readWithoutWaiting(pipe *os.File, buffer []byte) (n int) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), buffer) })
	}
	return max(n, 0)
}

func exitCode(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}

func (a *agent) signalJob(r wire.Request) {
	a.jobsMu.Lock()
	process := a.jobs[r.Job]
	a.jobsMu.Unlock()
	var err error
	switch {
	case process == nil:
		err = os.ErrProcessDone
	case r.Op == wire.KillGroup:
		err = syscall.Kill(-process.Pid, syscall.SIGKILL)
	default:
		err = process.Signal(r.Signal)
	}
	if errors.Is(err, os.ErrProcessDone) || errors.Is(err, syscall.ESRCH) {
		a.send(wire.Event{ID: r.ID, Kind: wire.Done, JobGone: true})
		return
	}
	a.finish(r.ID, err)
}
