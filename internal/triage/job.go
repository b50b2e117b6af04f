package triage

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
)

// JobVerdict says whether the network made a job fail.
type JobVerdict string

// The verdicts on a job.
const (
	Network    JobVerdict = "network"
	NotNetwork JobVerdict = "not_network"
	Undecided  JobVerdict = "unknown"
)

const (
	// retryTime covers the retries of NCCL, UCX and Open MPI, which take at most 35 s by default.
	retryTime = 45 * time.Second
	// exitTime is how long after an outage a job that died of it may end.
	exitTime = time.Minute
	// HangTime is how long a job may wait on a dead connection. PyTorch gives up after 10 minutes.
	HangTime = 15 * time.Minute
	// noticeTime is how long probes may take to meet a fault.
	noticeTime = 5 * time.Second
	// leastOutage, in seconds, is what a connection survives by retrying.
	leastOutage = 5
	// A job dies of this share of loss, or of the lesser one if its log names the lossy route.
	fatalLoss, fatalLoggedLoss = 0.1, 0.005
)

// Job is what a scheduler and a log tell of a job. What they do not tell is empty.
type Job struct {
	ID    string    `json:"id,omitempty"`
	State string    `json:"state,omitempty"` // as Slurm names it
	Nodes []string  `json:"nodes,omitempty"`
	Start time.Time `json:"start,omitzero"`
	End   time.Time `json:"end,omitzero"` // zero while it runs
	Error *JobError `json:"error,omitempty"`
	// Notes say what was assumed or found on the way, in sentences.
	Notes []string `json:"notes,omitempty"`
	// Doubt, if set, is why healthy probes at that time would prove nothing.
	Doubt string `json:"-"`
}

// JobError is the first RDMA error in a job's log.
type JobError struct {
	Library string `json:"library"`
	Line    int    `json:"line"`
	Status  string `json:"status"`
	// Unanswered is set for an error that lost packets cause. A peer that has crashed causes it too.
	Unanswered bool   `json:"unanswered"`
	Local      JobEnd `json:"local"`
	Remote     JobEnd `json:"remote"`
	// It happened from Earliest to Latest.
	Earliest time.Time `json:"earliest,omitzero"`
	Latest   time.Time `json:"latest,omitzero"`
}

// JobEnd is what a log says of one end of a connection.
type JobEnd struct {
	Host   string `json:"host,omitempty"` // a name, or the address of a socket
	Device string `json:"device,omitempty"`
	Port   string `json:"port,omitempty"` // as in gid=::ffff:192.0.2.17 or lid=17
}

// names are those by which to ask about the end, the most exact first.
func (e JobEnd) names() (names []string) {
	if e.Port != "" {
		names = append(names, e.Port)
	}
	if e.Host != "" && e.Device != "" {
		return append(names, e.Host+"@"+e.Device)
	}
	if e.Host != "" {
		names = append(names, e.Host)
	}
	return names
}

// JobDiagnosis is the JSON of `diagnose --job` and `diagnose --log`. Its findings are those that may touch the job.
type JobDiagnosis struct {
	Verdict JobVerdict `json:"verdict"`
	Reason  string     `json:"reason"`
	Job     Job        `json:"job"`
	Diagnosis
}

// Query is what to gather for the job. Its window may end after now.
func (job Job) Query() api.Query {
	query := api.Query{Nodes: job.Nodes, Window: api.Window{Since: job.Start, Until: job.End}}
	if e := job.Error; e != nil {
		query.Nodes = slices.Concat(job.Nodes, e.Local.names(), e.Remote.names())
		query.Window = api.Window{Since: e.Earliest.Add(-retryTime), Until: e.Latest}
		isBounded := job.ID != "" || job.Start.Equal(e.Earliest) // else --since may lie after the fault
		if isBounded && job.Start.After(query.Window.Since) && job.Start.Before(e.Latest) {
			query.Window.Since = job.Start
		}
	}
	if !query.Window.Until.IsZero() {
		query.Window.Until = query.Window.Until.Add(noticeTime)
	}
	return query
}

// Ripe is the time from which the daemons have seen all that they will of the job.
func (job Job) Ripe() time.Time { return job.Query().Window.Until.Add(noticeTime) }

// Undecided is the answer for a job about which no daemon can be asked.
func (job Job) Undecided(reason string, now time.Time) JobDiagnosis {
	return JobDiagnosis{Undecided, reason, job, Diagnosis{Time: now, Findings: []Finding{}, Blind: []string{}}}
}

