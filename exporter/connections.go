package exporter

import (
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
	"syscall"
)

// maxClosing bounds the closed connections that are still being served. Each holds
// a thread while the web config's file server hangs, since each request reads that file.
const maxClosing = 256

// maxConnections is how many clients may be connected at once. They get at most a quarter of the
// process's descriptors, so that probing keeps the rest.
func maxConnections() int {
	const most = 4096
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return most
	}
	return int(min(most, limit.Cur/4))
}

// connections bounds those of a server. At the limit it closes the oldest of the idle ones or of the active
// ones, whichever are more. So neither kind can keep a scraper out, as they would by filling a queue.
type connections struct {
	limit int

	mu           sync.Mutex
	idle, active []net.Conn // oldest first
	closing      map[net.Conn]bool
}

func newConnections(limit int) *connections {
	return &connections{limit: limit, closing: map[net.Conn]bool{}}
}

// track is an [http.Server.ConnState]. The server calls it for a new connection before it accepts the next.
func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	isConn := func(other net.Conn) bool { return other == conn }
	c.idle, c.active = slices.DeleteFunc(c.idle, isConn), slices.DeleteFunc(c.active, isConn)
	switch {
	case state == http.StateClosed, state == http.StateHijacked:
		delete(c.closing, conn)
	case c.closing[conn]:
	case state == http.StateActive:
		c.active = append(c.active, conn)
	case state == http.StateNew && !c.makeRoom():
		closeAtOnce(conn)
	default:
		c.idle = append(c.idle, conn)
	}
}

// makeRoom reports whether there is room for one more connection.
func (c *connections) makeRoom() bool {
	if len(c.idle)+len(c.active) < c.limit {
		return true
	}
	if len(c.closing) == maxClosing {
		return false
	}
	more := &c.idle
	if len(c.active) > len(c.idle) {
		more = &c.active
	}
	oldest := (*more)[0]
	*more = slices.Delete(*more, 0, 1)
	c.closing[oldest] = true
	closeAtOnce(oldest)
	return true
}

// closeAtOnce sends no TLS goodbye, which would wait for a client that does not read.
func closeAtOnce(conn net.Conn) {
	if secure, isTLS := conn.(*tls.Conn); isTLS {
		conn = secure.NetConn()
	}
	_ = conn.Close() // fails only if already closed
}
