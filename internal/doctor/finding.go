package doctor

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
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
	// Command mends it, in a root shell on this host. It never holds a peer's text.
	Command string `json:"command,omitempty"`
	// Setting mends it, in the config file.
	Setting string `json:"setting,omitempty"`
}

func found(level Level, check, format string, args ...any) Finding {
	return Finding{Check: check, Level: level, Detail: fmt.Sprintf(format, args...)}
}

// explained makes a finding of one of the daemon's errors, which read "cause; remedy".
func explained(level Level, check, message string) Finding {
	cause, remedy, _ := strings.Cut(message, "; ")
	return Finding{Check: check, Level: level, Detail: cause, Remedy: remedy}
}

func (f Finding) remedy(text string) Finding {
	f.Remedy = text
	return f
}

func (f Finding) command(format string, args ...any) Finding {
	f.Command = fmt.Sprintf(format, args...)
	return f
}

func (f Finding) setting(format string, args ...any) Finding {
	f.Setting = fmt.Sprintf(format, args...)
	return f
}

// Report is the outcome of an examination, and the JSON of the command.
type Report struct {
	Node     string    `json:"node"`
	Verdict  string    `json:"verdict"` // fit, unfit or unknown
	Findings []Finding `json:"findings"`
}

func newReport(node string, findings []Finding) Report {
	r := Report{Node: node, Findings: findings}
	r.Verdict = map[api.Verdict]string{api.Healthy: "fit", api.Unhealthy: "unfit", api.Unknown: "unknown"}[r.Health()]
	return r
}

func (r Report) at(level Level) []Finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool { return f.Level != level })
}

// Health puts a problem before what could not be checked.
func (r Report) Health() api.Verdict {
	switch {
	case len(r.at(Problem)) > 0:
		return api.Unhealthy
	case len(r.at(Unknown)) > 0:
		return api.Unknown
	default:
		return api.Healthy
	}
}

// Write lays the report out with the worst last, where it stays on the screen.
func (r Report) Write(w io.Writer) error {
	var text strings.Builder
	line := func(level Level, check, label, rest string) {
		if rest != "" {
			fmt.Fprintf(&text, "%-8s %-8s %s%s\n", level, check, label, format.Clean(rest))
		}
	}
	for _, level := range []Level{OK, Advice, Unknown, Problem} {
		for _, f := range r.at(level) {
			line(f.Level, f.Check, "", f.Detail)
			line("", "", "fix: ", f.Remedy)
			line("", "", "set: ", f.Setting)
			line("", "", "run: ", f.Command)
		}
	}
	_, err := fmt.Fprintf(w, "%s\n%s\n", &text, format.Clean(r.summary()))
	return err
}

func (r Report) summary() string {
	var text string
	switch r.Health() {
	case api.Unhealthy:
		text = fmt.Sprintf("%s is not fit to probe: %s.", r.Node, count(len(r.at(Problem)), "problem"))
	case api.Unknown:
		text = fmt.Sprintf("Could not tell whether %s is fit to probe.", r.Node)
	default:
		text = r.Node + " is fit to probe."
	}
	if slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Command != "" }) {
		text += " Commands are for a root shell."
	}
	return text
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// some lists the first few of names.
func some(names []string) string {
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
