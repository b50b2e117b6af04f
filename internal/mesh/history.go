package mesh

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/store"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	// lateEpisodes is how long after its end an episode may be added to the evidence.
	lateEpisodes = 10 * time.Second
	// Baselines are saved with each minute's levels while they are young, and then this often.
	baselinesInterval = 10 * time.Minute
	restoreInterval   = 10 * time.Second
	// readTimeout leaves time to send the answer within askTimeout.
	readTimeout = 4 * time.Second
	// closeTimeout is what a disk that hangs adds to a stop.
	closeTimeout = 2 * time.Second
)

// history copies the prober's evidence into the store. The prober only makes the copies, and
// never waits for the store. Any goroutine may use it.
type history struct {
	prober *prober
	store  *store.Store

	turn     chan struct{} // keeps the copies in order, and guards the rest
	copied   time.Time
	restored bool // the earlier daemon's baselines have been read, and may be replaced
	closed   bool
}

func limitsOf(cfg *config.Config) store.Limits {
	return store.Limits{Retention: cfg.History.Retention, MaxSize: cfg.History.MaxSize}
}

func newHistory(p *prober, disk store.Disk) *history {
	limits := limitsOf(p.settings.Load().Config)
	return &history{prober: p, store: store.Open(disk, limits, p.started, p.log), turn: make(chan struct{}, 1)}
}

func (h *history) takeTurn() (release func()) {
	h.turn <- struct{}{}
	return func() { <-h.turn }
}

func (h *history) run() {
	p := h.prober
	levelsAt, baselinesAt := p.started, p.started
	ticks := time.NewTicker(store.AddInterval)
	defer ticks.Stop()
	for {
		select {
		case <-p.running.Done():
			return
		case <-ticks.C:
		}
		h.copyEpisodes()
		now := p.clock.Now()
		if now.Sub(levelsAt) < store.LevelsInterval-store.AddInterval/2 {
			continue
		}
		levelsAt = now
		h.copyLevels()
		if now.Sub(p.started) < baselinesInterval || now.Sub(baselinesAt) >= baselinesInterval {
			baselinesAt = now
			h.copyBaselines()
		}
	}
}

// restore waits for as long as the disk takes. Probing has begun meanwhile.
func (h *history) restore() {
	p := h.prober
	baselines, err := h.store.Baselines(p.running)
	for ; err != nil; baselines, err = h.store.Baselines(p.running) {
		if !p.sleep(p.running, restoreInterval) {
			return
		}
	}
	worked := map[string]bool{}
	for _, b := range baselines {
		worked[b.Port] = true
	}
	p.call(func() {
		p.health.Restore(baselines, p.clock.Now())
		p.workedBefore = worked
	})
	defer h.takeTurn()()
	h.restored = true
}

func (h *history) copyEpisodes() {
	defer h.takeTurn()()
	var layout *api.Report
	var episodes []api.Episode
	p := h.prober
	p.call(func() {
		if now := p.clock.Now(); !h.closed {
			layout, episodes = p.layout(), p.health.Episodes(h.copied.Add(-lateEpisodes), now)
			h.copied = now
		}
	})
	if layout != nil {
		h.store.Add(h.copied, layout, episodes)
	}
}

func (h *history) copyLevels() {
	var now time.Time
	var report *api.Report
	var figures []health.Figures
	p := h.prober
	p.call(func() {
		now = p.clock.Now()
		report = p.report(now)
		figures = p.health.TakeFigures(report)
	})
	if report != nil {
		h.store.AddLevels(now, report, figures)
	}
}

func (h *history) copyBaselines() {
	defer h.takeTurn()()
	var baselines []health.Baseline
	p := h.prober
	p.call(func() { baselines = p.health.Baselines(p.clock.Now()) })
	if h.restored && len(baselines) > 0 {
		h.store.AddBaselines(p.clock.Now(), baselines)
	}
}

// finish makes the last copies. It comes before the goodbye, so that no record is later than that.
func (h *history) finish() {
	h.copyEpisodes()
	h.copyLevels()
	h.copyBaselines()
	defer h.takeTurn()()
	h.closed = true
}

func (h *history) close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	h.store.Sync()
	h.store.Flush(ctx)
	h.store.Close()
}

func (h *history) report(window api.Window, present *api.Report) *api.Report {
	h.copyEpisodes()
	ctx, cancel := context.WithTimeout(h.prober.running, readTimeout)
	defer cancel()
	return h.store.Report(ctx, window, present)
}

func (h *history) pair(pair api.Pair) (*api.Pair, error) {
	h.copyEpisodes()
	ctx, cancel := context.WithTimeout(h.prober.running, readTimeout)
	defer cancel()
	return h.store.Pair(ctx, pair)
}

// portID is empty for a rail whose port has never been open.
func portID(transport string, info probe.PortInfo) string {
	if info.Device == "" && info.Interface == "" && len(info.Addresses) == 0 {
		return ""
	}
	address := addressStrings(info.Addresses[:min(1, len(info.Addresses))])
	return digest(fmt.Appendf(nil, "%q %d %q", []string{transport, info.Provider, info.Device, info.Interface},
		info.Port, address))
}

func settingsID(spec probe.Spec) string {
	encoded, _ := json.Marshal(plan.Unscaled(spec)) // it has only numbers and strings
	return digest(encoded)
}

func digest(data []byte) string { return fmt.Sprintf("%.5x", sha256.Sum256(data)) }
