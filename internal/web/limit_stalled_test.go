package web

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

func TestClientsThatStopReadingKeepNobodyOutAndOnlyAFewAnswersInMemory(t *testing.T) {
	answer := make([]byte, 32<<20) // more than sockets hold
	var begun, ended atomic.Int32
	server := httptest.NewServer(limitRequests(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		begun.Add(1)
		defer ended.Add(1)
		if _, err := w.Write(answer); err != nil {
			t.Errorf("the handler would log %v for a client that was cut off", err)
		}
	}), testkit.Patience))
	defer server.Close()

	const clients = 3 * maxRequestsAtOnce
	for range clients {
		conn := testkit.Must(net.Dial("tcp", server.Listener.Addr().String()))
		defer conn.Close()
		testkit.Must(fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: node\r\n\r\n"))
	}
	testkit.Await(t, "all but a few to be cut off", func() bool {
		return begun.Load() == clients && ended.Load() == clients-maxStalled
	})

	response, err := http.Get(server.URL)
	testkit.Check(t, err)
	defer response.Body.Close()
	if read, err := io.Copy(io.Discard, response.Body); read != int64(len(answer)) {
		t.Errorf("the next client got %s and %d bytes: %v", response.Status, read, err)
	}
}
