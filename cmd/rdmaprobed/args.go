package main

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
)

// parseArgs returns the name of the command that the arguments choose.
func parseArgs(app *kingpin.Application, args []string) (string, error) {
	kingpin.EnableFileExpansion = false // it would take --since @1767320100 for a file of arguments
	args = attachDashes(args)
	chosen, err := app.Action(refuseEmptyValues).Parse(args)
	if err == nil {
		return chosen, nil
	}

	parsed, _ := app.ParseContext(args)
	if parsed == nil || parsed.SelectedCommand == nil {
		return "", fmt.Errorf("%w; see %s --help", err, program)
	}
	name := parsed.SelectedCommand.FullCommand()
	if len(args) > 0 && args[0] != name && !strings.HasPrefix(args[0], "-") { // the default command was selected
		return "", fmt.Errorf("%q is not a command; see %s --help", args[0], program)
	}
	return "", fmt.Errorf("%w; see %s %s --help", withFlagName(err, parsed), program, name)
}

// withFlagName says which flag has a bad value, which kingpin leaves out.
func withFlagName(err error, parsed *kingpin.ParseContext) error {
	for _, element := range parsed.Elements {
		flag, isFlag := element.Clause.(*kingpin.FlagClause)
		if !isFlag || element.Value == nil {
			continue
		}
		cause := flag.Model().Value.Set(*element.Value)
		if cause == nil || cause.Error() != err.Error() {
			continue
		}
		if number, ok := errors.AsType[*strconv.NumError](cause); ok {
			cause = fmt.Errorf("%w in %q", number.Err, number.Num)
		}
		return fmt.Errorf("--%s: %w", flag.Model().Name, cause)
	}
	return err
}

// dashedValue matches standard input's name, and a time such as journalctl's -1h.
var dashedValue = regexp.MustCompile(`^-($|\d)`)

// attachDashes rewrites "--flag -1h" as "--flag=-1h", since kingpin takes no value that starts with a dash.
func attachDashes(args []string) []string {
	var attached []string
	for i, arg := range args {
		followsFlag := i > 0 && strings.HasPrefix(args[i-1], "--") && !strings.Contains(args[i-1], "=")
		if followsFlag && dashedValue.MatchString(arg) {
			attached[len(attached)-1] += "=" + arg
		} else {
			attached = append(attached, arg)
		}
	}
	return attached
}

// refuseEmptyValues keeps an unset shell variable from selecting a default, such
// as the present or the whole fleet. An empty --web.config.file means no file,
// as it does for every Prometheus exporter.
func refuseEmptyValues(parsed *kingpin.ParseContext) error {
	for _, element := range parsed.Elements {
		if element.Value == nil || *element.Value != "" {
			continue
		}
		switch clause := element.Clause.(type) {
		case *kingpin.ArgClause:
			return fmt.Errorf("the argument <%s> is empty; give it a value", clause.Model().Name)
		case *kingpin.FlagClause:
			if name := clause.Model().Name; name != "web.config.file" {
				return fmt.Errorf("--%s is empty; give it a value, or leave the flag out", name)
			}
		}
	}
	return nil
}

// queryFlags are those of the commands that ask a daemon.
type queryFlags struct {
	url, nodes, since, until string
	asJSON                   bool
}

// addFleetFlags adds those for a question about the present.
func addFleetFlags(cmd *kingpin.CmdClause) *queryFlags {
	f := &queryFlags{}
	cmd.Flag("url", "The daemon to ask.").Default(defaultURL).StringVar(&f.url)
	cmd.Flag("nodes", "Only these nodes: a host list, or names, addresses and GIDs as jobs log them.").StringVar(&f.nodes)
	cmd.Flag("json", "Print JSON.").BoolVar(&f.asJSON)
	return f
}

func addQueryFlags(cmd *kingpin.CmdClause) *queryFlags {
	f := addFleetFlags(cmd)
	cmd.Flag("since", "Look at the past, from a time as Slurm, journalctl or Grafana write it "+
		"(03:10, 2026-01-02T03:10:00, yesterday, now-1hour) or a duration ago (15m).").StringVar(&f.since)
	cmd.Flag("until", "The end of that past, written likewise. The default is now.").StringVar(&f.until)
	return f
}

// query parses the flags. Relative times count back from now.
func (f *queryFlags) query(now time.Time) (api.Query, error) {
	query, err := api.ParseQueryAt(f.nodes, f.since, f.until, now)
	if err != nil {
		return query, fmt.Errorf("--%w", err)
	}
	return query, nil
}
