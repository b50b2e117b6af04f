package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

type problem struct {
	line int    // 0: the file as a whole
	text string // "cause; remedy"
}

type problems []problem

func (p *problems) addf(line int, format string, args ...any) {
	*p = append(*p, problem{line, fmt.Sprintf(format, args...)})
}

// asError lists the problems in line order. One that an alias or a default
// repeats is listed once.
func (p problems) asError(file string) error {
	slices.SortStableFunc(p, func(a, b problem) int { return cmp.Compare(a.line, b.line) })
	var lines []error
	listed := map[problem]bool{}
	for _, next := range p {
		switch {
		case listed[next]:
		case next.line == 0:
			lines = append(lines, fmt.Errorf("%s: %s", file, next.text))
		default:
			lines = append(lines, fmt.Errorf("%s:%d: %s", file, next.line, next.text))
		}
		listed[next] = true
	}
	return errors.Join(lines...)
}

// closest returns the candidate that word is likely a misspelling of, or "".
func closest(word string, candidates []string) string {
	word = strings.ToLower(word)
	best, fewest := "", min(2, (len(word)+1)/3)+1
	for _, candidate := range candidates {
		if len(word) >= len(candidate)+fewest {
			continue
		}
		if edits := editDistance(word, strings.ToLower(candidate)); edits < fewest {
			best, fewest = candidate, edits
		}
	}
	return best
}

// editDistance counts insertions, deletions, changes and swaps of neighbours.
func editDistance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, previous, row = previous, row, older
		row[0] = i + 1
		for j := range len(b) {
			change := previous[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, previous[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}

// suggest is the remedy for a word that is not among the candidates.
func suggest(word string, candidates []string) string {
	if guess := closest(word, candidates); guess != "" {
		return fmt.Sprintf("did you mean %q?", guess)
	}
	return "use one of " + strings.Join(candidates, ", ")
}
