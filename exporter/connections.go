package exporter

import (
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
	"syscall"
)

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

// connections bounds those of a server. At the limit it closes the one that has gone longest without
// a request, so that idle clients cannot keep a scraper out as they would by filling a queue.
type connections struct {
	limit int

	mu     sync.Mutex
	idle   []net.Conn // oldest first
	active map[net.Conn]bool
}

func newConnections(limit int) *connections {
	return &connections{limit: limit, active: map[net.Conn]bool{}}
}

// track is an [http.Server.ConnState]. The server calls it for a new connection before it accepts the next.
func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.active, conn)
	c.idle = slices.DeleteFunc(c.idle, func(other net.Conn) bool { return other == conn })
	switch state {
	case http.StateActive:
		c.active[conn] = true
	case http.StateNew, http.StateIdle:
		c.idle = append(c.idle, conn)
	}
	if state == http.StateNew && len(c.idle)+len(c.active) > c.limit {
		closeAtOnce(c.idle[0])
		c.idle = slices.Delete(c.idle, 0, 1)
	}
}

// closeAtOnce sends no TLS goodbye, which would wait for a client that does not read.
func closeAtOnce(conn net.Conn) {
	if secure, isTLS := conn.(*tls.Conn); isTLS {
		conn = secure.NetConn()
	}
	_ = conn.Close() // fails only if already closed
}
