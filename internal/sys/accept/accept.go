// Package accept accepts connections from parties that have yet to show who
// they are, so that those who never do cost little and keep nobody out.
package accept

import (
	"container/list"
	"context"
	"net"
	"sync"
	"time"
)

const (
	// maxStrangers is how many connections may be in their greeting at once.
	maxStrangers = 256
	// acceptPause follows a failed accept, which usually means no descriptor is left.
	acceptPause = 50 * time.Millisecond
)

// Serve calls greet on a goroutine for each connection, until ctx ends; then it
// closes the listener and waits for them. greet owns the connection, which is
// closed under it if its context ends first: after timeout, or when it is the
// oldest of too many. A real peer greets at once, and so is never the oldest.
func Serve(ctx context.Context, listener net.Listener, timeout time.Duration, greet func(context.Context, net.Conn)) {
	// A second Close would return before the first has freed the port.
	closeListener := sync.OnceFunc(func() { _ = listener.Close() })
	defer context.AfterFunc(ctx, closeListener)()
	var (
		greetings sync.WaitGroup
		mu        sync.Mutex
		strangers list.List // of context.CancelFunc, oldest first
	)
	for ctx.Err() == nil {
		conn, err := listener.Accept()
		if err != nil {
			select {
			case <-ctx.Done():
			case <-time.After(acceptPause):
			}
			continue
		}
		greeting, cancel := context.WithTimeout(ctx, timeout)
		spare := context.AfterFunc(greeting, func() { _ = conn.Close() })

		mu.Lock()
		if strangers.Len() == maxStrangers {
			strangers.Remove(strangers.Front()).(context.CancelFunc)()
		}
		entry := strangers.PushBack(cancel)
		mu.Unlock()

		greetings.Go(func() {
			greet(greeting, conn)
			spare()
			cancel()
			mu.Lock()
			defer mu.Unlock()
			strangers.Remove(entry)
		})
	}
	closeListener() // in case the AfterFunc has yet to run
	greetings.Wait()
}
