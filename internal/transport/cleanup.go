package transport

import (
	"errors"
	"io"
	"slices"
	"sync"
)

// Cleanup frees the parts of a resource, even if only some of them were made.
type Cleanup []func() error

// Add notes how to undo the latest step.
func (c *Cleanup) Add(undo func() error) { *c = append(*c, undo) }

// AddFunc is Add for a step whose undoing cannot fail.
func (c *Cleanup) AddFunc(undo func()) {
	c.Add(func() error {
		undo()
		return nil
	})
}

// Close undoes every step, latest first.
func (c *Cleanup) Close() error {
	var errs []error
	for _, undo := range slices.Backward(*c) {
		errs = append(errs, undo())
	}
	*c = nil
	return errors.Join(errs...)
}

// Shared holds resources that are made for their first user and closed after
// their last.
type Shared[K comparable, V io.Closer] struct {
	mu      sync.Mutex
	entries map[K]*sharedEntry[V]
}

type sharedEntry[V io.Closer] struct {
	value V
	users int
}

// Acquire returns the resource for key, calling open if there is none. The
// caller uses it until owner is closed.
func (s *Shared[K, V]) Acquire(owner *Cleanup, key K, open func() (V, error)) (V, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.entries[key]
	if entry == nil {
		value, err := open()
		if err != nil {
			return value, err
		}
		if s.entries == nil {
			s.entries = map[K]*sharedEntry[V]{}
		}
		entry = &sharedEntry[V]{value: value}
		s.entries[key] = entry
	}
	entry.users++
	owner.Add(func() error { return s.release(key) })
	return entry.value, nil
}

func (s *Shared[K, V]) release(key K) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.entries[key]
	entry.users--
	if entry.users > 0 {
		return nil
	}
	delete(s.entries, key)
	return entry.value.Close()
}
