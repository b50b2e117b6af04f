// Package accept accepts connections that have yet to identify themselves. Those
// that never do are closed soon, and cannot keep a real peer out.
package accept

import (
	"container/list"
	"context"
	"net"
	"sync"
	"syscall"
	"time"
)

// acceptPause follows a failed accept, which usually means no descriptor is left.
const acceptPause = 50 * time.Millisecond

// maxPending is how many connections may be in their handshake at once. A host has
// several listeners, so each gets at most a sixteenth of the process's descriptors.
func maxPending() int {
	const most = 256
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return most
	}
	return int(min(most, max(1, limit.Cur/16)))
}

// Serve calls handshake on a goroutine for each connection, until ctx ends; then it
// closes the listener and waits for those calls. handshake owns the connection. But
// Serve closes it if handshake is still running after timeout, or is the oldest of
// too many. A real peer finishes at once, and so is never the oldest.
func Serve(
	ctx context.Context, listener net.Listener, timeout time.Duration, handshake func(context.Context, net.Conn),
) {
	// A second Close would return before the first has freed the port.
	closeListener := sync.OnceFunc(func() { _ = listener.Close() })
	defer context.AfterFunc(ctx, closeListener)()
	var (
		handshakes sync.WaitGroup
		mu         sync.Mutex
		pending    list.List // of context.CancelFunc, oldest first
	)
	room := maxPending()
	for ctx.Err() == nil {
		conn, err := listener.Accept()
		if err != nil {
			select {
			case <-ctx.Done():
			case <-time.After(acceptPause):
			}
			continue
		}
		limit, cancel := context.WithTimeout(ctx, timeout)
		keepOpen := context.AfterFunc(limit, func() { _ = conn.Close() })

		mu.Lock()
		if pending.Len() == room {
			pending.Remove(pending.Front()).(context.CancelFunc)()
		}
		entry := pending.PushBack(cancel)
		mu.Unlock()

		handshakes.Go(func() {
			handshake(limit, conn)
			keepOpen()
			cancel()
			mu.Lock()
			defer mu.Unlock()
			pending.Remove(entry)
		})
	}
	closeListener() // in case the AfterFunc has yet to run
	handshakes.Wait()
}
