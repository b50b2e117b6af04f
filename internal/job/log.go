package job

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

const (
	// maxErrors is how many errors are compared by their times. Each rank logs only a few.
	maxErrors = 50_000
	// followingLines is how far after an error its other lines, and a time for it, are looked for.
	followingLines = 500
)

// Log is what a job's log says of RDMA.
type Log struct {
	first *logged
	// effects counts the flushes and the lines about a peer that went away.
	effects int
	errors  int
	latest  time.Time // of all errors
	// after is the latest time in the lines that follow the first error, and modified is the file's.
	after    stamp
	modified time.Time
	clock    Clock
}

// OpenLog reads the log at a path, or standard input for "-".
func OpenLog(path string, clock Clock) (Log, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return Log{}, err
		}
		defer file.Close()
	}
	log, err := ReadLog(file, clock)
	if info, statErr := file.Stat(); statErr == nil && info.Mode().IsRegular() {
		log.modified = info.ModTime()
	}
	return log, err
}

// ReadLog reads a log of any size, plain or gzipped, in constant memory.
func ReadLog(from io.Reader, clock Clock) (Log, error) {
	buffered := bufio.NewReader(from)
	from = buffered
	if magic, _ := buffered.Peek(3); string(magic) == "\x1f\x8b\x08" {
		var err error
		if from, err = gzip.NewReader(buffered); err != nil {
			return Log{}, err
		}
	}
	s := logScanner{Log: Log{clock: clock}}
	err := eachLine(from, s.scan)
	s.completeHelp()
	return s.Log, err
}

type logScanner struct {
	Log
	// help is Open MPI's first paragraph, which adds the device to the line before it.
	help *logged
}

func (s *logScanner) scan(number int, text []byte) bool {
	s.follow(number, text)
	for i := range forms {
		f := &forms[i]
		at := bytes.Index(text, f.marker)
		if at < 0 {
			continue
		}
		before, from := text[max(0, at-maxMessage):at], text[at:min(len(text), at+maxMessage)]
		if f.isFlush(text[at-len(before) : at+len(from)]) {
			s.effects++
		} else {
			s.add(number, f, string(before), string(from))
		}
		return s.errors < maxErrors
	}
	if s.first == nil && bytes.Contains(text, peerGone) {
		s.effects++
	}
	return true
}

// add keeps the earliest error. Ranks' output is buffered or joined file by file, so times count before order.
func (s *logScanner) add(number int, f *form, before, from string) {
	s.errors++
	e := f.parse(before, from)
	if e.Status == "" {
		return
	}
	e.Library, e.Line, e.stamp = f.library, number, s.clock.read(before)
	if e.at.After(s.latest) {
		s.latest = e.at
	}
	switch {
	case s.first == nil, e.isKnown() && s.first.isKnown() && e.at.Before(s.first.at):
		s.first = &e
	case f.library == openMPI && e.more != nil && s.help == nil:
		s.help = &e
	}
}

func (s *logScanner) follow(number int, text []byte) {
	for _, e := range [...]*logged{s.first, s.help} {
		if e != nil && e.more != nil && (number > e.Line+followingLines || !e.more(e, head(text))) {
			e.more = nil
		}
	}
	if s.first == nil || s.first.isKnown() || number > s.first.Line+followingLines {
		return
	}
	if next := s.clock.read(head(text)); next.at.After(s.after.at) {
		s.after = next
	}
}

func head(text []byte) string { return string(text[:min(len(text), maxMessage)]) }

func (s *logScanner) completeHelp() {
	if s.help == nil || s.first.Library != openMPI {
		return
	}
	if config.SameNode(s.first.Local.Host, s.help.Local.Host) && config.SameNode(s.first.Remote.Host, s.help.Remote.Host) {
		s.first.Local.Device = cmp.Or(s.first.Local.Device, s.help.Local.Device)
	}
}

// Untold says why a log leaves nothing to ask the daemons. It is the reason for the verdict unknown.
type Untold string

func (u Untold) Error() string { return string(u) }

const giveTheTime = "add --job, or --since and --until"

