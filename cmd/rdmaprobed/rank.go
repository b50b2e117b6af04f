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
)

func rankCommand(app *kingpin.Application) command {
	cmd := app.Command("rank", "List the fleet's ports, worst first, against like ports or an earlier snapshot.")
	flags := addFleetFlags(cmd)
	saved := addSnapshotFlag(cmd)
	against := cmd.Flag("against", "Hold each port against its own levels in a file saved from 'matrix --json'.").
		PlaceHolder("FILE").String()
	all := cmd.Flag("all", "Show every port, and not just the worst.").Bool()
	return func(ctx context.Context) (api.Verdict, error) {
		var earlier *triage.Verdict
		if *against != "" {
			snapshot, err := readSnapshot("--against", *against)
			if err != nil {
				return api.Unknown, err
			}
			earlier = new(triage.Judge(snapshot))
		}
		snapshot, err := savedOrLive(ctx, *saved, flags)
		if err != nil {
			return api.Unknown, err
		}
		if earlier != nil && earlier.Time.After(snapshot.Time) {
			return api.Unknown, fmt.Errorf("--against is from %s, after the snapshot that is ranked; swap them",
				earlier.Time.Local().Format(time.DateTime))
		}
		judged := triage.Judge(snapshot)
		ranking, verdict := judged.Rank(earlier), verdictOn(judged.Diagnosis, false)
		if flags.asJSON {
			return printed(verdict, printJSON(ranking))
		}
		return printed(verdict, view.WriteRanking(os.Stdout, view.ScreenOf(os.Stdout), ranking, *all),
			view.WriteConclusion(os.Stdout, judged.Diagnosis))
	}
}

func savedOrLive(ctx context.Context, path string, flags *queryFlags) (*api.Snapshot, error) {
	if path != "" {
		return savedSnapshot(path, flags)
	}
	query, err := flags.query(time.Now())
	if err != nil {
		return nil, err
	}
	return api.FetchMatrix(ctx, flags.url, query)
}
