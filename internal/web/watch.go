package web

import (
	"context"
	"slices"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

const (
	// watchInterval is the least time from the start of one diagnosis to that of the next.
	watchInterval = 5 * time.Second
	// intervalPerCPU stretches the interval on a large fleet, so that diagnosing takes at most a sixth of a core.
	intervalPerCPU = 6
	// watchAfterScrape is for how long a scrape keeps the diagnoses coming.
	watchAfterScrape = 3 * time.Minute
	// staleAfter is the age from which a diagnosis no longer counts.
	staleAfter = 5 * time.Minute
	// startingFor is how long a new daemon takes to find a standing fault again. It spans a round of transfers.
	startingFor = 3 * time.Minute
	// establishedAfter is how long a finding must have stood to outlast its node's silence.
	// A younger one may be the first sign of what silenced the node.
	establishedAfter = 30 * time.Second

	maxFindings = 1000
	// maxPairFindings is lower, since many pairs at once are one fault that could not be placed, and each would page.
	maxPairFindings = 20
)

// Watcher diagnoses the fleet on a timer for as long as somebody reads the result.
type Watcher struct {
	fleet   Fleet
	log     *zap.Logger
	cpuUsed func() time.Duration

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	lastRead time.Time // zero while no timer runs
	latest   *fleetState
}

// fleetState is what one diagnosis leaves. It is never changed in place.
type fleetState struct {
	taken      time.Time
	cpu        time.Duration
	findings   []standingFinding
	omitted    int
	conclusive bool
	links      int
	// Each listed node is in one of these four.
	steady, starting, silent int
	maintained               []string
}

// standingFinding is a finding, and when a watcher first had it.
type standingFinding struct {
	triage.Finding
	since time.Time
}

// NewWatcher starts nothing until its first reader comes. The caller closes it.
func NewWatcher(fleet Fleet, log *zap.Logger) *Watcher {
	ctx, cancel := context.WithCancel(context.Background())
	return &Watcher{fleet: fleet, log: log, cpuUsed: processCPU, ctx: ctx, cancel: cancel}
}

// Close waits for a diagnosis that is under way to end.
func (w *Watcher) Close() {
	w.mu.Lock()
	w.cancel()
	w.mu.Unlock()
	w.running.Wait()
}

// read returns the latest state at once, or nil if there is none yet.
func (w *Watcher) read() *fleetState {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.lastRead.IsZero() && w.ctx.Err() == nil {
		w.running.Go(w.run)
	}
	w.lastRead = time.Now()
	return w.latest
}

func (w *Watcher) run() {
	var state *fleetState
	for {
		began, cpuBefore := time.Now(), w.cpuUsed()
		next, err := w.diagnose(state)
		cpu := w.cpuUsed() - cpuBefore
		if err == nil {
			next.cpu = cpu
			state = next
			w.publish(state)
		} else if w.ctx.Err() == nil {
			w.log.Warn("cannot diagnose the fleet for /metrics/fleet", zap.Error(err))
		}
		select {
		case <-w.ctx.Done():
			return
		case <-time.After(max(watchInterval, intervalPerCPU*cpu) - time.Since(began)):
		}
		if w.stopIfUnread() {
			return
		}
	}
}

func (w *Watcher) publish(state *fleetState) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.latest = state
}

func (w *Watcher) stopIfUnread() (stopped bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.lastRead) < watchAfterScrape {
		return false
	}
	w.lastRead, w.latest = time.Time{}, nil
	return true
}

func (w *Watcher) diagnose(previous *fleetState) (*fleetState, error) {
	state := &fleetState{taken: time.Now()}
	snapshot, err := w.fleet.Gather(w.ctx, api.Query{})
	if err != nil {
		return nil, err
	}
	diagnosis := triage.Diagnose(snapshot)
	state.conclusive, state.links = diagnosis.Conclusive, diagnosis.Links
	state.countNodes(snapshot)
	var earlier []standingFinding
	if previous != nil {
		earlier = previous.findings
	}
	findings := withoutPortsComingUp(diagnosis.Findings, earlier, snapshot)
	state.keep(withEarlierPlaces(findings, earlier), earlier)
	state.keepUnseen(earlier, snapshot)
	state.markMaintenance()
	return state, nil
}

func (s *fleetState) countNodes(snapshot *api.Snapshot) {
	for _, n := range snapshot.Nodes {
		switch {
		case n.Maintenance:
			s.maintained = append(s.maintained, n.Name)
		case n.Report == nil:
			s.silent++
		case snapshot.Time.Sub(n.Report.Started) < startingFor:
			s.starting++
		default:
			s.steady++
		}
	}
}

