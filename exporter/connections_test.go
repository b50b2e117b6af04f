package exporter

import (
	"net"
	"net/http"
	"testing"
)

type closableConn struct {
	net.Conn
	closed bool
}

func (c *closableConn) Close() error {
	c.closed = true
	return nil
}

func TestRequestsThatHangAfterTheirConnectionIsClosedAreBounded(t *testing.T) {
	c := newConnections(4)
	request := func() *closableConn {
		conn := &closableConn{}
		if c.track(conn, http.StateNew); !conn.closed {
			c.track(conn, http.StateActive)
		}
		return conn
	}
	first := request()
	for range c.limit + maxClosing - 1 {
		if request().closed {
			t.Fatal("a newcomer was refused while there was room")
		}
	}
	if !first.closed || !request().closed {
		t.Fatal("the oldest is still open, or one more thread may hang")
	}
	c.track(first, http.StateClosed)
	if request().closed {
		t.Error("a newcomer was refused after a request had ended")
	}
}
