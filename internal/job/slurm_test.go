package job

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

// installSlurm puts on the path only commands that print a text. An empty one fails as Slurm's do.
func installSlurm(t *testing.T, sacct, scontrol string) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	for name, text := range map[string]string{"sacct": sacct, "scontrol": scontrol} {
		script := fmt.Sprintf("#!/bin/sh\n[ \"$SLURM_TIME_FORMAT\" = %%s ] && printf %%s '%s'\n", text)
		if text == "" {
			script = "#!/bin/sh\necho '" + name + " is disabled' >&2; exit 1\n"
		}
		testkit.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(script), 0o755))
	}
}

func shown(ids, state, end, nodes string) string {
	return fmt.Sprintf("%s JobName=x NodeList=wrong\n   JobState=%s Reason=None\n   StartTime=1767322800 EndTime=%s "+
		"Deadline=N/A\n   ReqNodeList=(null) ExcNodeList=(null)\n   NodeList=%s\n\n", ids, state, end, nodes)
}

func TestAJobsNodesAndTimesComeFromTheEnvironmentOrSacctOrScontrol(t *testing.T) {
	const (
		times = "|1767322800|1767323561|"
		ended = " [gpu1 gpu2] 03:00:00 03:12:41"
	)
	epilog := []string{"SLURM_JOB_ID=7", "SLURM_JOB_NODELIST=gpu[1-2]", "SLURM_JOB_START_TIME=1767322800"}
	for name, c := range map[string]struct {
		id, sacct, scontrol, want string
		env                       []string
	}{
		"accounting": {id: "7", sacct: "7|7|CANCELLED by 1000" + times + "gpu[1-2]\n", want: "7 CANCELLED" + ended},
		"a running job": {id: "7", sacct: "7|7|RUNNING|1767322800|Unknown|gpu1\n",
			want: "7 RUNNING [gpu1] 03:00:00 00:00:00"},
		"a requeued job": {id: "7", want: "7 NODE_FAIL" + ended, sacct: "7|7|REQUEUED|1767320000|1767320100|gpu9\n" +
			"7|7|NODE_FAIL" + times + "gpu[1-2]\n7|7|PENDING|Unknown|Unknown|None assigned\n"},
		"an array's task": {id: "7_1", sacct: "7_1|8|FAILED" + times + "gpu[1-2]\n", want: "7_1 FAILED" + ended},
		"a task's number": {id: "7", sacct: "7_1|8|FAILED" + times + "gpu9\n7_2|7|FAILED" + times + "gpu[1-2]\n",
			want: "7_2 FAILED" + ended},
		"components": {id: "7", sacct: "7+0|7|FAILED" + times + "gpu1\n7+1|8|FAILED" + times + "gpu2\n",
			want: "7 FAILED" + ended},
		"no accounting": {id: "7", scontrol: shown("JobId=7", "FAILED", "1767323561", "gpu[1-2]"), want: "7 FAILED" + ended},
		"a time limit": {id: "7_1", scontrol: shown("JobId=8 ArrayJobId=7 ArrayTaskId=1", "RUNNING", "1767399999", "gpu1"),
			want: "7_1 RUNNING [gpu1] 03:00:00 00:00:00"},
		"an epilog": {id: "7", env: append(epilog, "SLURM_JOB_END_TIME=1767323561"), want: "7 " + ended},
		"an epilog without times": {id: "7", env: epilog[:2], scontrol: shown("JobId=7", "COMPLETING", "1767323561", ""),
			want: "7 COMPLETING" + ended},
		"inside the job": {id: "7", env: append(epilog, "SLURM_JOB_END_TIME=1767399999"),
			want: "7  [gpu1 gpu2] 03:00:00 00:00:00"},
		"inside another job": {id: "8", env: append(epilog, "SLURM_JOB_END_TIME=1767323561"),
			want: "sacct: sacct is disabled; scontrol: scontrol is disabled"},
		"completing": {id: "7", scontrol: shown("JobId=7", "COMPLETING", "1767323561", "gpu2"), want: "still completing"},
		"pending":    {id: "7", sacct: "7|7|PENDING|Unknown|Unknown|None assigned\n", want: "has not started"},
		"no ID":      {id: "--all", want: "is no job's ID"},
	} {
		t.Run(name, func(t *testing.T) {
			installSlurm(t, c.sacct, c.scontrol)
			for _, setting := range append([]string{"SLURM_JOB_ID="}, c.env...) {
				key, value, _ := strings.Cut(setting, "=")
				t.Setenv(key, value)
			}
			job, err := FromSlurm(t.Context(), c.id, now)
			got := fmt.Sprintln(job.ID, job.State, job.Nodes, job.Start.UTC().Format("15:04:05"), job.End.UTC().Format("15:04:05"))
			if err != nil {
				got = err.Error()
			}
			if !strings.Contains(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
