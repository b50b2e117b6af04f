package view

import (
	"cmp"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
)

const defaultWidth = 100

// Screen is where text goes. The zero Screen is a file or a pipe.
type Screen struct {
	Colour  bool
	Columns int // 0 if unknown
}

// ScreenOf allows colour only on a terminal, and not if NO_COLOR is set.
func ScreenOf(file *os.File) Screen {
	columns, _, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return Screen{}
	}
	return Screen{Colour: os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb", Columns: columns}
}

// Width is how long a line may be.
func (s Screen) Width() int { return cmp.Or(s.Columns, defaultWidth) }

// Style is the parameters of an SGR escape sequence.
type Style string

// The colours are from the terminal's own palette, so they suit its background.
const (
	Plain    Style = ""
	Faint    Style = "2"
	Good     Style = "36"
	Warning  Style = "33"
	Serious  Style = "1;35"
	Critical Style = "1;31"
)

// Paint removes control characters from text, and colours it if the screen allows.
func (s Screen) Paint(style Style, text string) string {
	if !s.Colour || style == Plain {
		return format.Clean(text)
	}
	return "\x1b[" + string(style) + "m" + format.Clean(text) + "\x1b[0m"
}

// PaintAll paints each of lines.
func (s Screen) PaintAll(style Style, lines []string) []string {
	painted := make([]string, len(lines))
	for i, line := range lines {
		painted[i] = s.Paint(style, line)
	}
	return painted
}

// WriteParagraphs writes painted lines, with a blank one between paragraphs.
func WriteParagraphs(w io.Writer, paragraphs ...[]string) error {
	var out strings.Builder
	for _, paragraph := range paragraphs {
		if len(paragraph) > 0 && out.Len() > 0 {
			out.WriteByte('\n')
		}
		for _, line := range paragraph {
			out.WriteString(line + "\n")
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}
