package web

import (
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// A client has stalled if it takes longer than stallTime for one piece of its answer.
	stallTime, pieceBytes = 250 * time.Millisecond, 64 << 10
	// maxStalled bounds the answers that a route keeps in memory for such clients.
	maxStalled = 4
)

// stalledClients are those of one route that have given up their turn, and may still read their answer.
type stalledClients struct {
	mu      sync.Mutex
	writers []*turnWriter // oldest first
}

// turnWriter gives up its request's turn if the client stalls, so that the next request need not wait for it.
type turnWriter struct {
	http.ResponseWriter
	clients *stalledClients
	endTurn func() // nil once it has been called; guarded by clients.mu
}

// serve answers a request that has a turn. It calls endTurn once, when the client stalls or the answer is written.
func (c *stalledClients) serve(next http.Handler, w http.ResponseWriter, r *http.Request, endTurn func()) {
	writer := &turnWriter{w, c, endTurn}
	defer writer.finish()
	next.ServeHTTP(writer, r)
}

// Write reports no error. It could only be that the client has gone, and promhttp would log that for each metric.
func (w *turnWriter) Write(data []byte) (int, error) {
	timer := time.AfterFunc(stallTime, w.stall)
	defer timer.Stop()
	for piece := range slices.Chunk(data, pieceBytes) {
		timer.Reset(stallTime)
		if _, err := w.ResponseWriter.Write(piece); err != nil {
			break
		}
	}
	return len(data), nil
}

// stall also cuts off the client that stalled first, if there are too many.
func (w *turnWriter) stall() {
	c := w.clients
	c.mu.Lock()
	defer c.mu.Unlock()
	if w.endTurn == nil {
		return
	}
	w.endTurn()
	w.endTurn = nil
	c.writers = append(c.writers, w)
	if len(c.writers) > maxStalled {
		// This fails only if the connection is closed already.
		_ = http.NewResponseController(c.writers[0].ResponseWriter).SetWriteDeadline(time.Now())
		c.writers = slices.Delete(c.writers, 0, 1)
	}
}

func (w *turnWriter) finish() {
	c := w.clients
	c.mu.Lock()
	defer c.mu.Unlock()
	if w.endTurn != nil {
		w.endTurn()
		w.endTurn = nil
	}
	c.writers = slices.DeleteFunc(c.writers, func(other *turnWriter) bool { return other == w })
}
