package main

import (
	"io"
	"sync/atomic"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
)

const (
	maxQueuedLines = 4096
	flushTimeout   = 2 * time.Second
)

// logQueue is a writer that never blocks, so that a stuck standard error cannot
// stop probing. It drops a line if the queue is full or the write fails.
type logQueue struct {
	lines   chan string
	closing chan struct{}
	flushed chan struct{}
	dropped atomic.Uint64
}

// newLogQueue writes to out on a goroutine of its own. That goroutine calls
// reportDropped when it has caught up after dropping lines.
func newLogQueue(out io.Writer, reportDropped func(lines uint64)) *logQueue {
	q := &logQueue{
		lines:   make(chan string, maxQueuedLines),
		closing: make(chan struct{}),
		flushed: make(chan struct{}),
	}
	go q.drain(out, reportDropped)
	return q
}

func (q *logQueue) Write(line []byte) (int, error) {
	select {
	case q.lines <- string(line):
	default:
		q.dropped.Add(1)
	}
	return len(line), nil
}

func (q *logQueue) drain(out io.Writer, reportDropped func(lines uint64)) {
	defer close(q.flushed)
	var reported uint64
	for {
		select {
		case line := <-q.lines:
			if _, err := io.WriteString(out, line); err != nil {
				q.dropped.Add(1)
			} else if dropped := q.dropped.Load(); dropped > reported && len(q.lines) == 0 {
				reportDropped(dropped - reported)
				reported = dropped
			}
		case <-q.closing:
			if len(q.lines) == 0 {
				return
			}
		}
	}
}

// close waits up to flushTimeout for the queued lines to be written.
func (q *logQueue) close() {
	close(q.closing)
	select {
	case <-q.flushed:
	case <-time.After(flushTimeout):
	}
}

// countingDrops adds the count of dropped lines to each status.
func (q *logQueue) countingDrops(status func() api.Status) func() api.Status {
	return func() api.Status {
		s := status()
		s.LogLinesDropped = q.dropped.Load()
		return s
	}
}
