// Package plaintext reads text as editors and shells save it.
package plaintext

import (
	"encoding/binary"
	"strings"
	"unicode/utf16"
)

// Decode returns data as UTF-8 with LF line ends. It drops the byte order
// mark of any line, since joining files leaves them in the middle.
func Decode(data []byte) []byte {
	if order := utf16Order(data); order != nil {
		codes := make([]uint16, len(data)/2)
		for i := range codes {
			codes[i] = order.Uint16(data[2*i:])
		}
		data = []byte(string(utf16.Decode(codes)))
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	return []byte(strings.ReplaceAll("\n"+text, "\n\ufeff", "\n")[1:])
}

// utf16Order tells UTF-16 by its byte order mark or by an ASCII first character.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2:
		return nil
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	}
	return nil
}
