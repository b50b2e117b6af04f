package testkit

import (
	"errors"
	"testing"
	"time"
)

// Await polls until a condition holds, and ends the test if it never does.
func Await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	poll(t, Patience, 10*time.Millisecond, func() error {
		if holds() {
			return nil
		}
		return errors.New("still waiting for " + what)
	})
}

// Eventually polls until check returns nil, and ends the test with its last error if it never does.
// It polls less often than Await, so it suits checks that use a guest's CPU or start a program.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	EventuallyWithin(t, Patience, check)
}

// EventuallyWithin is Eventually for a condition that may need longer than Patience.
func EventuallyWithin(t testing.TB, limit time.Duration, check func() error) {
	t.Helper()
	poll(t, limit, 250*time.Millisecond, check)
}

func poll(t testing.TB, limit, longestPause time.Duration, check func() error) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, longestPause) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", limit, err)
		}
		time.Sleep(pause)
	}
}
