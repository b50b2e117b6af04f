// Package recording keeps the raw observations of a run of daemons, and replays them
// through today's evidence code. A replay takes no time, and is the same every time.
package recording

import (
	"bufio"
	"compress/gzip"
	"encoding/json"
	"errors"
	"iter"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
)

// LogFlags make a daemon log its observations.
const LogFlags = "--log.level=debug --log.format=json"

// Recording is what some daemons observed, and when one of them was asked about it.
type Recording struct {
	// Daemons has, for each node, the observations of each of its daemons in turn.
	Daemons map[string][][]health.Observation `json:"daemons"`
	Stages  []Stage                           `json:"stages"`
}

// Stage is a stretch in which the fabric was left as it was.
type Stage struct {
	Name string `json:"name"`
	// Want are the findings that are right in it.
	Want  []string `json:"want,omitempty"`
	Polls []Poll   `json:"polls"`
}

// Poll is one gathering, without the evidence.
type Poll struct {
	After    time.Duration `json:"after"` // the start of its stage
	Snapshot *api.Snapshot `json:"snapshot"`
	// Daemon is which of each node's daemons was the latest.
	Daemon map[string]int `json:"daemon"`
}

// NewPoll strips a snapshot of what a replay works out again.
func NewPoll(after time.Duration, snapshot *api.Snapshot, daemon map[string]int) Poll {
	for _, n := range snapshot.Nodes {
		if n.Report == nil {
			continue
		}
		n.Report.Episodes = nil
		for i := range n.Report.Peers {
			n.Report.Peers[i].Latency = 0
		}
		for i := range n.Report.Bundles {
			b := &n.Report.Bundles[i]
			b.Inside, b.Across, b.InsideBest, b.AcrossBest, b.Watched, b.Spread = 0, 0, 0, 0, 0, 0
			b.PerSecond = float32(round(float64(b.PerSecond), 1))
		}
	}
	return Poll{after.Round(time.Millisecond), snapshot, daemon}
}

// AddDaemon takes the log of a node's next daemon. It rounds the figures, to keep files small.
func (r *Recording) AddDaemon(node, log string) {
	var observations []health.Observation
	for lines := bufio.NewScanner(strings.NewReader(log)); lines.Scan(); {
		var line struct{ Observation *health.Observation }
		if json.Unmarshal(lines.Bytes(), &line) != nil || line.Observation == nil {
			continue
		}
		o := *line.Observation
		o.Time = o.Time.Round(time.Millisecond)
		o.Run.Level = round(o.Run.Level, 2)
		o.Tick.Late = o.Tick.Late.Round(time.Millisecond)
		observations = append(observations, o)
	}
	if r.Daemons == nil {
		r.Daemons = map[string][][]health.Observation{}
	}
	r.Daemons[node] = append(r.Daemons[node], observations)
}

func round(figure float64, digits int) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(figure, 'g', digits, 64), 64) // it was just formatted
	return rounded
}

// Save writes the recording as JSON in gzip.
func (r *Recording) Save(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	zipped, _ := gzip.NewWriterLevel(file, gzip.BestCompression) // fails only for an unknown level
	return errors.Join(json.NewEncoder(zipped).Encode(r), zipped.Close(), file.Close())
}

// Load reads what Save wrote.
func Load(path string) (*Recording, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	var r Recording
	return &r, json.NewDecoder(unzipped).Decode(&r)
}

// player is one daemon during a replay. Its first observation is its start.
type player struct {
	*health.Node
	started time.Time
	rest    []health.Observation
}

// Replay yields each poll in turn, with the evidence that its snapshot would hold today.
func (r *Recording) Replay() iter.Seq2[*Stage, Poll] {
	return func(yield func(*Stage, Poll) bool) {
		players := map[string][]*player{}
		for node, daemons := range r.Daemons {
			for _, observations := range daemons {
				started := observations[0].Time
				players[node] = append(players[node], &player{health.NewNode(started), started, observations[1:]})
			}
		}
		for i := range r.Stages {
			for _, poll := range r.Stages[i].Polls {
				poll.Snapshot = new(*poll.Snapshot)
				poll.Snapshot.Nodes = slices.Clone(poll.Snapshot.Nodes)
				for at, n := range poll.Snapshot.Nodes {
					if n.Report != nil {
						poll.Snapshot.Nodes[at].Report = players[n.Name][poll.Daemon[n.Name]].report(*n.Report)
					}
				}
				if !yield(&r.Stages[i], poll) {
					return
				}
			}
		}
	}
}

// report fills in a recorded report, whose times are by the asker's clock.
func (p *player) report(report api.Report) *api.Report {
	asked := report.Time
	report.Time, report.Started = p.started.Add(asked.Sub(report.Started)), p.started
	for len(p.rest) > 0 && !p.rest[0].Time.After(report.Time) {
		p.Add(p.rest[0])
		p.rest = p.rest[1:]
	}
	report.Bundles = slices.Clone(report.Bundles)
	p.Fill(&report, report.Time)
	report.Align(asked, asked)
	return &report
}
