package pollfd

import (
	"context"
	"errors"
	"os"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

// watched returns a descriptor, a way to make it readable, and a way to drain it.
func watched(t *testing.T) (fd *FD, signal func(), drain func(uintptr) bool) {
	event, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err == nil {
		fd, err = Watch(event, "event")
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(fd.Close(), unix.Close(event)); err != nil {
			t.Errorf("each descriptor should be its owner's to close: %v", err)
		}
	})
	signal = func() { _, _ = unix.Write(event, []byte{1, 0, 0, 0, 0, 0, 0, 1}) }
	return fd, signal, func(raw uintptr) bool { _, err := unix.Read(int(raw), make([]byte, 8)); return err == nil }
}

// thenDo acts once a wait has found nothing to read.
func thenDo(drain func(uintptr) bool, act func()) func(uintptr) bool {
	return func(raw uintptr) bool {
		ready := drain(raw)
		if !ready {
			act()
		}
		return ready
	}
}

func TestWaitEndsWhenReadableOrAtItsDeadline(t *testing.T) {
	fd, signal, drain := watched(t)
	deadline := time.Now().Add(10 * time.Millisecond)
	if err := fd.Wait(deadline, drain); !errors.Is(err, os.ErrDeadlineExceeded) || time.Now().Before(deadline) {
		t.Errorf("got %v, %v before the deadline", err, time.Until(deadline))
	}
	if err := fd.Wait(time.Time{}, thenDo(drain, signal)); err != nil {
		t.Error(err)
	}
}

func TestInterruptEndsOneWaitPresentOrNext(t *testing.T) {
	fd, signal, drain := watched(t)
	deadline := time.Now().Add(20 * time.Second)
	fd.Interrupt()
	next, present := fd.Wait(deadline, drain), fd.Wait(deadline, thenDo(drain, fd.Interrupt))
	interrupted := errors.Is(next, os.ErrDeadlineExceeded) && errors.Is(present, os.ErrDeadlineExceeded)
	if !interrupted || time.Now().After(deadline) {
		t.Errorf("got %v and %v, %v before the deadline", next, present, time.Until(deadline))
	}
	if err := fd.Wait(deadline, thenDo(drain, signal)); err != nil {
		t.Errorf("a later wait gave %v", err)
	}
}

func TestWaitContextEndsWithItsContextAndNotAStaleInterrupt(t *testing.T) {
	fd, _, drain := watched(t)
	ctx, cancel := context.WithCancel(t.Context())
	fd.Interrupt()
	if err := fd.WaitContext(ctx, thenDo(drain, cancel)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestCloseEndsTheWaitInProgressAndEveryLaterOne(t *testing.T) {
	event := testkit.Must(unix.Eventfd(0, unix.EFD_CLOEXEC))
	defer unix.Close(event)
	fd := testkit.Must(Watch(event, "event"))
	var closing sync.WaitGroup
	defer closing.Wait()
	closeAside := func(uintptr) bool {
		closing.Go(func() { _ = fd.Close() })
		return false
	}
	for range 2 {
		if err := fd.Wait(time.Time{}, closeAside); !errors.Is(err, os.ErrClosed) {
			t.Errorf("got %v", err)
		}
	}
}