// withoutPortsComingUp leaves out the ports that have been down ever since their daemon's start, while that is
// recent. After a reboot a port trains and waits for its subnet manager, which is no reason to page.
func withoutPortsComingUp(findings []triage.Finding, earlier []standingFinding, snapshot *api.Snapshot) []triage.Finding {
	const firstRunsWithin = 10 * time.Second
	started := map[string]time.Time{}
	for _, n := range snapshot.Nodes {
		if n.Report != nil && snapshot.Time.Sub(n.Report.Started) < startingFor {
			started[n.Name] = n.Report.Started
		}
	}
	return slices.DeleteFunc(findings, func(f triage.Finding) bool {
		at, isStarting := started[f.Node]
		isEarlier := func(before standingFinding) bool { return before.ID == f.ID }
		return isStarting && f.Symptom == triage.Down && f.Began.Sub(at).Abs() < firstRunsWithin &&
			!slices.ContainsFunc(earlier, isEarlier)
	})
}

// withEarlierPlaces puts an earlier finding in place of a new one that has it as an alternative.
// When a witness falls silent, the evidence fits more places than before, and the fault is still the same.
func withEarlierPlaces(findings []triage.Finding, earlier []standingFinding) []triage.Finding {
	present := map[string]bool{}
	for _, f := range findings {
		present[f.ID] = true
	}
	for _, before := range earlier {
		if present[before.ID] {
			continue
		}
		fits := func(f triage.Finding) bool {
			return f.Symptom == before.Symptom && slices.Contains(f.Alternatives, before.Place)
		}
		if i := slices.IndexFunc(findings, fits); i >= 0 {
			findings[i] = before.Finding
		}
	}
	return findings
}

// keep takes the most important findings. Among pairs it prefers the earlier ones, whose alerts may be firing.
func (s *fleetState) keep(findings []triage.Finding, earlier []standingFinding) {
	since := map[string]time.Time{}
	for _, f := range earlier {
		since[f.ID] = f.since
	}
	roomForPairs := maxPairFindings
	for _, f := range findings {
		if _, known := since[f.ID]; known && f.Src != "" {
			roomForPairs--
		}
	}
	for _, f := range findings {
		first, known := since[f.ID]
		isNewPair := !known && f.Src != ""
		if len(s.findings) == maxFindings || isNewPair && roomForPairs <= 0 {
			if !f.Maintenance {
				s.omitted++
			}
			continue
		}
		if isNewPair {
			roomForPairs--
		}
		if !known {
			first = s.taken
		}
		s.findings = append(s.findings, standingFinding{f, first})
	}
}

// keepUnseen adds the earlier findings of ports and pairs that are gone only because their nodes are silent.
func (s *fleetState) keepUnseen(earlier []standingFinding, snapshot *api.Snapshot) {
	silent, kept := map[string]bool{}, map[string]bool{}
	for _, n := range snapshot.Nodes {
		silent[n.Name] = n.Report == nil
	}
	for _, f := range s.findings {
		kept[f.ID] = true
	}
	for _, f := range earlier {
		isOfPorts := slices.Contains([]triage.Scope{triage.ScopeRail, triage.ScopePair, triage.ScopePath}, f.Scope)
		isUnseen := !kept[f.ID] && (silent[f.Node] || silent[f.Src] || silent[f.Dst])
		if isOfPorts && isUnseen && s.taken.Sub(f.since) >= establishedAfter && len(s.findings) < maxFindings {
			s.findings = append(s.findings, f)
		}
	}
}

// markMaintenance brings the findings that were kept from an earlier diagnosis up to date.
func (s *fleetState) markMaintenance() {
	maintained := map[string]bool{}
	for _, name := range s.maintained {
		maintained[name] = true
	}
	for i, f := range s.findings {
		if f.Node != "" || f.Src != "" {
			s.findings[i].Maintenance = maintained[f.Node] || maintained[f.Src] || maintained[f.Dst]
		}
	}
}

func (s *fleetState) isStale() bool { return time.Since(s.taken) >= staleAfter }

// isSettled reports whether the lack of a finding shows that its fault is over. It does not while most
// nodes are silent, or while a tenth have just started and have yet to gather evidence.
func (s *fleetState) isSettled() bool {
	answered := s.steady + s.starting
	return !s.isStale() && answered > s.silent && 10*s.starting < answered
}

func processCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
