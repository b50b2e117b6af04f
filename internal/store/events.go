package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
)

// minorReach is for how long before its end a window has its minor episodes.
const minorReach = 24 * time.Hour

// replay goes through records of events, and keeps what bears on a window.
type replay struct {
	window api.Window
	// around is the window with the time in which an episode can bear on it.
	around api.Window
	wanted func(*api.Episode) bool
	most   int // episodes

	episodes map[runEpisode]*api.Episode
	watched  []api.Window
	// twice are the times of which two runs tell, since the clock was set back.
	twice   []api.Window
	periods []period // of the window
	cut     bool
	thinned bool

	// These are of the file at hand.
	run        string
	last       time.Time
	layoutJSON []byte
	layout     *api.Report // nil until the JSON is needed
	open       map[runEpisode]bool
	// following is set for a file after the window, which is read only for the ends of its outages.
	following bool
}

type runEpisode struct {
	run string
	episodeKey
}

// period is a time with one layout.
type period struct {
	api.Window
	layout *api.Report
}

// replayEvents stops early if ctx ends, or if the window has too many episodes. The rest is then not watched.
func (v *view) replayEvents(ctx context.Context, window api.Window, most int, wanted func(*api.Episode) bool) *replay {
	r := &replay{
		window: window, wanted: wanted, most: most,
		around:   api.Window{Since: window.Since.Add(-api.LossLookback), Until: window.Until.Add(api.LossLookback)},
		episodes: map[runEpisode]*api.Episode{}, open: map[runEpisode]bool{},
	}
	for _, f := range v.files[eventsKind] {
		r.following = f.began.After(r.around.Until)
		if ctx.Err() != nil || r.cut || r.following && !r.goesOn(f.run) {
			break
		}
		if f.ends().Before(r.around.Since) {
			continue
		}
		r.replayFile(ctx, v, f)
	}
	r.run, r.last, r.following = v.run, time.Time{}, v.latest.From.After(r.around.Until)
	if r.apply(&v.latest) != nil { // nothing has been added yet
		r.watch(v.latest.From, v.latest.From)
	}
	r.watched[len(r.watched)-1].Until = time.Time{}
	for _, twice := range r.twice {
		r.watched = except(r.watched, twice)
	}
	return r
}

func except(times []api.Window, excepted api.Window) (left []api.Window) {
	for _, w := range times {
		if w.Since.Before(excepted.Since) {
			left = append(left, within([]api.Window{w}, api.Window{Since: w.Since, Until: excepted.Since})...)
		}
		if w.Until.IsZero() || w.Until.After(excepted.Until) {
			w.Since = slices.MaxFunc([]time.Time{w.Since, excepted.Until}, time.Time.Compare)
			left = append(left, w)
		}
	}
	return left
}

// replayFile decodes only the last of a row of records that add nothing but their time.
func (r *replay) replayFile(ctx context.Context, v *view, f *file) {
	r.run, r.last = f.run, time.Time{}
	thin := r.following || r.window.Until.Sub(f.ends()) > minorReach
	decode := func(data []byte) error {
		var record eventsRecord
		if err := json.Unmarshal(data, &record); err != nil {
			return err
		}
		return r.apply(&record)
	}
	var skipped []byte
	v.each(f, func(data []byte) (more bool, err error) {
		hasEpisodes := bytes.Contains(data, []byte(`"episodes"`))
		if bytes.HasPrefix(data, minorPrefix) && (thin || !hasEpisodes) {
			skipped = append(skipped[:0], data...)
			r.thinned = r.thinned || hasEpisodes && !r.following
			return true, nil
		}
		skipped, err = skipped[:0], decode(data)
		return !r.cut && ctx.Err() == nil, err
	})
	if len(skipped) > 0 {
		_ = decode(skipped) // without it the file only ends sooner
	}
	r.closeFile()
}

// goesOn reports whether an outage of a run had not ended with the last file.
func (r *replay) goesOn(run string) bool {
	for key, e := range r.episodes {
		if key.run == run && e.IsFault() && r.last.Sub(e.Ended) <= api.LossWindow {
			return true
		}
	}
	return false
}

