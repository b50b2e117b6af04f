package fleetsim

import (
	"fmt"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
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
		score.add(seed, f, f.Snapshot())
	}
	return score
}

// TrialOfCables is [Trial] for fabrics with faulty cables. It also counts the errors of [Fleet.Vote].
func TrialOfCables(firstSeed uint64, fabrics, most int) (score Score, votingErrors int) {
	for seed := firstSeed; seed < firstSeed+uint64(fabrics); seed++ {
		f := RandomClos(seed, most)
		snapshot := f.Snapshot()
		score.add(seed, f, snapshot)
		blamed := f.Vote(snapshot)
		votingErrors += len(blamed) + len(f.Faults)
		for _, fault := range f.Faults {
			if slices.Contains(blamed, fault.Cable) {
				votingErrors -= 2
			}
		}
	}
	return score, votingErrors
}

func (s *Score) add(seed uint64, f *Fleet, snapshot *api.Snapshot) {
	findings := triage.Diagnose(snapshot).Findings
	s.Faults, s.Findings = s.Faults+len(f.Faults), s.Findings+len(findings)
	for _, fault := range f.Faults {
		if i := slices.IndexFunc(findings, func(found triage.Finding) bool { return f.Matches(fault, found) }); i >= 0 {
			s.Right, findings = s.Right+1, slices.Delete(findings, i, i+1)
		} else {
			s.Mistakes = append(s.Mistakes, fmt.Sprintf("seed %d %+v: missed %+v", seed, f.Shape, fault))
		}
	}
	for _, finding := range findings {
		s.Mistakes = append(s.Mistakes,
			fmt.Sprintf("seed %d: wrongly found %s: %s", seed, finding.Summary, finding.Evidence[0]))
	}
}
