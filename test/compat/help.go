package compat

import (
	"regexp"
	"strings"
	"testing"
)

// command is an entry in the program's help. The one without a name has the flags of every command.
type command struct {
	usage string
	flags names
}

// flagLine matches the start of a line such as "  -h, --[no-]help  Show help", but not a flag in wrapped prose.
var flagLine = regexp.MustCompile(`^ {2,6}(?:(-\w), )?--(?:\[no-\])?([\w.-]+)`)

func commandsOf(t *testing.T, n Node) map[string]command {
	t.Helper()
	help, _ := n.Run(t, "--help-long")
	commands := map[string]command{"": {flags: names{}}}
	name, listing := "", false
	for line := range strings.Lines(help) {
		flag := flagLine.FindStringSubmatch(line)
		switch {
		case line == "Commands:\n":
			listing = true
		case flag != nil:
			commands[name].flags["--"+flag[2]] = true
			if flag[1] != "" {
				commands[name].flags[flag[1]] = true
			}
		case listing && line[0] != ' ' && line != "\n":
			name = strings.Fields(line)[0]
			commands[name] = command{usage: line, flags: names{}}
		}
	}
	if !commands["probe"].flags["--json"] {
		t.Fatalf("cannot read the commands in:\n%s", help)
	}
	return commands
}
