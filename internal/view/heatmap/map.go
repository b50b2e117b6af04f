package heatmap

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/view"
)

// Shades is how many steps a healthy cell's Shade has.
const Shades = 4

// Map has a row for the nodes that probe and a column for those that are
// probed, each worst first.
type Map struct {
	// From and To are all the rows together, and all the columns.
	From, To      Part
	Rows, Columns []Part
	Cells         [][]Cell // by row
	// Bad are its pairs that are slow or worse, worst first.
	Bad []*Pair
}

// Cell is the pairs from the nodes of a row to those of a column.
type Cell struct {
	State State
	Tally Tally
	Pairs int
	// Worst is its worst pair, if it has any.
	Worst *Pair
	// Figure is the links that are down, the worst share of stalls, the worst
	// level of a slow link, or the median level of healthy pairs. It may be empty.
	Figure string
	// Shade is 1 for a healthy cell that is like the map's median, 0 for a better one
	// and more for a worse one.
	Shade int

	levels []float32
}

// Fold maps the pairs from one span to another in at most so many rows and columns.
func (f *Fleet) Fold(from, to Span, most int) *Map {
	m := &Map{From: f.find(from), To: f.find(to)}
	rows, columns := f.split(m.From, most), f.split(m.To, most)
	rowOf, columnOf := f.locate(rows), f.locate(columns)
	cells := make([]Cell, len(rows)*len(columns))
	var levels []float32
	for i := range f.pairs {
		pair := &f.pairs[i]
		row, column := rowOf[pair.src], columnOf[pair.dst]
		if row < 0 || column < 0 {
			continue
		}
		cells[row*len(columns)+column].add(pair)
		rows[row].Tally.add(pair.Tally)
		columns[column].Tally.add(pair.Tally)
		if pair.Bad() > 0 {
			m.Bad = append(m.Bad, pair)
		} else if pair.level > 0 {
			levels = append(levels, pair.level)
		}
	}
	slices.SortStableFunc(m.Bad, worstPairFirst)

	rowOrder, columnOrder := m.order(rows, columns)
	typical := median(levels)
	for _, column := range columnOrder {
		m.Columns = append(m.Columns, columns[column])
	}
	for _, row := range rowOrder {
		line := make([]Cell, len(columns))
		for i, column := range columnOrder {
			line[i] = cells[row*len(columns)+column]
			f.finish(&line[i], &rows[row], &columns[column], typical)
		}
		m.Rows = append(m.Rows, rows[row])
		m.Cells = append(m.Cells, line)
	}
	return m
}

// locate returns the part that each node is in, or -1.
func (f *Fleet) locate(parts []Part) []int {
	partOf := slices.Repeat([]int{-1}, len(f.nodes))
	for i, p := range parts {
		for node := p.from; node < p.to; node++ {
			partOf[node] = i
		}
	}
	return partOf
}

// order sorts rows and columns, worst first. If both are the same nodes, they get
// the same order, which keeps the diagonal.
func (m *Map) order(rows, columns []Part) (rowOrder, columnOrder []int) {
	if m.From.Span != m.To.Span {
		return worstFirst(rows), worstFirst(columns)
	}
	both := slices.Clone(rows)
	for i := range both {
		both[i].Tally.add(columns[i].Tally)
	}
	order := worstFirst(both)
	return order, order
}

// Worst returns at most so many of the bad pairs, worst first. The pairs of one
// node do not crowd out those of other faults.
func (m *Map) Worst(most int) []*Pair {
	const few = 3 // for each node
	var varied, rest []*Pair
	seen := map[int]int{}
	for _, pair := range m.Bad {
		if seen[pair.src] < few && seen[pair.dst] < few {
			varied = append(varied, pair)
			seen[pair.src]++
			seen[pair.dst]++
		} else {
			rest = append(rest, pair)
		}
	}
	worst := slices.Concat(varied, rest)[:min(most, len(m.Bad))]
	slices.SortStableFunc(worst, worstPairFirst)
	return worst
}

func worstPairFirst(a, b *Pair) int {
	return cmp.Or(cmp.Compare(b.State(), a.State()), cmp.Compare(b.Bad(), a.Bad()))
}

func (c *Cell) add(pair *Pair) {
	c.Pairs++
	c.Tally.add(pair.Tally)
	if c.Worst == nil || worstPairFirst(pair, c.Worst) < 0 {
		c.Worst = pair
	}
	if pair.level > 0 {
		c.levels = append(c.levels, pair.level)
	}
}

func (f *Fleet) finish(c *Cell, row, column *Part, typical float32) {
	c.State = c.Tally.State()
	// Whom a silent node probes is not known, except that it is not itself.
	unknown := row.reported == 0 && row.Silent > 0 && (row.Nodes > 1 || row.Span != column.Span)
	if c.Pairs == 0 && !unknown {
		c.State = NotProbed
	}
	switch level := median(c.levels); {
	case c.State == Down:
		c.Figure = fmt.Sprintf("%d/%d", c.Tally.Down, c.Tally.Links)
	case c.State > Healthy:
		c.Figure = c.Worst.Worst.figure()
	case c.State == Healthy && level > 0:
		// Each shade is half as bad again as the one before.
		steps := math.Log(excess(f.gauge.kind, level, cmp.Or(typical, level))) / math.Log(1.5)
		c.Figure = view.Level(f.gauge.kind, float64(level))
		c.Shade = min(max(1+int(math.Round(steps)), 0), Shades-1)
	case c.State == Healthy:
		c.Shade = 1
	}
}

// Describe says in one line all that is known of a cell.
func (c *Cell) Describe() string {
	switch {
	case c.State == NotProbed:
		return c.State.String()
	case c.Pairs == 0:
		return "no report"
	case c.Tally.Links == 0:
		return "no links: the peer has not answered, or no rail pairs"
	case c.State == Healthy && c.Figure != "":
		return c.Tally.String() + "; " + c.Figure
	case c.State != Healthy && c.Worst.Worst != nil:
		return c.Tally.String() + "; " + c.Worst.Worst.String()
	default:
		return c.Tally.String()
	}
}
