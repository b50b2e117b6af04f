package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/job"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/internal/view"
)

var jobStatuses = map[triage.JobVerdict]api.Verdict{
	triage.NotNetwork: api.Healthy, triage.Network: api.Unhealthy, triage.Undecided: api.Unknown,
}

// jobFlags make diagnose answer for one job.
type jobFlags struct {
	*queryFlags
	id, log, zone string
}

func addJobFlags(cmd *kingpin.CmdClause, query *queryFlags) *jobFlags {
	f := &jobFlags{queryFlags: query}
	cmd.Flag("job", "Say whether the network made this Slurm job fail.").PlaceHolder("ID").StringVar(&f.id)
	cmd.Flag("log", "Say the same of the first RDMA error in a job's log, or - for standard input.").
		PlaceHolder("FILE").StringVar(&f.log)
	cmd.Flag("log-zone", "The time zone of a log that names none, as in UTC, Europe/Berlin or +01:00.").
		PlaceHolder("ZONE").StringVar(&f.zone)
	return f
}

func (f *jobFlags) isSet() bool { return f.id != "" || f.log != "" || f.zone != "" }

// run reads the snapshot that is saved at a path, or asks the daemon if that is empty.
func (f *jobFlags) run(ctx context.Context, savedPath string) (api.Verdict, error) {
	switch {
	case f.zone != "" && f.log == "":
		return api.Unknown, errors.New("--log-zone needs --log")
	case f.id != "" && f.nodes+f.since+f.until != "":
		return api.Unknown, errors.New("--job gives the nodes and times; leave out --nodes, --since and --until")
	case f.log == "-" && savedPath == "-":
		return api.Unknown, errors.New("--log and --snapshot cannot both read standard input; name a file")
	}
	diagnosis, err := f.diagnose(ctx, savedPath)
	switch {
	case err != nil:
		return api.Unknown, err
	case f.asJSON:
		return printed(jobStatuses[diagnosis.Verdict], printJSON(diagnosis))
	}
	return printed(jobStatuses[diagnosis.Verdict], view.WriteJobDiagnosis(os.Stdout, diagnosis, time.Local))
}

func (f *jobFlags) diagnose(ctx context.Context, savedPath string) (d triage.JobDiagnosis, err error) {
	var snapshot *api.Snapshot
	now := time.Now()
	if savedPath != "" {
		if snapshot, err = readSnapshot("--snapshot", savedPath); err != nil {
			return d, err
		}
		now = snapshot.Time.Local()
	}
	asked, err := f.job(ctx, now)
	switch {
	case err != nil:
	case snapshot == nil:
		snapshot, err = f.gather(ctx, asked)
	case asked.End.After(snapshot.Time):
		err = errors.New("the snapshot is from before the job ended; save a later one")
	default:
		snapshot, err = snapshot.Narrow(asked.Query())
	}
	_, isUntold := errors.AsType[job.Untold](err)
	switch {
	case isUntold:
		return asked.Undecided(err.Error(), now), nil
	case errors.Is(err, api.ErrUnknownNode), errors.Is(err, api.ErrBadQuestion):
		asked.Notes = append(asked.Notes, err.Error())
		return asked.Undecided("the job's nodes are not among those that are probed", now), nil
	case err != nil:
		return d, err
	}
	return triage.DiagnoseJob(snapshot, asked), nil
}

// job joins what Slurm or the flags say of the job with what its log does.
func (f *jobFlags) job(ctx context.Context, now time.Time) (triage.Job, error) {
	query, err := f.query(now)
	if err != nil {
		return triage.Job{}, err
	}
	asked := triage.Job{Nodes: query.Nodes, Start: query.Window.Since, End: query.Window.Until}
	if f.id != "" {
		if asked, err = job.FromSlurm(ctx, f.id, time.Now()); err != nil {
			return asked, fmt.Errorf("--job: %w", err)
		}
	}
	if f.log == "" {
		return asked, nil
	}
	clock, err := job.NewClock(f.zone, now)
	if err != nil {
		return asked, fmt.Errorf("--log-zone %w", err)
	}
	log, err := readLog(ctx, f.log, clock)
	if err != nil {
		return asked, fmt.Errorf("--log: %w", err)
	}
	return log.AddTo(asked)
}

// readLog returns at once if it is interrupted. A read of standard input then goes on until the process ends.
func readLog(ctx context.Context, path string, clock job.Clock) (job.Log, error) {
	type outcome struct {
		log job.Log
		err error
	}
	done := make(chan outcome, 1)
	go func() {
		log, err := job.OpenLog(path, clock)
		done <- outcome{log, err}
	}()
	select {
	case <-ctx.Done():
		return job.Log{}, errors.New("interrupted")
	case read := <-done:
		return read.log, read.err
	}
}

// gather waits some seconds for a job that has only just ended, since its fault may have yet to show.
func (f *jobFlags) gather(ctx context.Context, asked triage.Job) (*api.Snapshot, error) {
	select {
	case <-ctx.Done():
		return nil, errors.New("interrupted before the daemon was asked")
	case <-time.After(time.Until(asked.Ripe())):
	}
	return api.FetchMatrix(ctx, f.url, asked.Query())
}