func (job Job) name() string {
	if job.ID == "" {
		return "the job"
	}
	return "job " + job.ID
}

// jobCase is the work on one job.
type jobCase struct {
	*judge
	job Job
	// all is the traffic among all of the job's ports, and failed that of its error, if it has one.
	all, failed *jobTraffic
	// ran is the time that is judged, and last the part of it in which a fault may be the cause.
	ran, last span
}

// DiagnoseJob judges a snapshot that was gathered for [Job.Query].
func DiagnoseJob(snapshot *api.Snapshot, job Job) JobDiagnosis {
	// A cable may carry the job's packets and no probe of its nodes, so the findings are taken from all nodes.
	whole := *snapshot
	whole.Focus = nil
	c := newJobCase(Judge(&whole).judge, job)

	d := JobDiagnosis{Job: job, Diagnosis: Diagnose(withoutSpareNames(snapshot, job.Error))}
	var causes, suspects []*finding
	for _, f := range c.findings {
		switch {
		case f.Scope == ScopeHost: // jobs keep CPUs busy, and outages still show
		case c.all.contact(f) == noContact && (c.failed == nil || c.failed.contact(f) == noContact):
		case c.objection(f) == "":
			causes = append(causes, f)
		default:
			suspects = append(suspects, f)
		}
	}
	d.Findings = []Finding{}
	for _, f := range slices.Concat(causes, suspects) {
		d.Findings = append(d.Findings, f.Finding)
	}
	switch doubt := c.doubt(d.Diagnosis); {
	case len(causes) > 0:
		d.Verdict, d.Reason = Network, c.blame(causes[0])
	case len(suspects) > 0:
		d.Verdict, d.Reason = Undecided, suspects[0].Summary+", but "+c.objection(suspects[0])
	case doubt != "":
		d.Verdict, d.Reason = Undecided, doubt
	default:
		d.Verdict, d.Reason = NotNetwork, c.acquit()
	}
	return d
}

// withoutSpareNames forgets the lesser names of an error's ends, such as a pod's host name beside its GID.
func withoutSpareNames(snapshot *api.Snapshot, e *JobError) *api.Snapshot {
	if e == nil {
		return snapshot
	}
	isSpare := func(name string) bool {
		return slices.Index(e.Local.names(), name) > 0 || slices.Index(e.Remote.names(), name) > 0
	}
	s := *snapshot
	s.Unplaced = slices.DeleteFunc(slices.Clone(s.Unplaced), isSpare)
	s.Placed = slices.DeleteFunc(slices.Clone(s.Placed), func(p api.Placement) bool { return isSpare(p.Given) })
	return &s
}

func newJobCase(j *judge, job Job) *jobCase {
	c := &jobCase{judge: j, job: job}
	nodes, _ := j.Find(job.Query().Nodes)
	ports := j.portsOfNodes(nodes)
	c.all = j.newJobTraffic(nodes, ports, ports)
	c.ran = span{j.asked.began, min(0, j.offset(cmp.Or(job.End, j.Time)))}
	c.last = span{max(c.ran.began, c.ran.ended-exitTime.Seconds()), c.ran.ended}
	if e := job.Error; e != nil {
		local, remote := j.portsAt(e.Local, job.Nodes), j.portsAt(e.Remote, job.Nodes)
		c.failed = j.newJobTraffic(nil, j.facing(local, remote), j.facing(remote, local))
		c.ran.ended = j.offset(e.Latest)
		c.last = span{max(c.ran.began, c.ran.ended-HangTime.Seconds()), c.ran.ended}
	}
	return c
}

// objection says why a finding that may touch the job is not taken for its cause. It is empty if it is.
func (c *jobCase) objection(f *finding) string {
	name, logged := c.job.name(), c.job.Error
	switch {
	case f.Scope == ScopeDaemon:
		return "that is no fault of the network, and its ports were not fully watched"
	case f.Scope == ScopeNode && f.Symptom == Down && f.explained == nil:
		return "a host that crashed looks the same"
	case f.explained == nil:
		return "no failed probe ties that to " + name
	case !slices.Contains([]Symptom{Down, LargeOnly, Loss}, f.explained.symptom):
		return "that alone seldom ends a job"
	case logged != nil && !logged.Unanswered:
		return "the job's first error (" + logged.Status + ") is not one that lost packets cause"
	case logged != nil && c.failed.contact(f) == noContact:
		return "that is not between the ports of the job's first error"
	case cmp.Or(c.failed, c.all).contact(f) != sureContact:
		return name + " may not have crossed it"
	}
	// A finding stands for each of its outages. If none is the cause, the latest says why.
	objection := ""
	for outage := f; outage != nil; outage = outage.earlier {
		if outage.explained == nil {
			continue
		}
		why := c.outageObjection(outage.explained)
		if why == "" {
			return c.useObjection(f)
		}
		objection = cmp.Or(objection, why)
	}
	return objection
}

