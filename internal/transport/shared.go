package transport

import (
	"io"
	"sync"
)

// Shared holds resources that are made for their first user and closed after
// their last.
type Shared[K comparable, V io.Closer] struct {
	mu   sync.Mutex
	held map[K]*holding[V]
}

type holding[V io.Closer] struct {
	value V
	users int
}

// Acquire returns the resource for key, calling open if there is none. Each
// success must be matched by one Release.
func (s *Shared[K, V]) Acquire(key K, open func() (V, error)) (V, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.held[key]
	if entry == nil {
		value, err := open()
		if err != nil {
			return value, err
		}
		if s.held == nil {
			s.held = map[K]*holding[V]{}
		}
		entry = &holding[V]{value: value}
		s.held[key] = entry
	}
	entry.users++
	return entry.value, nil
}

// Release gives up one use of the resource for key.
func (s *Shared[K, V]) Release(key K) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.held[key]
	if entry.users--; entry.users > 0 {
		return nil
	}
	delete(s.held, key)
	return entry.value.Close()
}
