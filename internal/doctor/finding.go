package doctor

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
)

// Level is how much a finding matters.
type Level string

// The levels. Only Problem and Unknown change the verdict.
const (
	OK      Level = "ok"
	Advice  Level = "advice"  // probing works, and could tell more
	Unknown Level = "unknown" // something could not be checked
	Problem Level = "problem" // probes fail, mislead or cannot run
)

const runAsRoot = "run doctor as root"

// Finding is the outcome of one check on one thing.
type Finding struct {
	Check  string `json:"check"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`
	// Command fixes it, in a root shell on this host. It never holds a peer's text.
	Command string `json:"command,omitempty"`
	// Setting fixes it, in the config file.
	Setting string `json:"setting,omitempty"`
}

// add records a finding, and returns it so that the caller can add a remedy.
func (c *checker) add(level Level, check, detail string) *Finding {
	f := &Finding{Check: check, Level: level, Detail: detail}
	c.findings = append(c.findings, f)
	return f
}

func (c *checker) ok(check, format string, args ...any) *Finding {
	return c.add(OK, check, fmt.Sprintf(format, args...))
}

func (c *checker) advice(check, format string, args ...any) *Finding {
	return c.add(Advice, check, fmt.Sprintf(format, args...))
}

func (c *checker) unknown(check, format string, args ...any) *Finding {
	return c.add(Unknown, check, fmt.Sprintf(format, args...))
}

func (c *checker) problem(check, format string, args ...any) *Finding {
	return c.add(Problem, check, fmt.Sprintf(format, args...))
}

// addError records one of the daemon's errors, which read "cause; remedy".
func (c *checker) addError(level Level, check, message string) *Finding {
	cause, remedy, _ := strings.Cut(message, "; ")
	return c.add(level, check, cause).remedy(remedy)
}

func (f *Finding) remedy(text string) *Finding {
	f.Remedy = text
	return f
}

func (f *Finding) command(format string, args ...any) {
	f.Command = fmt.Sprintf(format, args...)
}

// Report is the outcome of all checks, and the JSON of the command.
type Report struct {
	Node     string    `json:"node"`
	Verdict  string    `json:"verdict"` // fit, unfit or unknown
	Findings []Finding `json:"findings"`
}

var verdictNames = map[api.Verdict]string{api.Healthy: "fit", api.Unhealthy: "unfit", api.Unknown: "unknown"}

func (c *checker) report() Report {
	r := Report{Node: c.self.Name}
	for _, f := range c.findings {
		r.Findings = append(r.Findings, *f)
	}
	r.Verdict = verdictNames[r.Health()]
	return r
}

// At returns the findings of one level.
func (r Report) At(level Level) []Finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool { return f.Level != level })
}

// Health is Unhealthy if there is a problem, and else Unknown if something could not be checked.
func (r Report) Health() api.Verdict {
	switch {
	case len(r.At(Problem)) > 0:
		return api.Unhealthy
	case len(r.At(Unknown)) > 0:
		return api.Unknown
	default:
		return api.Healthy
	}
}

// abbreviate lists the first few of names.
func abbreviate(names []string) string {
	const shown = 5
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// quote makes text one word of a shell command.
func quote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
