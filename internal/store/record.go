package store

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/json"
	"maps"
	"math/bits"
	"slices"
	"strconv"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
)

const (
	// AddInterval is how often Add is to be called.
	AddInterval = 2 * time.Second
	// LevelsInterval is how often AddLevels is to be called.
	LevelsInterval = time.Minute
	// heartbeat is the least time between two records when nothing changes, and syncInterval that between
	// two syncs during an outage. With AddInterval they keep what a kill or a power cut loses under 10 s.
	heartbeat    = 7 * time.Second
	syncInterval = 5 * time.Second
	// clockStep is by how much the wall clock may be set before a new run begins.
	clockStep = 500 * time.Millisecond
	// An hour's file takes up to this share of the size limit, within these bounds.
	hourShare, leastHourBytes, mostHourBytes = 32, 1 << 20, 8 << 20
)

// run is a time in which a daemon ran and nobody set the wall clock. It begins with no record.
type run struct {
	id      string
	started time.Time
	current map[kind]*file
	// recorded is the time of the last record of events, and saved the episodes as they were last recorded.
	recorded time.Time
	saved    map[episodeKey]api.Episode
}

func newRun(started time.Time) run {
	r := run{id: rand.Text()[:6], started: started, current: map[kind]*file{}}
	r.recorded = r.wall(started)
	return r
}

// wall gives each time of the run one fixed time of day.
func (r *run) wall(at time.Time) time.Time {
	if at.IsZero() {
		return at
	}
	return r.started.Round(0).Add(at.Sub(r.started)).Truncate(time.Millisecond).UTC()
}

// recorder decides what is worth a record.
type recorder struct {
	run
	storing *gzip.Writer
	// These are as Add was last given them.
	seen     time.Time
	layout   []byte
	episodes []api.Episode

	layoutSaved bool
	unsynced    bool // a record of an outage may not have reached the disk
	synced      time.Time
	full        bool // this hour's events have used up their share
}

type episodeKey struct {
	api.Subject
	state api.State
	began int64 // in Unix milliseconds
}

func keyOf(e *api.Episode) episodeKey { return episodeKey{e.Subject, e.State, e.Began.UnixMilli()} }

// Add takes a node's layout, and its episodes that are open or have lately ended. It keeps the episodes.
func (s *Store) Add(now time.Time, layout *api.Report, episodes []api.Episode) {
	encoded, _ := json.Marshal(layout) // a layout has no figure that could be infinite
	s.mu.Lock()
	defer s.mu.Unlock()
	if now.Round(0).Sub(s.wall(now)).Abs() > clockStep {
		s.run = newRun(now)
	}
	// One slow reading is dropped again if the next is healthy.
	s.episodes = slices.DeleteFunc(episodes, func(e api.Episode) bool { return e.State == api.Slow && e.Count < 2 })
	for i := range s.episodes {
		e := &s.episodes[i]
		e.Began, e.Ended = s.wall(e.Began), s.wall(e.Ended)
	}
	s.layoutSaved = s.layoutSaved && bytes.Equal(encoded, s.layout)
	s.seen, s.layout = s.wall(now), encoded
	s.recordEvents(false)
}

// recordEvents records what has changed. A forced record has every episode, and is synced.
func (s *Store) recordEvents(forced bool) {
	f, first := s.fileFor(eventsKind, s.seen)
	record := eventsRecord{Time: s.seen, Episodes: s.takeChanges(first || forced)}
	if first {
		record.From, record.Started = s.recorded, s.wall(s.started)
		if s.full {
			record.From = s.seen
		}
		s.full = false
	}
	if first || !s.layoutSaved {
		record.Layout, s.layoutSaved = s.layout, true
	}
	isMajor := func(e api.Episode) bool { return !e.IsMinor() }
	record.Minor = record.Layout == nil && !slices.ContainsFunc(record.Episodes, isMajor)
	sync := forced || s.unsynced && s.seen.Sub(s.synced) >= syncInterval
	if !sync && record.Layout == nil && len(record.Episodes) == 0 && s.seen.Sub(s.recorded) < heartbeat {
		return
	}
	s.full = s.full || !add(s, f, record, sync)
	s.recorded = s.seen
	if sync {
		s.unsynced, s.synced = false, s.seen
	}
}

