package config

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A comma separates the hosts of a list and the cells of a CSV file alike, so
// a table has to be told from host lists by what its cells hold.

const tableRemedy = "write one host or host list on each line, as `sinfo -h -o %N` prints them, " +
	"start other lines with #, and give groups in a file_sd file"

var (
	// hostHeading matches the heading of a column of hosts.
	hostHeading = regexp.MustCompile(`^((?i:(host|node|device|server|machine)[ _-]?(names?|list|addr)|` +
		`(name|host|node|fqdn|ip)s?|(ip[ _-]?)?address(es)?)|Servers?|SERVERS?|Machines?|MACHINES?)$`)
	// tableWord matches the heading of another column, or a node's state.
	tableWord = regexp.MustCompile(`(?i)^(status|state|rack|group|partition|role|active|inactive|planned|` +
		`(on|off)line|up|down|(not)?ready|idle|alloc(ated)?|mix(ed)?|drain(ed|ing)?|drng|maint|resv|reserved)$`)
	// otherSeparator matches a semicolon, a bar, or a space that is neither beside a comma nor in brackets.
	otherSeparator = regexp.MustCompile(`[;|]|^([^\[]|\[[^\]]*\])*?([^\s,\[]|\[[^\]]*\])\s+[^\s,]`)
	cell           = regexp.MustCompile(`(\[[^\]]*\]|[^,\s])+`)
	numbering      = regexp.MustCompile(`\[[^\]]*\]|\d+`)
)

// row is a line of a host file, without its comment and MPI options.
type row struct {
	line int
	text string
}

// findTable returns the first row that shows the file at path to be a table.
func findTable(path string, rows []row) (first row, found bool) {
	isCSV := strings.EqualFold(filepath.Ext(path), ".csv")
	var grid [][]string
	for _, row := range rows {
		if !strings.ContainsAny(row.text, " ,;|") {
			continue
		}
		cells := cell.FindAllString(row.text, -1)
		if otherSeparator.MatchString(row.text) {
			return row, true
		}
		if len(cells) < 2 {
			continue
		}
		if isCSV && len(rows) > 1 || slices.ContainsFunc(cells, isTableWord) {
			return row, true
		}
		grid = append(grid, cells)
	}
	// The first row may be a heading in words that are not known here.
	if 2*len(grid) > len(rows) && (hasAttributeColumn(grid) || hasAttributeColumn(grid[1:])) {
		return rows[0], true
	}
	return row{}, false
}

func isTableWord(text string) bool {
	return hostHeading.MatchString(text) || tableWord.MatchString(text)
}

// hasAttributeColumn reports whether a column describes the hosts of the first
// column, as racks or addresses do. Its cells have no ranges and are not named like
// the host beside them, and either they or the hosts differ only in their numbers.
func hasAttributeColumn(grid [][]string) bool {
	const maxColumns = 16 // bounds the work on a file of very long lists
	if len(grid) < 2 {
		return false
	}
	for column := 1; column < min(len(grid[0]), len(grid[1]), maxColumns); column++ {
		hostStems, cellStems := map[string]bool{}, map[string]bool{}
		holdsHosts := false
		for _, cells := range grid {
			if column < len(cells) {
				host, cell := numbering.ReplaceAllString(cells[0], ""), numbering.ReplaceAllString(cells[column], "")
				hostStems[host], cellStems[cell] = true, true
				holdsHosts = holdsHosts || host == cell || strings.Contains(cells[column], "[")
			}
		}
		if !holdsHosts && (len(hostStems) == 1 || len(cellStems) == 1) {
			return true
		}
	}
	return false
}
