package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// reader reads one file. It carries on after a problem, so that one run reports them all.
type reader struct {
	path          string
	problems      []problem
	hostsExpanded int
}

type problem struct {
	line int    // 0: the file as a whole
	text string // "cause; remedy"
}

func (r *reader) addf(line int, format string, args ...any) {
	r.problems = append(r.problems, problem{line, fmt.Sprintf(format, args...)})
}

// check adds err, after its subject, as a problem. It reports whether err is nil.
func (r *reader) check(line int, subject string, err error) bool {
	if err != nil {
		r.addf(line, "%s %v", subject, err)
	}
	return err == nil
}

// err lists the problems in line order. A problem that an alias or a default repeats is listed once.
func (r *reader) err() error {
	slices.SortStableFunc(r.problems, func(a, b problem) int { return cmp.Compare(a.line, b.line) })
	var lines []error
	listed := map[problem]bool{}
	for _, next := range r.problems {
		switch {
		case listed[next]:
		case next.line == 0:
			lines = append(lines, fmt.Errorf("%s: %s", r.path, next.text))
		default:
			lines = append(lines, fmt.Errorf("%s:%d: %s", r.path, next.line, next.text))
		}
		listed[next] = true
	}
	return errors.Join(lines...)
}

// closest returns the candidate that word is likely a misspelling of, or "".
func closest(word string, candidates []string) (best string) {
	word = strings.ToLower(word)
	letters := slices.Sorted(slices.Values([]byte(word)))
	fewest := min(2, (len(word)+1)/3) + 1
	for _, candidate := range candidates {
		lower := strings.ToLower(candidate)
		if len(word) >= len(lower)+fewest {
			continue
		}
		edits := levenshtein.Distance(word, lower, nil)
		if edits == 2 && slices.Equal(letters, slices.Sorted(slices.Values([]byte(lower)))) {
			edits = 1 // The library counts two swapped letters as two edits.
		}
		if edits < fewest {
			best, fewest = candidate, edits
		}
	}
	return best
}

// suggest is the remedy for a word that is not among the candidates.
func suggest(word string, candidates []string) string {
	if guess := closest(word, candidates); guess != "" {
		return fmt.Sprintf("did you mean %q?", guess)
	}
	return "use one of " + strings.Join(candidates, ", ")
}
