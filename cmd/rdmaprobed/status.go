package main

import (
	"context"
	"fmt"
	"os"

	"github.com/alecthomas/kingpin/v2"

	"github.com/rdmaprobed/rdmaprobed/internal/hostlist"
	"github.com/rdmaprobed/rdmaprobed/internal/report"
)

func statusCommand(app *kingpin.Application) command {
	cmd := app.Command("status", "Show a node's links, worst first.")
	url := cmd.Flag("url", "The daemon to ask.").Default("http://127.0.0.1:14791").String()
	nodes := cmd.Flag("nodes", "Only the links to these nodes: a host list.").String()
	asJSON := cmd.Flag("json", "Print JSON.").Bool()
	return func(ctx context.Context) (report.Verdict, error) {
		var names []string
		if *nodes != "" {
			var err error
			if names, err = hostlist.Expand(*nodes); err != nil {
				return report.Unknown, fmt.Errorf("--nodes: %w", err)
			}
		}
		snapshot, err := report.Fetch(ctx, *url)
		if err != nil {
			return report.Unknown, err
		}
		if *nodes != "" {
			snapshot = report.Only(snapshot, names)
		}
		if *asJSON {
			return printed(report.Health(snapshot), writeJSON(os.Stdout, snapshot))
		}
		return printed(report.Health(snapshot), report.Status(os.Stdout, snapshot))
	}
}
