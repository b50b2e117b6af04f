// Package job reads a job's nodes and times from Slurm, and its first RDMA error from its log.
package job

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/text/hostlist"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

// slurmTimeout bounds each of Slurm's commands.
const slurmTimeout = 20 * time.Second

var jobID = regexp.MustCompile(`^\d+([_+]\d+)?$`)

// record is one run of a job, of an array's task or of a heterogeneous job's component, in Slurm's words.
type record struct {
	id     string // as in 7, 7_1 or 7+1
	number string // which each task and component has of its own
	state  string
	start  string
	end    string
	nodes  string
}

// FromSlurm returns the latest run of a job. It asks sacct and then scontrol,
// unless the environment is that job's own and tells it all, as in an epilog.
func FromSlurm(ctx context.Context, id string, now time.Time) (triage.Job, error) {
	if !jobID.MatchString(id) {
		return triage.Job{}, fmt.Errorf("%.40q is no job's ID; write it as in 81734, or 81734_7 for an array's task", id)
	}
	own := fromEnvironment(id)
	if own.nodes != "" && own.start != "" && own.end != "" {
		return jobOf([]record{own}, now)
	}
	records, accountingErr := fromAccounting(ctx, id)
	if accountingErr != nil {
		var err error
		if records, err = fromController(ctx, id); err != nil {
			return triage.Job{}, fmt.Errorf("job %s is not known (sacct: %w; scontrol: %w); "+
				"check the ID, or give --nodes, --since and --until in its place", id, accountingErr, err)
		}
	}
	if len(records) == 1 {
		records[0].nodes = cmp.Or(own.nodes, records[0].nodes)
	}
	return jobOf(records, now)
}

func fromEnvironment(id string) record {
	if os.Getenv("SLURM_JOB_ID") != id {
		return record{}
	}
	return record{
		id: id, nodes: os.Getenv("SLURM_JOB_NODELIST"),
		start: os.Getenv("SLURM_JOB_START_TIME"), end: os.Getenv("SLURM_JOB_END_TIME"),
	}
}

func fromAccounting(ctx context.Context, id string) ([]record, error) {
	text, err := run(ctx, "sacct", "--jobs="+id, "--allocations", "--duplicates", "--noheader", "--parsable2",
		"--format=JobID,JobIDRaw,State,Start,End,NodeList")
	if err != nil {
		return nil, err
	}
	var records []record
	for line := range strings.Lines(text) {
		if f := strings.Split(strings.TrimSpace(line), "|"); len(f) == 6 {
			state, _, _ := strings.Cut(f[2], " ") // as in "CANCELLED by 1000"
			records = append(records, record{f[0], f[1], state, f[3], f[4], f[5]})
		}
	}
	return choose(records, id)
}

// These match at the start of a line, since a job's name and comment may hold any text.
var (
	controllerIDs = regexp.MustCompile(
		`(?m)^JobId=(\d+)(?: ArrayJobId=(\d+) ArrayTaskId=(\S+)| HetJobId=(\d+) HetJobOffset=(\d+))?`)
	controllerState = regexp.MustCompile(`(?m)^ +JobState=(\S+)`)
	controllerTimes = regexp.MustCompile(`(?m)^ +StartTime=(\S+) EndTime=(\S+)`)
	controllerNodes = regexp.MustCompile(`(?m)^ +NodeList=(\S*)`)
)

func fromController(ctx context.Context, id string) ([]record, error) {
	text, err := run(ctx, "scontrol", "show", "job", id)
	if err != nil {
		return nil, err
	}
	var records []record
	for paragraph := range strings.SplitSeq(text, "\n\n") {
		ids, state := controllerIDs.FindStringSubmatch(paragraph), controllerState.FindStringSubmatch(paragraph)
		times, nodes := controllerTimes.FindStringSubmatch(paragraph), controllerNodes.FindStringSubmatch(paragraph)
		if ids == nil || state == nil || times == nil || nodes == nil {
			continue
		}
		r := record{ids[1], ids[1], state[1], times[1], times[2], nodes[1]}
		if ids[2] != "" {
			r.id = ids[2] + "_" + ids[3]
		} else if ids[4] != "" {
			r.id = ids[4] + "+" + ids[5]
		}
		if r.state == "COMPLETING" { // it then lists only the nodes that have yet to finish
			r.nodes = ""
		}
		records = append(records, r)
	}
	return choose(records, id)
}

// choose keeps the latest run that started, of the job or of each of its components.
func choose(records []record, id string) (chosen []record, err error) {
	for _, r := range records {
		i := slices.IndexFunc(chosen, func(c record) bool { return c.id == r.id })
		switch {
		case r.id != id && r.number != id && !strings.HasPrefix(r.id, id+"+"):
		case i < 0:
			chosen = append(chosen, r)
		case r.hasStarted():
			chosen[i] = r
		}
	}
	if len(chosen) == 0 {
		return nil, errors.New("no such job")
	}
	return chosen, nil
}

func (r record) hasStarted() bool {
	return r.state != "PENDING" && !isUnset(r.start) && r.nodes != "None assigned" && r.nodes != "(null)"
}

func isUnset(text string) bool { return text == "Unknown" || text == "None" }

func jobOf(records []record, now time.Time) (triage.Job, error) {
	r := records[0]
	job := triage.Job{ID: r.id, State: r.state}
	if len(records) > 1 {
		job.ID, _, _ = strings.Cut(r.id, "+")
	}
	for _, component := range records {
		if !component.hasStarted() {
			return job, fmt.Errorf("job %s has not started, so it has no nodes", job.ID)
		}
		if component.nodes == "" {
			return job, fmt.Errorf("job %s is still completing, and scontrol hides its nodes; ask again in a moment", job.ID)
		}
		nodes, err := hostlist.Expand(component.nodes)
		if err != nil {
			return job, fmt.Errorf("the nodes of job %s: %w", job.ID, err)
		}
		job.Nodes = append(job.Nodes, nodes...)
	}
	var err error
	if job.Start, err = api.ParseTime(r.start, now); err != nil {
		return job, fmt.Errorf("the start of job %s %w", job.ID, err)
	}
	if isUnset(r.end) {
		return job, nil
	}
	if job.End, err = api.ParseTime(r.end, now); err != nil {
		return job, fmt.Errorf("the end of job %s %w", job.ID, err)
	}
	// A running job's end is its time limit.
	if r.state == "RUNNING" || r.state == "SUSPENDED" || job.End.After(now.Add(clockSkew)) {
		job.End = time.Time{}
	}
	return job, nil
}

// run returns a command's output, with times in seconds since 1970 so that no zone matters.
func run(ctx context.Context, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, slurmTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = append(os.Environ(), "SLURM_TIME_FORMAT=%s")
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return "", errors.New("not installed")
	case err != nil && ctx.Err() != nil:
		return "", errors.New("no answer in time")
	case exited && len(bytes.TrimSpace(exit.Stderr)) > 0:
		lines := strings.Split(strings.TrimSpace(string(exit.Stderr)), "\n")
		return "", fmt.Errorf("%.200s", lines[len(lines)-1])
	}
	return string(out), err
}
