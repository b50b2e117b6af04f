package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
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
	against := cmd.Flag("against", "Hold each port against its own levels at an earlier time, as in 1d, "+
		"or in a file saved from 'matrix --json'.").PlaceHolder("FILE|TIME").String()
	all := cmd.Flag("all", "Show every port, and not just the worst.").Bool()
	return func(ctx context.Context) (api.Verdict, error) {
		var earlier *triage.Verdict
		if *against != "" {
			snapshot, err := earlierSnapshot(ctx, *against, flags)
			if err != nil {
				return api.Unknown, err
			}
			earlier = new(triage.Judge(snapshot))
		}
		snapshot, err := savedOrLive(ctx, *saved, flags)
		if err != nil {
			return api.Unknown, err
		}
		if earlier != nil && cmp.Or(earlier.Until, earlier.Time).After(snapshot.Time) {
			return api.Unknown, fmt.Errorf("--against is from %s, after the snapshot that is ranked; swap them",
				cmp.Or(earlier.Until, earlier.Time).Local().Format(time.DateTime))
		}
		judged := triage.Judge(snapshot)
		ranking, verdict := judged.Rank(earlier), verdictOn(judged.Diagnosis, false)
		hasRatio := func(p triage.RankedPort) bool { return p.Bandwidth > 0 || p.Latency > 0 }
		if earlier != nil && !slices.ContainsFunc(ranking.Ports, hasRatio) {
			return api.Unknown, fmt.Errorf("--against: no port has levels both from %s and from now; choose another time",
				ranking.Against.Local().Format(time.DateTime))
		}
		if flags.asJSON {
			return printed(verdict, printJSON(ranking))
		}
		return printed(verdict, view.WriteRanking(os.Stdout, view.ScreenOf(os.Stdout), ranking, *all),
			view.WriteConclusion(os.Stdout, judged.Diagnosis))
	}
}

// earlierSnapshot takes the text of --against for a file if there is one of that name, and else for a time.
func earlierSnapshot(ctx context.Context, against string, flags *queryFlags) (*api.Snapshot, error) {
	if _, err := os.Stat(against); err == nil || against == "-" {
		return readSnapshot("--against", against)
	}
	now := time.Now()
	at, err := api.ParseTime(against, now)
	if err != nil {
		return nil, fmt.Errorf("--against takes a file or a time, and %w", err)
	}
	if at.After(now) {
		return nil, fmt.Errorf("--against is %s, which is yet to come; check the date and the time zone",
			at.Format(time.RFC3339))
	}
	query, err := flags.query(now)
	if err != nil {
		return nil, err
	}
	query.Window = api.Window{Since: at.Add(-api.Lookback), Until: at}
	return api.FetchMatrix(ctx, flags.url, query)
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
