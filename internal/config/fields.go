package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rdmaprobed/rdmaprobed/internal/text/units"
)

const maxNameBytes = 253

// field ties a key with a single value to the variable that holds it. The file,
// the command line and the effective config all go through the same fields.
type field struct {
	key    string
	help   string
	isBool bool
	isName bool                    // free text, which YAML must not read as another type
	set    func(text string) error // the error reads on from the key
	get    func() string           // empty: not set
}

func (f field) withHelp(help string) field {
	f.help = help
	return f
}

func keysOf(fields []field, more ...string) []string {
	var keys []string
	for _, f := range fields {
		keys = append(keys, f.key)
	}
	return append(keys, more...)
}

// fill sets the fields that m gives, and reports whether all were valid.
func (r *reader) fill(m mapping, fields []field) bool {
	before := len(r.problems)
	for _, f := range fields {
		e, given := m.find(f.key)
		if !given {
			continue
		}
		if text, ok := r.text(f.key, e.value); ok {
			if err := f.set(text); err != nil {
				r.addf(e.line, "%s %v", f.key, err)
			}
		}
	}
	return len(r.problems) == before
}

func bind[T any](key string, target *T, parse func(string) (T, error), format func(T) string) field {
	return field{
		key: key,
		set: func(text string) error {
			value, err := parse(text)
			if err == nil {
				*target = value
			}
			return err
		},
		get: func() string { return format(*target) },
	}
}

// unlessZero leaves a field out of the effective config while it is not set.
func unlessZero[T comparable](format func(T) string) func(T) string {
	return func(value T) string {
		if value == *new(T) {
			return ""
		}
		return format(value)
	}
}

func asString[T ~string](value T) string { return string(value) }

func bindName(key string, target *string, parse func(string) (string, error)) field {
	f := bind(key, target, parse, asString)
	f.isName = true
	return f
}

func bindInt(key string, target *int) field {
	return bind(key, target, intFrom(math.MinInt, math.MaxInt), strconv.Itoa)
}

func bindOptional(key string, target **int, parse func(string) (int, error)) field {
	return bind(key, target, func(text string) (*int, error) {
		n, err := parse(text)
		return &n, err
	}, unlessZero(func(n *int) string { return strconv.Itoa(*n) }))
}

func bindBool(key string, target *bool) field {
	f := bind(key, target, parseBool, strconv.FormatBool)
	f.isBool = true
	return f
}

func bindDuration(key string, target *time.Duration) field {
	return bind(key, target, units.ParseDuration, units.FormatDuration)
}

func bindChoice(key string, target *string, choices ...string) field {
	return bind(key, target, func(text string) (string, error) {
		if choice := strings.ToLower(text); slices.Contains(choices, choice) {
			return choice, nil
		}
		return "", fmt.Errorf("is %.80q; it must be one of %s", text, strings.Join(choices, ", "))
	}, asString)
}

func intFrom(low, high int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := units.ParseInt(text)
		if err == nil && (n < int64(low) || n > int64(high)) {
			err = fmt.Errorf("is %d; it must be from %d to %d", n, low, high)
		}
		return int(n), err
	}
}

func parseSize(text string) (int, error) {
	size, err := units.ParseSize(text)
	return int(min(size, math.MaxInt)), err
}

func formatSize(size int) string { return units.FormatSize(int64(size)) }

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("is %.80q; it must be true or false", text)
}

// parseName admits text that is safe in labels, logs and terminals.
func parseName(text string) (string, error) {
	switch {
	case len(text) > maxNameBytes:
		return "", fmt.Errorf("is %d bytes long; shorten it to at most %d", len(text), maxNameBytes)
	case !utf8.ValidString(text):
		return "", fmt.Errorf("%q is not valid UTF-8; retype it", text)
	case strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }):
		return "", fmt.Errorf("%q has a control or invisible character; remove it", text)
	}
	return text, nil
}

func parseRequiredName(text string) (string, error) {
	if text == "" {
		return "", errors.New("is empty; write a name")
	}
	return parseName(text)
}
