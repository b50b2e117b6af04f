package probe

// #include "loop.h"
import "C"

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"unsafe"
)

// A verified transfer carries bytes that both ends derive from a fresh seed,
// so what an earlier transfer left behind cannot pass for them.

func payload(seed uint64, from Role) *rand.ChaCha8 {
	var key [32]byte
	binary.BigEndian.PutUint64(key[:], seed)
	if from == Initiator {
		key[8] = 1
	}
	return rand.NewChaCha8(key)
}

func (l *Link) buffers() (source, sink []byte) {
	conn := (*C.struct_rp_conn)(l.conn.Handle())
	return unsafe.Slice((*byte)(conn.source), l.spec.Size), unsafe.Slice((*byte)(conn.sink), l.spec.Size)
}

// FillPayload prepares this end for a transfer, if the probe verifies.
func (l *Link) FillPayload(seed uint64) {
	if l.spec.Verify {
		source, _ := l.buffers()
		_, _ = payload(seed, l.role).Read(source) // never fails
	}
}

// PayloadIntact checks what a finished transfer delivered to this end. It is
// true if the probe does not verify, or nothing flows this way.
func (l *Link) PayloadIntact(seed uint64) bool {
	receives := l.spec.Bidirectional || (l.spec.Op == Read) == (l.role == Initiator)
	if !l.spec.Verify || !receives {
		return true
	}
	_, sink := l.buffers()
	sent, want := payload(seed, !l.role), make([]byte, min(len(sink), 64<<10))
	for got := range slices.Chunk(sink, len(want)) {
		_, _ = sent.Read(want[:len(got)])
		if !bytes.Equal(got, want[:len(got)]) {
			return false
		}
	}
	return true
}
