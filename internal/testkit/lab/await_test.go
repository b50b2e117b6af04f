package lab

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestAwaitReturnsAtTheFirstSuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		err := Await(t.Context(), time.Hour, func() error {
			if calls++; calls < 3 {
				return errors.New("not yet")
			}
			return nil
		})
		if err != nil || calls != 3 {
			t.Errorf("got %v after %d calls, want nil after 3", err, calls)
		}
	})
}

func TestAwaitGivesUpOnTimeWithTheLastCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var last error
		began := time.Now()
		err := Await(t.Context(), time.Minute, func() error {
			last = fmt.Errorf("down at %v", time.Since(began))
			return last
		})
		if !errors.Is(err, last) || !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != time.Minute {
			t.Errorf("got %v after %v, want the deadline and %q after a minute", err, time.Since(began), last)
		}
	})
}
