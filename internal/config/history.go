package config

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/xhit/go-str2duration/v2"
	"gopkg.in/yaml.v3"

	"github.com/rdmaprobed/rdmaprobed/internal/text/units"
)

const (
	minRetention   = time.Hour
	minHistorySize = 4 << 20
)

var (
	retention   = syntax[time.Duration]{parseRetention, formatRetention}
	historySize = syntax[int64]{parseHistorySize, units.FormatSize}
)

// historyDirectoryKey tells a directory that is left out from one that is given as "".
// The effective config keeps the difference, since it may be run with another $STATE_DIRECTORY.
func (c *Config) historyDirectoryKey() key {
	set := func(path string) error {
		if path != "" && !filepath.IsAbs(path) {
			return fmt.Errorf("%.80q is not an absolute path; write one such as /var/lib/rdmaprobed, "+
				"or leave it out for $STATE_DIRECTORY", path)
		}
		c.History.Directory = path
		c.historyInMemory = path == ""
		return nil
	}
	write := func() *yaml.Node {
		if c.historyInMemory {
			return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle}
		}
		return nameNode(c.History.Directory)
	}
	return key{name: "directory", set: set, write: write, initial: stateDirectory()}
}

// stateDirectory returns the first path in $STATE_DIRECTORY, or "" if there is none.
func stateDirectory() string {
	first, _, _ := strings.Cut(os.Getenv("STATE_DIRECTORY"), ":")
	if absolute, err := filepath.Abs(first); first != "" && err == nil {
		return absolute
	}
	return first
}

var weeks = regexp.MustCompile(`(?i)\s*w(eeks?)?\s*`)

// parseRetention takes what other durations take, and weeks.
func parseRetention(text string) (time.Duration, error) {
	kept, err := units.ParseDuration(text)
	if err != nil {
		kept, err = str2duration.ParseDuration(weeks.ReplaceAllString(text, "w"))
	}
	switch {
	case err != nil:
		return 0, fmt.Errorf("%.80q is not a duration; write one such as 36h, 14d or 4w", text)
	case kept < minRetention:
		return 0, fmt.Errorf("is %s; it must be at least %s", units.FormatDuration(kept), formatRetention(minRetention))
	}
	return kept, nil
}

func formatRetention(kept time.Duration) string {
	const day = 24 * time.Hour
	if kept%day == 0 {
		return fmt.Sprintf("%dd", kept/day)
	}
	return units.FormatDuration(kept)
}

func parseHistorySize(text string) (int64, error) {
	size, err := units.ParseSize(text)
	if err == nil && size < minHistorySize {
		err = fmt.Errorf("is %d bytes; it must be at least %s", size, units.FormatSize(minHistorySize))
	}
	return size, err
}
