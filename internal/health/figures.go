package health

import (
	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Figures are what one link measured in a stretch of time.
type Figures struct {
	// Level is that of its worst run, and Usual its baseline. Either is 0 if it has none.
	Level, Usual               float32
	Attempts, Failures, Stalls uint32
}

func (f *Figures) add(kind probe.Kind, run Run) {
	f.Attempts += uint32(run.Attempts)
	f.Failures += uint32(run.Failures)
	f.Stalls += uint32(run.Stalls)
	if f.Level == 0 || Worse(kind, run.Level, float64(f.Level)) > 1 {
		f.Level = float32(run.Level)
	}
}

// TakeFigures returns those of a report's links since the last call, in the order of [api.Report.Links].
func (n *Node) TakeFigures(report *api.Report) []Figures {
	taken := make([]Figures, 0, len(n.links))
	for subject := range report.Links() {
		var figures Figures
		if l := n.links[subject]; l != nil {
			figures, l.figures = l.figures, Figures{}
			if l.count >= Confirmed {
				figures.Usual = float32(l.baseline)
			}
		}
		taken = append(taken, figures)
	}
	return taken
}
