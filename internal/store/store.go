// Package store keeps a node's history: its episodes, the levels of its links, and their
// baselines. docs/reference/history.md gives the format.
//
// Records are added in memory, and one goroutine writes them out. So nobody who adds a
// record waits for the disk, and a disk that fails only makes the backlog grow to its bound.
// Without a disk the backlog is the whole history.
package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
)

const (
	// maxBacklog bounds the bytes that wait for the disk.
	maxBacklog = 4 << 20
	// maxInMemory bounds a directory on tmpfs.
	maxInMemory = 16 << 20
	// hungAfter is how long the disk may take for one operation.
	hungAfter = 10 * time.Second
)

// Limits bound a history.
type Limits struct {
	Retention time.Duration
	MaxSize   int64 // bytes
}

// Store is one node's history. Any goroutine may use it.
type Store struct {
	disk    Disk // nil if there is none
	log     *zap.Logger
	wake    chan struct{}
	flushed chan chan<- struct{}
	listed  chan struct{} // closed once the directory has been listed, or that has failed
	readers chan struct{} // has room for one, which bounds the CPU and memory that questions take
	waiting atomic.Int32  // questions that have not been answered
	// shared is the last answer, while others wait who may want the same. Only the reader touches it.
	shared *sharedReport
	closed <-chan struct{}
	stop   context.CancelFunc

	mu sync.Mutex // never held during an operation on the disk
	recorder
	limits    Limits
	files     []*file // oldest first
	backlog   []*file // those that have something to write or sync, oldest first
	writing   *file
	hasList   bool      // files has those of earlier daemons
	inMemory  bool      // the directory is on tmpfs
	foreign   int       // files that are not ours to read or remove
	busySince time.Time // when the operation in progress began
	failure   error     // of the last operation
}

// Open starts the history of a daemon that started then. It does not wait for the disk, which may be nil.
func Open(disk Disk, limits Limits, started time.Time, log *zap.Logger) *Store {
	ctx, stop := context.WithCancel(context.Background())
	s := &Store{
		disk: disk, log: log, limits: limits, recorder: recorder{run: newRun(started), storing: newStoringWriter()},
		wake: make(chan struct{}, 1), flushed: make(chan chan<- struct{}), listed: make(chan struct{}),
		readers: make(chan struct{}, 1), closed: ctx.Done(), stop: stop,
	}
	if disk == nil {
		close(s.listed)
	} else {
		go s.write(ctx)
	}
	return s
}

// SetLimits applies new limits from the next record on.
func (s *Store) SetLimits(limits Limits) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limits = limits
}

// Flush waits until the disk has taken or refused all that was added, or until ctx ends.
func (s *Store) Flush(ctx context.Context) {
	if s.disk == nil {
		return
	}
	done := make(chan struct{})
	select {
	case s.flushed <- done:
	case <-s.closed:
		return
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// Sync records all up to the last call of Add, and has that synced. It does not wait.
func (s *Store) Sync() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.seen.IsZero() {
		s.recordEvents(true)
	}
}

// Close stops the writing, and drops the backlog. It does not wait for a disk that hangs.
func (s *Store) Close() { s.stop() }

// maxSize is the limit in effect.
func (s *Store) maxSize() int64 {
	if s.inMemory {
		return min(s.limits.MaxSize, maxInMemory)
	}
	return s.limits.MaxSize
}

// Status says whether the history is being kept.
func (s *Store) Status() *api.HistoryStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := &api.HistoryStatus{Problem: s.problem(), Unreadable: s.foreign}
	status.OnDisk = status.Problem == ""
	if s.disk != nil {
		status.Directory = s.disk.Path()
	}
	for _, f := range s.files {
		status.Bytes += f.size()
		if f.damaged {
			status.Unreadable++
		}
	}
	if i := slices.IndexFunc(s.files, func(f *file) bool { return f.kind == eventsKind }); i >= 0 {
		status.Oldest = s.files[i].began
	}
	return status
}

func (s *Store) problem() string {
	const waits = "; the latest history waits in memory, and a restart loses it"
	switch {
	case s.disk == nil:
		return "it is in memory only, and a restart loses it; set history.directory"
	case !s.busySince.IsZero() && time.Since(s.busySince) >= hungAfter:
		return fmt.Sprintf("the disk has not answered for %s; check it%s", format.Age(time.Since(s.busySince)), waits)
	case s.failure != nil:
		return fmt.Sprintf("%v; make it a writable directory with room%s", s.failure, waits)
	case s.full:
		return "this hour has more episodes than its share of history.max_size, so the rest of it is not recorded"
	case s.inMemory:
		return "its directory is on tmpfs, so it stays under 16 MiB and a reboot loses it; set history.directory"
	default:
		return ""
	}
}

// oldestOfLargest returns the oldest of some files, of the kind that has the most bytes among them.
// So neither episodes nor levels can take all the room of the other. It is nil if all are in use.
func (s *Store) oldestOfLargest(files []*file, size func(*file) int64) *file {
	bytes, oldest := map[kind]int64{}, map[kind]*file{}
	for _, f := range files {
		bytes[f.kind] += size(f)
		if oldest[f.kind] == nil && f != s.current[f.kind] && f != s.writing {
			oldest[f.kind] = f
		}
	}
	if bytes[eventsKind] > bytes[levelsKind] {
		return cmp.Or(oldest[eventsKind], oldest[levelsKind])
	}
	return cmp.Or(oldest[levelsKind], oldest[eventsKind])
}
