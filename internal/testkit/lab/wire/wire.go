// Package wire defines what the lab and the agent in each guest say to each
// other: one gob stream each way over a virtio serial port.
package wire

import "syscall"

// Op is what a Request asks for.
type Op int

const (
	// Start runs Command in a shell. It is answered by Started, any number of
	// Output events and Done, or by Done alone if the shell cannot be started.
	Start Op = iota + 1
	// Signal sends Signal to the process of Job.
	Signal
	// KillGroup kills the process group of Job.
	KillGroup
	// WriteFile replaces Path with Data.
	WriteFile
	// Install replaces Path with a copy of Source, mode included.
	Install
)

// Request goes from the host to the guest. Each ends in one Done event.
type Request struct {
	ID      uint64
	Op      Op
	Command string
	Job     uint64 // the ID of the request that started it
	Signal  syscall.Signal
	Path    string
	Source  string
	Data    []byte
}

// Kind is what an Event reports.
type Kind int

// The kinds of Event. Ready is sent once, unasked, when the guest has booted.
const (
	Ready Kind = iota + 1
	Started
	Output
	Done
)

// Event goes from the guest to the host.
type Event struct {
	ID       uint64 // of the request
	Kind     Kind
	PID      int
	Data     []byte
	ExitCode int    // 128 + N after signal N, as in a shell
	Error    string // why the request could not be carried out
	JobGone  bool   // the job to be signalled had already ended
}
