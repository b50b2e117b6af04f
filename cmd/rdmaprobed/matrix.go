package main

import (
	"context"
	"fmt"
	"os"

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
		snapshot, err := savedOrLive(ctx, "", flags)
		if err != nil {
			return api.Unknown, err
		}
		judged := triage.Judge(snapshot)
		verdict := verdictOn(judged.Diagnosis, false)
		if flags.asJSON {
			return printed(verdict, printJSON(snapshot))
		}

		survey := heatmap.New(snapshot, judged, *filter)
		if err := filter.Check(survey.Rails, survey.Probes); err != nil {
			return api.Unknown, err
		}
		var rows heatmap.Span
		if *group != "" {
			if rows, err = survey.Group(*group); err != nil {
				return api.Unknown, fmt.Errorf("--group: %w", err)
			}
		}
		return printed(verdict, survey.Write(os.Stdout, view.ScreenOf(os.Stdout), &judged.Diagnosis, rows))
	}
}
