package accept

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// serve echoes one byte as its handshake. It returns a way to connect, and one to stop.
func serve(t *testing.T, timeout time.Duration) (dial func() net.Conn, stop func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() {
		Serve(ctx, listener, timeout, func(_ context.Context, conn net.Conn) {
			defer conn.Close()
			_, _ = io.CopyN(conn, conn, 1) // the other end sees a failure
		})
	})
	stop = func() { cancel(); serving.Wait() }
	t.Cleanup(stop)
	return func() net.Conn {
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
		return conn
	}, stop
}

func wantAnswered(t *testing.T, conn net.Conn) {
	t.Helper()
	_, err := conn.Write([]byte{1})
	if _, readErr := conn.Read(make([]byte, 1)); errors.Join(err, readErr) != nil {
		t.Fatalf("no answer: %v", errors.Join(err, readErr))
	}
}

func wantDropped(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Fatalf("got %v, want the connection closed", err)
	}
}

func TestIdleConnectionsGetAShareOfTheDescriptorsAndKeepNobodyOut(t *testing.T) {
	const descriptors, room, excess = 1024, 64, 10
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: descriptors, Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit) })
	dial, _ := serve(t, time.Hour)
	var idle []net.Conn
	for range room + excess - 1 {
		idle = append(idle, dial())
	}
	wantAnswered(t, dial())
	for _, oldest := range idle[:excess] {
		wantDropped(t, oldest)
	}
	wantAnswered(t, idle[excess])
}

func TestAnIdleConnectionIsDroppedAtTheTimeout(t *testing.T) {
	dial, _ := serve(t, 10*time.Millisecond)
	wantDropped(t, dial())
}

func TestStoppingDropsIdleConnections(t *testing.T) {
	dial, stop := serve(t, time.Hour)
	idle := dial()
	wantAnswered(t, dial()) // so the idle one was accepted
	stop()
	wantDropped(t, idle)
}
