package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/internal/view"
	"github.com/rdmaprobed/rdmaprobed/internal/view/heatmap"
)

func matrixCommand(app *kingpin.Application) command {
	cmd := app.Command("matrix", "Show the fleet as a heat map, worst first. "+
		"With --json, print the snapshot that 'diagnose --snapshot' reads.")
	flags := addQueryFlags(cmd)
	filter := addFilterFlags(cmd)
	group := cmd.Flag("group", "Give each node of this group a row, and leave out the other rows.").String()
	return func(ctx context.Context) (api.Verdict, error) {
		query, err := flags.query(time.Now())
		if err != nil {
			return api.Unknown, err
		}
		snapshot, err := api.FetchMatrix(ctx, flags.url, query)
		if err != nil {
			return api.Unknown, err
		}
		diagnosis := triage.Diagnose(snapshot)
		verdict := verdictOn(diagnosis, false)
		if flags.asJSON {
			return printed(verdict, printJSON(snapshot))
		}

		survey := heatmap.New(snapshot, diagnosis.Findings, *filter)
		if err := filter.Check(survey.Rails, survey.Probes); err != nil {
			return api.Unknown, err
		}
		var rows heatmap.Span
		if *group != "" {
			if rows, err = survey.Group(*group); err != nil {
				return api.Unknown, fmt.Errorf("--group: %w", err)
			}
		}
		return printed(verdict, survey.Write(os.Stdout, view.ScreenOf(os.Stdout), &diagnosis, rows))
	}
}
