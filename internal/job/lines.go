package job

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

const (
	// maxLine is the longest piece of a line that is held in memory.
	maxLine = 256 << 10
	// maxMessage is the most that an error takes of a line, on either side of its marker.
	maxMessage = 1 << 10
	escape     = 0x1b
)

// eachLine passes on the lines of a log without colours and zero bytes, until visit returns false.
// Dropping zero bytes also makes the ASCII in UTF-16 readable. A carriage return ends a line, and is not counted.
// The text is valid only during the call.
func eachLine(from io.Reader, visit func(number int, text []byte) bool) error {
	reader := bufio.NewReaderSize(from, maxLine)
	var rest []byte // the end of the previous piece of a long line
	for number := 1; ; {
		piece, err := reader.ReadSlice('\n')
		isPartial := errors.Is(err, bufio.ErrBufferFull)
		if err != nil && !isPartial && err != io.EOF {
			return err
		}
		if len(rest) > 0 {
			piece = append(rest, piece...)
		}
		piece, rest = withoutControls(piece), nil
		if isPartial {
			piece, rest = cutBeforeLastMessage(piece)
		}
		for text := range bytes.SplitSeq(bytes.TrimRight(piece, "\r\n"), []byte{'\r'}) {
			if !visit(number, text) {
				return nil
			}
		}
		if err == nil {
			number++
		} else if !isPartial {
			return nil
		}
	}
}

// cutBeforeLastMessage returns a copy of the end of a piece, in which a message may have begun.
// It leaves a message that is whole in the head.
func cutBeforeLastMessage(piece []byte) (head, tail []byte) {
	cut := max(0, len(piece)-3*maxMessage)
	for i := range forms {
		from := max(0, cut-maxMessage)
		at := bytes.Index(piece[from:], forms[i].marker)
		if at >= 0 && from+at < cut+maxMessage {
			cut = from + at + maxMessage
			break
		}
	}
	cut = min(cut, len(piece))
	return piece[:cut], bytes.Clone(piece[cut:])
}

// withoutControls drops zero bytes and a terminal's colour and cursor sequences, in place.
func withoutControls(text []byte) []byte {
	if bytes.IndexByte(text, escape) < 0 && bytes.IndexByte(text, 0) < 0 {
		return text
	}
	const plain, afterEscape, inSequence = 0, 1, 2
	kept, state := 0, plain
	for _, b := range text {
		switch {
		case b == 0:
		case b == escape:
			state = afterEscape
		case state == afterEscape && b == '[':
			state = inSequence
		case state == inSequence && b >= '0' && b <= '?':
		case state == inSequence && b >= '@' && b <= '~':
			state = plain
		default:
			text[kept], state = b, plain
			kept++
		}
	}
	return text[:kept]
}
