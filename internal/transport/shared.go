package transport

import (
	"io"
	"sync"
)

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
