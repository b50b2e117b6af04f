package control

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

const (
	maxFrame = 256 << 10
	// maxAnswer is for a report or a pair, and is read only by whoever asked for one.
	maxAnswer = 4 << 20
	// maxHello is all that a caller can make us read before it is identified.
	maxHello = 4 << 10
)

// ErrMalformed marks bytes that are not a frame, or a frame over the limit.
var ErrMalformed = errors.New("malformed control message")

// encodeFrame returns a 4-byte big-endian length and then the JSON.
func encodeFrame(message envelope) ([]byte, error) {
	body, err := json.Marshal(message)
	if err != nil {
		return nil, err
	}
	limit := maxFrame
	if reply := message.Reply; reply != nil && (reply.Report != nil || reply.Pair != nil) {
		limit = maxAnswer
	}
	if len(body) > limit {
		return nil, fmt.Errorf("a control message of %d bytes exceeds the limit of %d", len(body), limit)
	}
	frame := binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(body)), uint32(len(body)))
	return append(frame, body...), nil
}

func readFrame(from io.Reader, limit uint32) (envelope, error) {
	var message envelope
	var header [4]byte
	if _, err := io.ReadFull(from, header[:]); err != nil {
		return message, err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size > limit {
		return message, fmt.Errorf("%w: the other end announced %d bytes, over the limit of %d; "+
			"is it rdmaprobed's control port?", ErrMalformed, size, limit)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(from, body); err != nil {
		return message, err
	}
	if err := json.Unmarshal(body, &message); err != nil {
		return message, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return message, nil
}
