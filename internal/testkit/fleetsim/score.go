package fleetsim

import (
	"fmt"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

// Score is how findings compare with the faults that were there.
type Score struct {
	Faults, Findings, Right int
	// Mistakes has a line for each fault that was missed and each finding that is wrong.
	Mistakes []string
}

// Precision is the share of findings that are right.
func (s *Score) Precision() float64 { return float64(s.Right) / float64(s.Findings) }

// Recall is the share of faults that were found.
func (s *Score) Recall() float64 { return float64(s.Right) / float64(s.Faults) }

// Trial diagnoses as many random fleets, of up to most nodes, from a first seed on.
func Trial(firstSeed uint64, fleets, most int) (score Score) {
	for seed := firstSeed; seed < firstSeed+uint64(fleets); seed++ {
		f := Random(seed, most)
		findings := triage.Diagnose(f.Snapshot()).Findings
		score.Faults, score.Findings = score.Faults+len(f.Faults), score.Findings+len(findings)
		for _, fault := range f.Faults {
			if i := slices.IndexFunc(findings,
				func(finding triage.Finding) bool { return f.Matches(fault, finding) }); i >= 0 {
				score.Right, findings = score.Right+1, slices.Delete(findings, i, i+1)
			} else {
				score.Mistakes = append(score.Mistakes, fmt.Sprintf("seed %d %+v: missed %+v", seed, f.Shape, fault))
			}
		}
		for _, finding := range findings {
			score.Mistakes = append(score.Mistakes,
				fmt.Sprintf("seed %d: wrongly found %s: %s", seed, finding.Summary, finding.Evidence[0]))
		}
	}
	return score
}