func (r *replay) apply(record *eventsRecord) error {
	from := r.last
	if from.IsZero() {
		if record.From.IsZero() || record.Layout == nil {
			return errors.New("its first record is missing")
		}
		from = record.From
		r.setLayout(record.Layout)
		if last := len(r.watched) - 1; last >= 0 && r.watched[last].Until.Sub(from) > time.Second {
			r.twice = append(r.twice, api.Window{Since: from, Until: r.watched[last].Until})
		}
		// The daemon ran before, which is all that matters of the time before the window.
		if from.Before(r.around.Since) {
			r.watch(record.Started, from)
		}
	}
	r.last = record.Time
	r.watch(from, record.Time)
	if err := r.addPeriod(from, record.Time); err != nil {
		return err
	}
	r.setLayout(record.Layout)
	for i := range record.Episodes {
		r.addEpisode(&record.Episodes[i])
	}
	if len(r.episodes) > r.most+r.most/2 {
		r.trim()
	}
	return nil
}

func (r *replay) setLayout(layout []byte) {
	if layout != nil && !bytes.Equal(layout, r.layoutJSON) {
		r.layoutJSON, r.layout = layout, nil
	}
}

func (r *replay) watch(from, to time.Time) {
	last := len(r.watched) - 1
	switch {
	case last < 0 || from.After(r.watched[last].Until):
		r.watched = append(r.watched, api.Window{Since: from, Until: to})
	case to.After(r.watched[last].Until):
		r.watched[last].Until = to
	}
}

func (r *replay) addPeriod(from, to time.Time) error {
	if from.After(r.window.Until) || to.Before(r.window.Since) {
		return nil
	}
	if r.layout == nil {
		layout := new(api.Report)
		if err := errors.Join(json.Unmarshal(r.layoutJSON, layout), layout.Check()); err != nil {
			return err
		}
		r.layout = layout
	}
	if last := len(r.periods) - 1; last >= 0 && r.periods[last].layout == r.layout && r.periods[last].Until.Equal(from) {
		r.periods[last].Until = to
	} else {
		r.periods = append(r.periods, period{api.Window{Since: from, Until: to}, r.layout})
	}
	return nil
}

func (r *replay) addEpisode(e *api.Episode) {
	key := runEpisode{r.run, keyOf(e)}
	margin := max(e.Lookback(), api.LossWindow)
	delete(r.open, key)
	if !e.Overlaps(r.window.Since.Add(-margin), r.window.Until.Add(margin)) || !r.wanted(e) {
		delete(r.episodes, key) // it has ended since it was last recorded
		return
	}
	if r.following && r.episodes[key] == nil {
		return
	}
	r.episodes[key] = new(*e)
	if e.Open() {
		r.open[key] = true
	}
}

// closeFile ends what is open. The next file of the same run opens it again, if it goes on.
func (r *replay) closeFile() {
	for key := range r.open {
		if e := r.episodes[key]; e != nil {
			e.Ended, e.Unfinished = r.last, true
		}
	}
	clear(r.open)
}

// trim keeps the memory of a long question bounded.
func (r *replay) trim() {
	keys, episodes := make([]runEpisode, 0, len(r.episodes)), make([]*api.Episode, 0, len(r.episodes))
	for key, e := range r.episodes {
		keys, episodes = append(keys, key), append(episodes, e)
	}
	report := &api.Report{}
	if len(r.periods) > 0 {
		report.Bundles = slices.Clone(r.periods[len(r.periods)-1].layout.Bundles)
	}
	for _, i := range report.Excess(episodes, r.most) {
		delete(r.episodes, keys[i])
	}
	r.cut, r.thinned = r.cut || report.Cut, r.thinned || report.Thinned
}

// list returns the episodes, oldest first.
func (r *replay) list() []api.Episode {
	episodes := make([]api.Episode, 0, len(r.episodes))
	for _, e := range r.episodes {
		episodes = append(episodes, *e)
	}
	slices.SortFunc(episodes, func(a, b api.Episode) int { return a.Began.Compare(b.Began) })
	return episodes
}
