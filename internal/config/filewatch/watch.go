package filewatch

import (
	"context"
	"time"
)

const (
	pollInterval = time.Second
	// A list that is cut short may still parse, so a file must stay unchanged for this long.
	settleTime = 2 * time.Second
	// A file that is gone, or was truncated and is smaller than before, looks just
	// like one whose writer is waiting for its data.
	truncatedSettleTime = 10 * time.Second
	// batchTime joins the changes of files that were written together, as when a host moves between two.
	batchTime = pollInterval + pollInterval/10
)

// Watch sends the new values of files, by their index, once they have settled. A
// rewrite with an equal value is no change. Each file is read on a goroutine of its
// own, so one that keeps changing, or whose server hangs, delays no other. The
// channel is never closed.
//
// It polls by path, so it notices renames, swapped symlinks and writes on other
// NFS clients, which inotify does not report.
func Watch[T Value[T]](ctx context.Context, files []File[T]) <-chan map[int]T {
	settled := make(chan change[T])
	for i, file := range files {
		go poll(ctx, i, file, settled)
	}
	wait := time.Duration(0)
	if len(files) > 1 {
		wait = batchTime
	}
	batches := make(chan map[int]T)
	go batch(ctx, settled, wait, batches)
	return batches
}

type change[T any] struct {
	index int
	value T
}

// batch sends each change after a wait, with those that have come until it is taken.
func batch[T any](ctx context.Context, changes <-chan change[T], wait time.Duration, batches chan<- map[int]T) {
	pending := map[int]T{}
	var due <-chan time.Time
	var out chan<- map[int]T // nil until pending is due
	for {
		select {
		case <-ctx.Done():
			return
		case next := <-changes:
			if len(pending) == 0 {
				due = time.After(wait)
			}
			pending[next.index] = next.value
		case <-due:
			out = batches
		case out <- pending:
			pending, out = map[int]T{}, nil
		}
	}
}

func poll[T Value[T]](ctx context.Context, index int, file File[T], settled chan<- change[T]) {
	w := watched[T]{signalled: file, latest: file}
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if w.poll() {
			select {
			case <-ctx.Done():
			case settled <- change[T]{index, w.latest.Value}:
			}
		}
	}
}

// watched is the state of one file.
type watched[T Value[T]] struct {
	signalled, latest File[T]
	differs           bool      // latest's value is not the one that was signalled
	since             time.Time // when latest's value was first seen
	stamped           time.Time // when latest's stamp was first seen
}

// poll reports whether the file has a new value that has settled.
func (w *watched[T]) poll() bool {
	w.refresh()
	if w.differs && time.Since(w.since) < w.settleTime() {
		return false
	}
	changed := w.differs
	w.signalled, w.differs = w.latest, false
	return changed
}

func (w *watched[T]) refresh() {
	// Timestamps are coarse: a write just after a reading may leave them as they were.
	trusted := !w.stamped.IsZero() && time.Since(w.stamped) > settleTime && w.latest.content.failure == ""
	if trusted && stampOf(w.latest.path) == w.latest.stamp {
		return
	}
	next := w.latest.reread()
	if next.stamp != w.latest.stamp || w.stamped.IsZero() {
		w.stamped = time.Now()
	}
	if next.content != w.latest.content && !next.Value.Equal(w.latest.Value) {
		w.since = time.Now()
		w.differs = !next.Value.Equal(w.signalled.Value)
	}
	w.latest = next
}

func (w *watched[T]) settleTime() time.Duration {
	before, now := w.signalled.stamp, w.latest.stamp
	if w.latest.content.failure != "" || now.inode == before.inode && now.size < before.size {
		return truncatedSettleTime
	}
	return settleTime
}