// takeChanges returns the episodes that are worth recording again, or all of them.
func (r *recorder) takeChanges(all bool) (changed []api.Episode) {
	gone := r.saved
	r.saved = make(map[episodeKey]api.Episode, len(r.episodes))
	for _, e := range r.episodes {
		key := keyOf(&e)
		saved, known := gone[key]
		delete(gone, key)
		differs := all || !known || hasChanged(&saved, &e)
		if differs {
			saved, changed = e, append(changed, e)
		}
		r.saved[key] = saved
		r.unsynced = r.unsynced || e.IsFault() && (differs || e.Open())
	}
	for e := range maps.Values(gone) {
		if e.Open() {
			e.Ended = r.seen
			changed = append(changed, e)
		}
	}
	return changed
}

// hasChanged follows the count of an open episode only as it doubles, since each failed run adds to it.
func hasChanged(saved, e *api.Episode) bool {
	if !saved.Ended.Equal(e.Ended) || saved.Host != e.Host {
		return true
	}
	grown := bits.Len(uint(e.Count)) > bits.Len(uint(saved.Count))
	return e.Count != saved.Count && (grown || !e.Open() || e.Count <= health.Confirmed)
}

// AddLevels takes a report of the present, and the figures of its links since the last call. It keeps the report.
func (s *Store) AddLevels(now time.Time, report *api.Report, figures []health.Figures) {
	report.Episodes = slices.DeleteFunc(report.Episodes, func(e api.Episode) bool { return e.State != api.Apart })
	for i := range report.Episodes {
		report.Episodes[i].Level = coarse(report.Episodes[i].Level, 3)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	record := levelsRecord{Time: s.wall(now), Report: report}
	f, _ := s.fileFor(levelsKind, record.Time)
	for _, link := range figures {
		record.Level = append(record.Level, coarse(link.Level, 3))
		record.Usual = append(record.Usual, coarse(link.Usual, 2))
		record.Attempts = append(record.Attempts, link.Attempts)
		record.Failures = append(record.Failures, link.Failures)
		record.Stalls = append(record.Stalls, link.Stalls)
	}
	add(s, f, record, false)
}

// coarse rounds to some digits, which halves the size of a record.
func coarse(level float32, digits int) float32 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(float64(level), 'g', digits, 32), 32) // it was just formatted
	return float32(rounded)
}

// AddBaselines replaces those that the next daemon gets.
func (s *Store) AddBaselines(now time.Time, baselines []health.Baseline) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.disk == nil {
		return
	}
	if earlier := s.current[baselinesKind]; earlier != nil && earlier != s.writing {
		s.dropBacklog(earlier)
	}
	delete(s.current, baselinesKind)
	f, _ := s.fileFor(baselinesKind, s.wall(now))
	add(s, f, baselinesRecord{Time: f.began, Baselines: baselines}, true)
}

// fileFor returns the file for a record of a time, and whether that is its first.
func (s *Store) fileFor(kind kind, at time.Time) (f *file, first bool) {
	f = s.current[kind]
	if f != nil && at.Before(f.ends()) {
		return f, false
	}
	if f != nil && kind == eventsKind && s.unsynced {
		s.enqueue(f, nil, true)
	}
	f = &file{kind: kind, began: at, run: s.id}
	s.current[kind], s.files = f, append(s.files, f)
	return f, true
}

// add reports whether there was room for a record.
func add[Record eventsRecord | levelsRecord | baselinesRecord](s *Store, f *file, record Record, sync bool) bool {
	if f.size() >= min(max(s.maxSize()/hourShare, leastHourBytes), mostHourBytes) || f.kind == eventsKind && s.full {
		return false
	}
	member, err := encode(s.storing, record) // it fails only for a figure that is not finite
	if err != nil || !s.makeRoom(len(member)) {
		return false
	}
	s.enqueue(f, member, sync)
	return true
}
