// Package plaintext reads text as editors and shells save it.
package plaintext

import (
	"bytes"
	"errors"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrNotText is data with a zero byte in it.
var ErrNotText = errors.New("has zero bytes, as binary data and UTF-16 without a byte order mark do; " +
	"save it as UTF-8 text")

// Joining files leaves a byte order mark at the start of a line.
var lineEnds = strings.NewReplacer("\r\n\ufeff", "\n", "\n\ufeff", "\n", "\r\ufeff", "\n", "\r\n", "\n", "\r", "\n")

// Decode returns data as UTF-8 with LF line ends. The data is UTF-8, or UTF-16
// with a byte order mark. With [ErrNotText] comes the text before the zero byte.
func Decode(data []byte) ([]byte, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	text, _, hasZero := bytes.Cut([]byte(lineEnds.Replace(string(decoded))), []byte{0})
	if hasZero {
		return text, ErrNotText
	}
	return text, err
}