// AddTo gives a job the log's first error, with its time. Any error is an [Untold].
func (l Log) AddTo(job triage.Job) (triage.Job, error) {
	if l.first == nil {
		return l.addNoError(job)
	}
	e := l.first.JobError
	job.Error = &e
	if l.errors >= maxErrors {
		job.Notes = append(job.Notes, "The log was read only up to its "+format.Number(maxErrors)+"th error.")
	}
	var err error
	switch {
	case !job.Start.IsZero() && !l.first.isKnown():
		e.Earliest, e.Latest = job.Start, cmp.Or(job.End, l.clock.now)
	case l.first.problem != nil:
		err = Untold(fmt.Sprintf("the time on line %d %v; add --log-zone, or --job", e.Line, l.first.problem))
	case l.first.isKnown():
		e.Earliest, e.Latest = l.first.at, l.first.at
		l.noteZone(&job, l.first.stamp)
		l.doubtIfSurvived(&job)
		err = l.checkTime(job)
	default:
		err = l.estimateTime(&job)
	}
	isNamed := func(end triage.JobEnd) bool { return end.Host != "" || end.Port != "" }
	if err == nil && len(job.Nodes) == 0 && !isNamed(e.Local) && !isNamed(e.Remote) {
		err = Untold("the job's first error names no host; add --job or --nodes")
	}
	return job, err
}

func (l Log) addNoError(job triage.Job) (triage.Job, error) {
	found := "no RDMA error"
	if l.effects > 0 {
		found += ", only " + format.Plural(l.effects, "line") + " about a flush or a peer that went away"
	}
	if len(job.Nodes) == 0 || job.Start.IsZero() {
		return job, Untold("the log has " + found + "; give the logs of all ranks, or add --job")
	}
	job.Notes = append(job.Notes, "The log has "+found+".")
	return job, nil
}

// noteZone says which zone was assumed. Containers often log in UTC, so another zone needs the job's end to confirm it.
func (l Log) noteZone(job *triage.Job, s stamp) {
	if s.hasZone || !l.clock.assumed {
		return
	}
	job.Notes = append(job.Notes, "The log names no time zone, so its times are taken as "+s.at.Format("MST (-07:00)")+
		"; --log-zone says otherwise.")
	isConfirmed := !job.End.IsZero() && job.ID != "" && job.End.Sub(s.at) < triage.HangTime
	if _, offset := s.at.Zone(); offset != 0 && !isConfirmed {
		job.Doubt = "no fault shows, but the log's time zone is only assumed; add --log-zone"
	}
}

// doubtIfSurvived withholds the all-clear if the job went on, since only the time of its first error is judged.
func (l Log) doubtIfSurvived(job *triage.Job) {
	survived := l.latest.Sub(l.first.at)
	if job.ID != "" {
		survived = max(survived, job.End.Sub(l.first.at))
	}
	if survived > triage.HangTime {
		job.Doubt = "no fault shows at the job's first error, but it went on for " + format.Age(survived) +
			"; give only the end of the log, or --job alone"
	}
}

func (l Log) checkTime(job triage.Job) error {
	at := job.Error.Latest
	when := "the log's first error is from " + at.Format("2006-01-02 15:04:05 MST")
	switch {
	case at.After(l.clock.now.Add(clockSkew)):
		return Untold(when + ", which is yet to come; check --log-zone")
	case at.Before(job.Start.Add(-clockSkew)), !job.End.IsZero() && at.After(job.End.Add(time.Minute)):
		return Untold(when + ", outside the job's time; check --log-zone, and that the log is that run's")
	}
	return nil
}

// estimateTime finds a time that is good enough to match a fault of the error's own ports, and not to clear them.
func (l Log) estimateTime(job *triage.Job) error {
	e := job.Error
	source := "the times in the lines after it"
	switch {
	case l.after.isKnown():
		e.Latest = l.after.at
		l.noteZone(job, l.after)
	case !l.modified.IsZero():
		e.Latest, source = l.modified.In(l.clock.now.Location()), "when the file last changed"
	default:
		return Untold("the job's first error has no time; " + giveTheTime)
	}
	e.Earliest = e.Latest.Add(-triage.HangTime)
	job.Notes = append(job.Notes, fmt.Sprintf("The error has no time. It is taken to be from the %s up to %s, by %s.",
		format.Age(triage.HangTime), e.Latest.Format("2006-01-02 15:04:05 MST"), source))
	job.Doubt = "no fault shows, but the time of the job's first error is only estimated; " + giveTheTime
	return l.checkTime(*job)
}
