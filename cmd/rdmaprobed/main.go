// Command rdmaprobed probes an RDMA cluster from one of its nodes, and reports
// on it.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/version"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/sys/goruntime"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
)

const (
	program           = "rdmaprobed"
	defaultConfigFile = "/etc/rdmaprobed/rdmaprobed.yaml"
	defaultURL        = "http://127.0.0.1:14791"
)

// A command ends with a verdict, which is the exit status, and perhaps an error to print.
type command func(context.Context) (api.Verdict, error)

func main() {
	goruntime.Configure()
	os.Exit(int(run(os.Args[1:])))
}

func run(args []string) api.Verdict {
	if build, ok := debug.ReadBuildInfo(); ok && version.Version == "" { // the Makefile sets it through the linker
		version.Version = moduleVersion(build)
	}
	app := kingpin.New(program, "Probes RDMA latency, bandwidth and connection setup between the nodes of a cluster. "+
		"Exit status: 0 all is well, 1 something is wrong, 2 could not tell.")
	app.UsageWriter(os.Stdout).Version(version.Print(program)).HelpFlag.Short('h')
	configFile := app.Flag("config.file", "The YAML config file.").Default(defaultConfigFile).String()
	commands := map[string]command{
		"run":          daemonCommand(app, configFile),
		"check-config": checkConfigCommand(app, configFile),
		"status":       statusCommand(app),
		"matrix":       matrixCommand(app),
		"diagnose":     diagnoseCommand(app),
		"rank":         rankCommand(app),
		"healthcheck":  healthcheckCommand(app),
		"probe":        probeCommand(app, configFile),
		"survey":       surveyCommand(app, configFile),
		"doctor":       doctorCommand(app, configFile),

		"kubernetes-peers": kubernetesPeersCommand(app),
	}
	chosen, err := parseArgs(app, args)
	if err != nil {
		printErrorJSON(args, err)
		complain(os.Stderr, err)
		return api.Unknown
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	verdict, err := commands[chosen](ctx)
	if err != nil {
		printErrorJSON(args, err)
		complain(os.Stderr, err)
	}
	return verdict
}

// moduleVersion returns the version that the go command recorded, spelt as releases are.
func moduleVersion(build *debug.BuildInfo) string {
	if number, ok := strings.CutPrefix(build.Main.Version, "v"); ok {
		return number
	}
	return "devel"
}

// complain prints each line of an error, cleaned, since it may hold a peer's text.
func complain(w io.Writer, err error) {
	for line := range strings.Lines(err.Error()) {
		fmt.Fprintf(w, "%s: %s\n", program, format.Clean(strings.TrimSpace(line)))
	}
}

func printJSON[T any](value T) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// printed returns the verdict, or Unknown if printing it failed.
func printed(verdict api.Verdict, errs ...error) (api.Verdict, error) {
	if err := errors.Join(errs...); err != nil {
		return api.Unknown, err
	}
	return verdict, nil
}
