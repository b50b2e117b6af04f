package store

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
)

const (
	// dateSettles is how long a run lasts before it removes files that seem older than the retention
	// by more than that. They are also what a node sees whose date is wrong.
	dateSettles = 24 * time.Hour
	// baselinesKept allows for a newest file that a power cut has left empty.
	baselinesKept = 2
	damagedSuffix = ".damaged"
)

// enqueue adds to the backlog. Its caller holds the lock.
func (s *Store) enqueue(f *file, member []byte, sync bool) {
	f.pending = append(f.pending, member...)
	f.sync = f.sync || sync
	if !slices.Contains(s.backlog, f) {
		s.backlog = append(s.backlog, f)
	}
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// makeRoom drops the oldest of the backlog until some more bytes fit. Its caller holds the lock.
func (s *Store) makeRoom(bytes int) bool {
	pending := func(f *file) int64 { return int64(len(f.pending)) }
	for total(s.backlog, pending)+int64(bytes) > maxBacklog {
		oldest := s.oldestOfLargest(s.backlog, pending)
		if oldest == nil {
			return false
		}
		s.dropBacklog(oldest)
	}
	for len(s.backlog) > 0 && s.isExpired(s.backlog[0]) && s.backlog[0] != s.writing {
		s.dropBacklog(s.backlog[0])
	}
	return true
}

func total(files []*file, size func(*file) int64) (bytes int64) {
	for _, f := range files {
		bytes += size(f)
	}
	return bytes
}

func without(files []*file, f *file) []*file {
	return slices.DeleteFunc(files, func(other *file) bool { return other == f })
}

func (s *Store) dropBacklog(f *file) {
	f.pending, s.backlog = nil, without(s.backlog, f)
	if !f.created {
		s.files = without(s.files, f)
	}
}

// forget is for a file that is no longer on the disk. The next record of its kind begins another.
func (s *Store) forget(f *file) {
	s.files, s.backlog = without(s.files, f), without(s.backlog, f)
	if s.current[f.kind] == f {
		delete(s.current, f.kind)
	}
}

func (s *Store) isExpired(f *file) bool {
	overdue := s.seen.Sub(f.ends().Add(s.limits.Retention))
	return overdue > 0 && (overdue < dateSettles || s.seen.Sub(s.wall(s.started)) >= dateSettles)
}

// write is the only goroutine that changes the disk. Each record wakes it, so it retries after a failure.
func (s *Store) write(ctx context.Context) {
	listed := s.attempt(s.list)
	close(s.listed)
	for {
		var done chan<- struct{}
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		case done = <-s.flushed:
		}
		listed = listed || s.attempt(s.list)
		for more := listed; more; {
			step := s.nextStep()
			more = step != nil && ctx.Err() == nil && s.attempt(step)
		}
		if done != nil {
			close(done)
		}
	}
}

// attempt runs an operation on the disk, and notes how it went.
func (s *Store) attempt(operation func() error) (succeeded bool) {
	s.mu.Lock()
	s.busySince = time.Now()
	s.mu.Unlock()
	err := operation()
	s.mu.Lock()
	before := s.failure
	s.busySince, s.writing, s.failure = time.Time{}, nil, err
	s.mu.Unlock()
	switch {
	case err != nil && before == nil:
		s.log.Warn("history cannot be written, and waits in memory", zap.Error(err))
	case err == nil && before != nil:
		s.log.Info("history is written again")
	}
	return err == nil
}

func (s *Store) list() error {
	sizes, inMemory, err := s.disk.List()
	if err != nil {
		return err
	}
	var found []*file
	for name, size := range sizes {
		if f := parseName(name); f != nil {
			f.written, found = size, append(found, f)
		}
	}
	slices.SortFunc(found, func(a, b *file) int {
		return cmp.Or(a.began.Compare(b.began), strings.Compare(a.run, b.run))
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files, s.inMemory, s.foreign = append(found, s.files...), inMemory, len(sizes)-len(found)
	s.hasList = true
	return nil
}

// nextStep returns the next operation, or nil. Removals come first, so that the disk never holds more than the limit.
func (s *Store) nextStep() func() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.nextToRemove(); f != nil {
		s.writing = f
		return func() error { return s.remove(f) }
	}
	if len(s.backlog) == 0 {
		return nil
	}
	f := s.backlog[0]
	at, data, sync := f.written, f.pending, f.sync
	s.writing, f.created, f.sync = f, true, false
	return func() error { return s.append(f, at, data, sync) }
}

func (s *Store) nextToRemove() *file {
	var baselines []*file
	for _, f := range s.files {
		if s.isExpired(f) {
			return f
		}
		if f.kind == baselinesKind && len(f.pending) == 0 {
			baselines = append(baselines, f)
		}
	}
	switch {
	case len(baselines) > baselinesKept:
		return baselines[0]
	case total(s.files, (*file).size) > s.maxSize():
		return s.oldestOfLargest(s.files, (*file).size)
	default:
		return nil
	}
}

// append writes at an offset, so that another attempt replaces what a failed one has left.
func (s *Store) append(f *file, at int64, data []byte, sync bool) error {
	err := s.disk.Write(f.name(), at, data, sync)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case errors.Is(err, fs.ErrNotExist) && at > 0:
		s.forget(f)
		return nil
	case err != nil:
		f.sync = f.sync || sync
		return err
	}
	f.written += int64(len(data))
	f.pending = f.pending[len(data):]
	if len(f.pending) == 0 && !f.sync {
		f.pending, s.backlog = nil, without(s.backlog, f)
	}
	return nil
}

// remove sets a file aside if it cannot be read, since someone may still get something out of it.
func (s *Store) remove(f *file) error {
	s.mu.Lock()
	written := &file{kind: f.kind, began: f.began, run: f.run, written: f.written}
	s.mu.Unlock()
	err := s.readFile(new(decoder), written, func([]byte) bool { return true })
	stays := isLasting(err)
	if stays {
		err = s.disk.Rename(f.name(), f.name()+damagedSuffix)
	} else if err == nil {
		err = s.disk.Remove(f.name())
	}
	// One file that may not be removed must not hold up the backlog.
	if errors.Is(err, fs.ErrPermission) {
		stays = true
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forget(f)
	if stays {
		s.foreign++
	}
	return nil
}
