package heatmap

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/internal/view"
)

const (
	corner = `FROM \ TO`
	// margins is the room that a narrow map leaves for labels and notes.
	margins = 28
	// A narrow map numbers its columns, in two digits.
	leastColumns, mostColumns = 8, 99
	mostFindings, mostPairs   = 5, 8
)

// marks has a mark for each state, since colour is never the only signal.
var marks = [...]struct {
	mark  string
	style view.Style
}{
	NotProbed: {" ", view.Plain}, Unmeasured: {"?", view.Plain}, Healthy: {".", view.Good},
	Slow: {"~", view.Warning}, Lossy: {"!", view.Serious}, Down: {"X", view.Critical},
}

// Write draws for a terminal the findings, the map of the pairs that start in a
// span, and the worst of those pairs.
func (f *Fleet) Write(w io.Writer, screen view.Screen, diagnosis *triage.Diagnosis, from Span) error {
	m := f.Fold(from, Span{}, min(max((screen.Width()-margins)/2, leastColumns), mostColumns))
	grid, figures := m.wide(screen)
	if !figures {
		grid = m.narrow(screen)
	}
	return view.WriteParagraphs(w,
		f.heading(screen, diagnosis), grid, f.legend(screen, m, figures), f.worstPairs(screen, m))
}

func (f *Fleet) heading(screen view.Screen, d *triage.Diagnosis) []string {
	when := f.Time.Local().Format("at 2006-01-02 15:04:05 MST")
	if !f.Window.IsZero() {
		when = view.Period(f.Window)
	}
	verdict, style := "no findings", view.Good
	if len(d.Findings) > 0 {
		verdict = format.Plural(len(d.Findings), "finding") + "; `rdmaprobed diagnose` has the evidence"
		style = view.Critical
	} else if !d.Conclusive {
		verdict, style = "too little was seen to tell", view.Warning
	}
	lines := []string{screen.Paint(style, "The fleet "+when+": "+verdict)}
	for _, finding := range d.Findings[:min(len(d.Findings), mostFindings)] {
		lines = append(lines, screen.Paint(view.Plain, "  "+finding.Summary))
	}
	if more := len(d.Findings) - mostFindings; more > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more", more))
	}
	lines = append(lines, fmt.Sprintf("%d of %s answered; %s", d.Answered, format.Plural(d.Asked, "node"), f.Total))
	return append(lines, screen.PaintAll(view.Warning, d.Blind)...)
}

// wide draws names over the columns and figures in the cells, if the screen has room.
func (m *Map) wide(screen view.Screen) (lines []string, fits bool) {
	labels := max(widest(m.Rows), len(corner))
	width := widest(m.Columns)
	text := func(c *Cell) string {
		if c.State == Healthy && c.Figure != "" {
			return c.Figure
		}
		return strings.TrimSpace(marks[c.State].mark + " " + c.Figure)
	}
	for _, cells := range m.Cells {
		for i := range cells {
			width = max(width, length(text(&cells[i])))
		}
	}
	if labels+len(m.Columns)*(width+2) > screen.Width() {
		return nil, false
	}
	heading := pad(corner, labels)
	for _, column := range m.Columns {
		heading += "  " + pad(column.Label, width)
	}
	lines = []string{strings.TrimRight(heading, " ")}
	for i, row := range m.Rows {
		line := pad(row.Label, labels)
		for _, c := range m.Cells[i] {
			line += "  " + screen.Paint(marks[c.State].style, pad(text(&c), width))
		}
		lines = append(lines, withNotes(line, &row))
	}
	return lines, true
}

// narrow draws one mark for each cell, and numbers over the columns.
func (m *Map) narrow(screen view.Screen) []string {
	square := m.From.Span == m.To.Span
	labels := max(len("99 ")+widest(m.Rows), len(corner))
	tens, ones := pad("", labels), pad(corner, labels)
	var key []string
	for i, column := range m.Columns {
		number := fmt.Sprintf("%2d", i+1)
		tens, ones = tens+" "+number[:1], ones+" "+number[1:]
		key = append(key, fmt.Sprint(i+1, "=", format.Clean(column.Label)))
	}
	lines := []string{strings.TrimRight(tens, " "), ones}
	for i, row := range m.Rows {
		line := row.Label
		if square {
			line = fmt.Sprintf("%2d %s", i+1, line)
		}
		line = pad(line, labels)
		for _, c := range m.Cells[i] {
			line += " " + screen.Paint(marks[c.State].style, marks[c.State].mark)
		}
		lines = append(lines, withNotes(line, &row))
	}
	if !square {
		lines = append(append(lines, ""), wrap(key, screen.Width())...)
	}
	return lines
}

func (f *Fleet) legend(screen view.Screen, m *Map, figures bool) []string {
	var entries []string
	for state := Down; state > NotProbed; state-- {
		entries = append(entries, screen.Paint(marks[state].style, marks[state].mark)+" "+state.String())
	}
	lines := []string{strings.Join(entries, "   ") + "   blank: not probed"}
	if len(f.focus) > 0 {
		lines[0] += ", or not of --nodes"
	}
	if figures && f.Figures() != "" {
		lines = append(lines, format.Clean("Healthy cells have "+f.Figures()+"."))
	}
	if slices.ContainsFunc(m.Rows, func(p Part) bool { return p.Nodes > 1 }) {
		lines = append(lines, "A cell has the worst state among its nodes; --group and --nodes look inside.")
	}
	return lines
}

func (f *Fleet) worstPairs(screen view.Screen, m *Map) []string {
	table := view.NewTable("FROM", "TO", "STATE", "LINKS", "FOR", "WORST LINK")
	for _, pair := range m.Worst(mostPairs) {
		state := pair.State()
		links := fmt.Sprintf("%d/%d", *pair.of(state), pair.Links)
		lasted := format.Age(cmp.Or(pair.Worst.Ended, f.Time).Sub(pair.Worst.Began))
		table.Add(marks[state].style, pair.Src, pair.Dst, state.String(), links, lasted, pair.Worst.String())
	}
	lines := table.Lines(screen)
	if more := len(m.Bad) - mostPairs; more > 0 {
		lines = append(lines, "and "+format.Plural(more, "more pair"))
	}
	return lines
}

func withNotes(line string, row *Part) string {
	return strings.TrimRight(line+"  "+row.Notes(), " ")
}

func widest(parts []Part) (width int) {
	for _, p := range parts {
		width = max(width, length(p.Label))
	}
	return width
}

func length(text string) int { return utf8.RuneCountInString(format.Clean(text)) }

func pad(text string, width int) string { return fmt.Sprintf("%-*s", width, format.Clean(text)) }

func wrap(words []string, width int) (lines []string) {
	for _, word := range words {
		if last := len(lines) - 1; last >= 0 && length(lines[last])+2+length(word) <= width {
			lines[last] += "  " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