func (c *jobCase) outageObjection(e *explanation) string {
	name, leastLoss := c.job.name(), fatalLoss
	if c.job.Error != nil {
		leastLoss = fatalLoggedLoss
	}
	bothHostsRan := func(o *observation) bool {
		at := max(o.began, c.ran.began)
		return c.ranAt(c.ports[o.from].node, at) && c.ranAt(c.ports[o.to].node, at)
	}
	switch {
	case e.began > c.ran.ended+settle:
		return "that began after " + name + " had failed"
	case e.ended < c.ran.began:
		return "it was not seen to while " + name + " ran"
	case e.ended < c.last.began:
		return name + " went on for " + format.Age(duration(c.ran.ended-e.ended)) + " after that; it may have hung"
	case !slices.ContainsFunc(e.observations, bothHostsRan):
		return "a host that crashed looks the same"
	case e.symptom == Loss && e.share() < leastLoss:
		return "jobs usually survive " + format.Percent(e.share()) + " loss"
	case c.job.Error == nil && e.ended < c.ran.ended && e.length() < leastOutage:
		return "jobs usually survive so short an outage"
	}
	return ""
}

// useObjection is for a job without a logged error, which may not have needed the part that was at fault.
func (c *jobCase) useObjection(f *finding) string {
	name, e := c.job.name(), f.explained
	survived := c.ran.ended - max(f.began, c.ran.began)
	wasDownAtStart := func(s span) bool { return s.began < c.ran.began-settle && s.ended > c.ran.began }
	switch {
	case c.job.Error != nil:
		return ""
	case c.job.State == "COMPLETED":
		return name + " completed"
	case survived > HangTime.Seconds():
		return name + " ran with it for " + format.Age(duration(survived)) + "; it may have hung, or not have used it"
	case f.Cause == api.NeverWorked, e.level == portLevel && slices.ContainsFunc(c.portsDown[e.a], wasDownAtStart):
		return "it was so before " + name + " started, which may not have used it"
	}
	return ""
}

// doubt says why no finding does not clear the network. It is empty if it does.
func (c *jobCase) doubt(d Diagnosis) string {
	e := c.job.Error
	switch {
	case c.job.Doubt != "":
		return c.job.Doubt
	case !d.Conclusive:
		return "the ports of " + c.job.name() + " were not watched throughout"
	case e != nil && (len(c.failed.ends[0]) == 0 || len(c.failed.ends[1]) == 0):
		return "only one end of the job's first error is known; add --job or --nodes"
	}
	return ""
}

func (c *jobCase) blame(f *finding) string {
	when := "when " + c.job.name() + " ended"
	switch {
	case c.job.Error != nil:
		when = "when " + c.job.name() + " failed " + c.failed.describe()
	case c.job.End.IsZero():
		when = "while " + c.job.name() + " runs"
	}
	reason := fmt.Sprintf("%s %s %s", cmp.Or(f.subject, subjectOf(f)), f.did, when)
	if c.job.Error == nil && c.job.End.IsZero() {
		reason = f.Summary + " " + when
	}
	if f.Scope != ScopeRail && f.Scope != ScopeNode {
		reason += ", and its packets may have gone that way"
	}
	return reason
}

func (c *jobCase) acquit() string {
	switch e := c.job.Error; {
	case e == nil:
		return fmt.Sprintf("the ports of %s on %s were watched and healthy throughout",
			c.job.name(), format.Plural(len(c.all.nodes), "node"))
	case e.Unanswered:
		return fmt.Sprintf("%s failed %s while the probes there were healthy; look for a peer that crashed or hung",
			c.job.name(), c.failed.describe())
	default:
		return fmt.Sprintf("%s failed %s with an error of a host or a program (%s), and the probes there were healthy",
			c.job.name(), c.failed.describe(), e.Status)
	}
}
