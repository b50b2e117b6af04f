package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/internal/view"
)

const pollInterval = time.Second

func diagnoseCommand(app *kingpin.Application) command {
	cmd := app.Command("diagnose", "Say what is broken in the fleet, or was, with the evidence.")
	flags := addQueryFlags(cmd)
	wait := cmd.Flag("wait", "Ask for up to this long, until nothing is wrong and "+
		"every kind of probe has passed on each rail of --nodes.").PlaceHolder("DURATION").Duration()
	saved := addSnapshotFlag(cmd)
	job := addJobFlags(cmd, flags)
	return func(ctx context.Context) (api.Verdict, error) {
		var diagnosis triage.Diagnosis
		var err error
		switch {
		case *wait < 0:
			err = errors.New("--wait is negative; write it as in 60s")
		case *wait > 0 && (*saved != "" || flags.since != ""):
			err = errors.New("--wait is for the present, which --snapshot and --since are not; leave one out")
		case job.isSet() && *wait > 0:
			err = errors.New("--wait is for the present, and not for a job; leave it out")
		case job.isSet():
			return job.run(ctx, *saved)
		case *saved != "":
			var snapshot *api.Snapshot
			if snapshot, err = savedSnapshot(*saved, flags); err == nil {
				diagnosis = triage.Diagnose(snapshot)
			}
		default:
			diagnosis, err = diagnoseLive(ctx, flags, *wait)
		}
		if err != nil {
			return api.Unknown, err
		}
		verdict := verdictOn(diagnosis, *wait > 0)
		diagnosis.Conclusive = diagnosis.Conclusive && (verdict == api.Healthy || len(diagnosis.Findings) > 0)
		if flags.asJSON {
			return printed(verdict, printJSON(diagnosis))
		}
		return printed(verdict, view.WriteDiagnosis(os.Stdout, diagnosis, time.Local))
	}
}

// verdictOn is Unhealthy for a finding, and after a wait also for a node whose probes have not all passed.
func verdictOn(diagnosis triage.Diagnosis, waited bool) api.Verdict {
	switch {
	case len(diagnosis.Findings) > 0, waited && diagnosis.Focus != nil && len(diagnosis.Focus.Unproven) > 0:
		return api.Unhealthy
	case !diagnosis.Conclusive:
		return api.Unknown
	default:
		return api.Healthy
	}
}

// diagnoseLive also waits for the daemon itself, which may be booting with its node.
func diagnoseLive(ctx context.Context, flags *queryFlags, wait time.Duration) (triage.Diagnosis, error) {
	query, err := flags.query(time.Now())
	if err != nil {
		return triage.Diagnosis{}, err
	}
	deadline := time.Now().Add(wait)
	for {
		diagnosis, err := api.FetchFleet[triage.Diagnosis](ctx, flags.url, api.DiagnosisPath, query)
		healthy := err == nil && verdictOn(diagnosis, true) == api.Healthy
		if healthy || errors.Is(err, api.ErrBadQuestion) || !time.Now().Before(deadline) {
			return diagnosis, err
		}
		select {
		case <-ctx.Done():
			return diagnosis, err
		case <-time.After(min(pollInterval, time.Until(deadline))):
		}
	}
}

func addSnapshotFlag(cmd *kingpin.CmdClause) *string {
	return cmd.Flag("snapshot", "Read a file saved from 'matrix --json', or - for standard input, "+
		"and ask no daemon.").PlaceHolder("FILE").String()
}

// savedSnapshot reads the file of --snapshot, and narrows it to the question.
func savedSnapshot(path string, flags *queryFlags) (*api.Snapshot, error) {
	snapshot, err := readSnapshot("--snapshot", path)
	if err != nil {
		return nil, err
	}
	query, err := flags.query(snapshot.Time.In(time.Local))
	if err != nil {
		return nil, err
	}
	return snapshot.Narrow(query)
}

func readSnapshot(flag, path string) (*api.Snapshot, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
		defer file.Close()
	}
	snapshot, err := api.Read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return snapshot, nil
}
