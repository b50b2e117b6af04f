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

const (
	// A listener has up to maxPending connections in their handshake, and one in pendingShare of all descriptors.
	maxPending, pendingShare = 256, 16
	// acceptPause follows a failed accept, which usually means no descriptor is left.
	acceptPause = 50 * time.Millisecond
)

// ShareOfDescriptors is one in so many of the descriptors that the process may have, but no more than most.
// Callers who get no more than that leave the rest to probing.
func ShareOfDescriptors(oneIn, most int) int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return most
	}
	return int(max(1, min(uint64(most), limit.Cur/uint64(oneIn))))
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
	room := ShareOfDescriptors(pendingShare, maxPending)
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
