package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/health"
)

// view is the history at one moment, for one reader.
type view struct {
	store   *Store
	decoder decoder
	files   map[kind][]*file // copies, oldest first
	// latest is what has yet to be recorded, as the first record of a file of the present run.
	latest  eventsRecord
	run     string
	failure error // why the directory or a file could not be read whole
}

var errSlow = errors.New("reading it took too long; try again, narrow --since and --until, or check its disk")

// read runs a reader on a goroutine of its own, which it leaves behind if the disk hangs.
func read[Answer any](ctx context.Context, s *Store, reader func(*view) Answer) (answer Answer, err error) {
	s.waiting.Add(1)
	defer s.waiting.Add(-1)
	select {
	case <-s.listed:
	case <-ctx.Done():
		return answer, errSlow
	}
	select {
	case s.readers <- struct{}{}:
	case <-ctx.Done():
		return answer, errSlow
	}
	answered := make(chan Answer, 1)
	go func() {
		defer func() { <-s.readers }()
		answer := reader(s.view())
		if s.waiting.Load() <= 1 {
			s.shared = nil
		}
		answered <- answer
	}()
	select {
	case answer = <-answered:
		return answer, nil
	case <-ctx.Done():
		return answer, errSlow
	}
}

func (s *Store) view() *view {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := &view{store: s, files: map[kind][]*file{}, run: s.id, latest: eventsRecord{
		Time: s.seen, From: s.recorded, Started: s.wall(s.started), Layout: s.layout, Episodes: s.episodes,
	}}
	if !s.hasList {
		v.failure = s.failure
	}
	if s.full {
		v.latest.From = s.seen
	}
	for _, f := range s.files {
		v.files[f.kind] = append(v.files[f.kind], new(*f))
	}
	for _, files := range v.files { // a clock that was set back puts them out of order
		slices.SortStableFunc(files, func(a, b *file) int { return a.began.Compare(b.began) })
	}
	return v
}

// readFile visits the records on the disk, and then those that wait for it. A file that has gone is no error.
func (s *Store) readFile(d *decoder, f *file, visit func(record []byte) (more bool)) error {
	if f.written == 0 {
		return d.each(bytes.NewReader(f.pending), visit)
	}
	written, err := s.disk.Open(f.name())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer written.Close()
	return d.each(io.MultiReader(io.LimitReader(written, f.written), bytes.NewReader(f.pending)), visit)
}

// each visits a file's records up to any damage, which it notes.
func (v *view) each(f *file, visit func(record []byte) (more bool, err error)) {
	var malformed error
	err := v.store.readFile(&v.decoder, f, func(record []byte) (more bool) {
		more, malformed = visit(record)
		return more && malformed == nil
	})
	if malformed != nil {
		err = fmt.Errorf("%w: %w", errDamaged, malformed)
	}
	if err != nil {
		v.failure = fmt.Errorf("%s: %w", f.name(), err)
	}
	if !isLasting(err) {
		return
	}
	v.store.mu.Lock()
	defer v.store.mu.Unlock()
	for _, original := range v.store.files {
		if original.kind == f.kind && original.run == f.run && original.began.Equal(f.began) {
			original.damaged = true
		}
	}
}

// between returns the files of a kind that may have records from one time to another.
func (v *view) between(kind kind, from, to time.Time) []*file {
	return slices.DeleteFunc(slices.Clone(v.files[kind]), func(f *file) bool {
		return f.began.After(to) || f.ends().Before(from)
	})
}

// Baselines returns the last that were added and are not damaged, by this daemon or an earlier one.
// After an error there may be some that a later call can read.
func (s *Store) Baselines(ctx context.Context) ([]health.Baseline, error) {
	type result struct {
		baselinesRecord
		err error
	}
	got, err := read(ctx, s, func(v *view) (got result) {
		got.err = v.failure
		for _, f := range slices.Backward(v.files[baselinesKind]) {
			if got.err != nil || !got.Time.IsZero() {
				break
			}
			v.each(f, func(data []byte) (bool, error) { return false, json.Unmarshal(data, &got.baselinesRecord) })
			if !isLasting(v.failure) {
				got.err = v.failure
			}
		}
		return got
	})
	return got.Baselines, errors.Join(err, got.err)
}
