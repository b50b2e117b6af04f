package view

import (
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
func (s Screen) Width() int {
	if s.Columns <= 0 {
		return defaultWidth
	}
	return s.Columns
}

// Ink is the parameters of an SGR escape sequence.
type Ink string

// The inks are from the terminal's own palette, so they suit its background.
const (
	Plain   Ink = ""
	Faint   Ink = "2"
	Good    Ink = "36"
	Warning Ink = "33"
	Serious Ink = "1;35"
	Grave   Ink = "1;31"
)

// Paint cleans text, and colours it if the screen allows.
func (s Screen) Paint(ink Ink, text string) string {
	if !s.Colour || ink == Plain {
		return format.Clean(text)
	}
	return "\x1b[" + string(ink) + "m" + format.Clean(text) + "\x1b[0m"
}

// PaintAll paints each of lines.
func (s Screen) PaintAll(ink Ink, lines []string) []string {
	painted := make([]string, len(lines))
	for i, line := range lines {
		painted[i] = s.Paint(ink, line)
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
