package logging

import (
	"io"
	"sync/atomic"
	"time"
)

const (
	maxQueuedLines = 4096
	flushTimeout   = 2 * time.Second
)

// Queue is a writer that never blocks, so that a stuck standard error cannot
// stop probing. It drops a line if the queue is full or the write fails.
type Queue struct {
	lines   chan string
	closing chan struct{}
	flushed chan struct{}
	dropped atomic.Uint64
}

// newQueue writes to out on a goroutine of its own. That goroutine calls
// reportDropped when it has caught up after dropping lines.
func newQueue(out io.Writer, reportDropped func(lines uint64)) *Queue {
	q := &Queue{
		lines:   make(chan string, maxQueuedLines),
		closing: make(chan struct{}),
		flushed: make(chan struct{}),
	}
	go q.drain(out, reportDropped)
	return q
}

// Write takes one whole line, and never fails.
func (q *Queue) Write(line []byte) (int, error) {
	select {
	case q.lines <- string(line):
	default:
		q.dropped.Add(1)
	}
	return len(line), nil
}

func (q *Queue) drain(out io.Writer, reportDropped func(lines uint64)) {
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

// Close waits up to two seconds for the queued lines to be written.
func (q *Queue) Close() {
	close(q.closing)
	select {
	case <-q.flushed:
	case <-time.After(flushTimeout):
	}
}

// Dropped counts the lines that were never written.
func (q *Queue) Dropped() uint64 { return q.dropped.Load() }
