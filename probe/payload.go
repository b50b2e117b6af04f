package probe

// #include "loop.h"
import "C"

import (
	"bytes"
	"context"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"time"
	"unsafe"
)

// A verified transfer carries bytes that both ends derive from a fresh seed,
// so what an earlier transfer left behind cannot pass for them.

func payload(seed uint64, from role) *rand.ChaCha8 {
	var key [32]byte
	binary.BigEndian.PutUint64(key[:], seed)
	if from == initiator {
		key[8] = 1
	}
	return rand.NewChaCha8(key)
}

func (c *conn) buffers() (source, sink []byte) {
	handle := (*C.struct_rp_conn)(c.transport.Handle())
	return unsafe.Slice((*byte)(handle.source), c.spec.Size), unsafe.Slice((*byte)(handle.sink), c.spec.Size)
}

// fillPayload prepares this end for a transfer, if the probe verifies.
func (c *conn) fillPayload(seed uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.spec.Verify && !c.closed {
		c.sendsDue = max(c.sendsDue, uint64(C.rp_link_arrivals(c.state))) // the last transfer may never have ended
		source, _ := c.buffers()
		_, _ = payload(seed, c.role).Read(source) // never fails
	}
}

// awaitSends waits until the messages of a transfer that moved so many bytes have reached
// this end's buffer. The sender's completions show only that they reached this
// end's device or library. Writes and reads are complete once they are in memory.
func (c *conn) awaitSends(ctx context.Context, moved int64) {
	if !c.spec.Verify || c.spec.Op != Send || moved <= 0 {
		return
	}
	c.mu.Lock()
	c.sendsDue += uint64(min(moved, c.spec.Bytes)) / uint64(c.spec.Size)
	if c.role == responder {
		c.sendsDue++ // the untimed first message
	}
	c.mu.Unlock()
	arrived := func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.closed || uint64(C.rp_link_arrivals(c.state)) >= c.sendsDue
	}
	ctx, cancel := context.WithTimeout(ctx, c.spec.Timeout)
	defer cancel()
	for !arrived() && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
}

// checkPayload checks what a finished transfer delivered to this end, if the
// probe verifies and any bytes flow this way.
func (c *conn) checkPayload(seed uint64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return errLinkClosed
	}
	receives := c.spec.Bidirectional || (c.spec.Op == Read) == (c.role == initiator)
	if !c.spec.Verify || !receives {
		return nil
	}
	_, sink := c.buffers()
	sent := payload(seed, !c.role)
	want := make([]byte, min(len(sink), 64<<10))
	for got := range slices.Chunk(sink, len(want)) {
		_, _ = sent.Read(want[:len(got)]) // never fails
		if !bytes.Equal(got, want[:len(got)]) {
			return Errorf(Corrupt, "the bytes that arrived are not those that were sent")
		}
	}
	return nil
}
