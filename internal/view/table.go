package view

import (
	"io"
	"strings"
	"text/tabwriter"
)

// Table is rows of cells under a heading.
type Table struct {
	text   strings.Builder
	styles []Style // by row
}

// NewTable returns a table that has only its heading.
func NewTable(heading ...string) *Table {
	t := &Table{}
	t.Add(Plain, heading...)
	return t
}

// Add appends a row. It cleans the cells, so that none can break out of its column.
func (t *Table) Add(style Style, cells ...string) {
	t.text.WriteString(strings.Join(Screen{}.PaintAll(Plain, cells), "\t") + "\n")
	t.styles = append(t.styles, style)
}

// Lines returns the painted rows, or none if there is only the heading.
func (t *Table) Lines(screen Screen) []string {
	if len(t.styles) < 2 {
		return nil
	}
	lines := alignColumns(t.text.String())
	for i, line := range lines {
		lines[i] = screen.Paint(t.styles[i], strings.TrimRight(line, " "))
	}
	return lines
}

// alignColumns splits text into lines, and pads the cells that tabs separate.
func alignColumns(text string) []string {
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	_, _ = io.WriteString(columns, text) // a strings.Builder never fails
	_ = columns.Flush()
	return strings.Split(strings.TrimSuffix(aligned.String(), "\n"), "\n")
}

// groupBy groups the items that share a key, in the order in which the keys first appear.
func groupBy[Items ~[]Item, Item any](items Items, keyOf func(Item) string) []Items {
	var groups []Items
	index := map[string]int{}
	for _, item := range items {
		key := keyOf(item)
		if _, known := index[key]; !known {
			index[key] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], item)
	}
	return groups
}
