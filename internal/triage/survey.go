package triage

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/health"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Grade is the outcome of a survey, or of one of its ports.
type Grade string

// The grades, worst first.
const (
	Fail     Grade = "fail"
	Untested Grade = "unknown"
	Pass     Grade = "pass"
)

var worstGradeFirst = []Grade{Fail, Untested, Pass}

// Survey is the JSON of `survey`. Its snapshot has the ports' levels and no links, which is enough for `rank --against`.
type Survey struct {
	Verdict Grade `json:"verdict"`
	// PairsMeasured counts the pairs of nodes that were measured in either direction, of Pairs.
	PairsMeasured int `json:"pairs_measured"`
	Pairs         int `json:"pairs"`
	// Ports are worst first.
	Ports []SurveyedPort `json:"ports"`
	// BadRoutes are those that no port accounts for.
	BadRoutes []BadRoute `json:"bad_routes"`
	// Blind says what was not measured, and why.
	Blind []string `json:"blind"`
	// Recheck are the pairs of nodes of which another reading may change the verdict.
	Recheck [][2]string `json:"-"`
	*api.Snapshot
}

// SurveyedPort has the figures of a port's worst probe and direction, each with its best partner.
type SurveyedPort struct {
	Node    string `json:"node"`
	Rail    string `json:"rail"`
	Verdict Grade  `json:"verdict"`
	// BytesPerSecond is RateShare of the slower end's rate. The ratios are to like ports.
	BytesPerSecond float64  `json:"bytes_per_second,omitempty"`
	RateShare      float64  `json:"rate_share,omitempty"`
	Bandwidth      float64  `json:"bandwidth_ratio,omitempty"`
	Latency        float64  `json:"latency_ratio,omitempty"`
	Problems       []string `json:"problems,omitempty"`
}

// BadRoute fails or is slow, between two ports that work with others.
type BadRoute struct {
	Src     string `json:"src"`
	SrcRail string `json:"src_rail"`
	Dst     string `json:"dst"`
	DstRail string `json:"dst_rail"`
	Problem string `json:"problem"`
}

// surveyor is the work on one survey. The rail of its graph's ports is that of the ports that they were paired with.
type surveyor struct {
	*graph
	passMark float64
	runs     []*surveyRun
	// sides has the runs that count for each port, by probe and direction.
	sides []map[surveySide][]*surveyRun
	// typicalRoute is the median of like ports' median levels. typical is that of their best
	// ones, except in software, where the best are down to luck.
	typical, typicalRoute map[likeSides]float64
	graded                []SurveyedPort // by port
	recheck               map[[2]string]bool
	blind                 []string
}

// surveyRun is the reading that stands for a link: a failure if it had one, and else its best.
type surveyRun struct {
	api.Reading
	route
	bundle *api.Bundle
	levels int // how many of its readings had one
}

type surveySide struct {
	probe   string
	inbound bool
}

type likeSides struct {
	rail int32
	surveySide
}

// GradeSurvey judges a survey's readings, and puts their levels into the snapshot.
// On a NIC a transfer must reach passMark of its slower port's rate.
func GradeSurvey(snapshot *api.Snapshot, readings []api.Reading, passMark float64) Survey {
	s := &surveyor{graph: newGraph(snapshot), passMark: passMark, recheck: map[[2]string]bool{}}
	survey := Survey{Snapshot: snapshot, Pairs: len(snapshot.Nodes) * (len(snapshot.Nodes) - 1) / 2}
	survey.PairsMeasured = s.addReadings(readings)
	s.groupByPairing()
	s.learnTypical()
	for port := range int32(len(s.ports)) {
		s.graded = append(s.graded, s.gradePort(port))
	}
	s.noteSharedFailures()
	survey.BadRoutes = s.gradeRoutes()
	s.noteUnmeasured()
	s.storeLevels()

	survey.Ports = append(append([]SurveyedPort{}, s.graded...), s.missingPorts()...)
	slices.SortStableFunc(survey.Ports, func(a, b SurveyedPort) int {
		return cmp.Or(slices.Index(worstGradeFirst, a.Verdict)-slices.Index(worstGradeFirst, b.Verdict),
			cmp.Compare(a.Bandwidth, b.Bandwidth))
	})
	survey.Blind = append([]string{}, s.blind...)
	survey.Recheck = slices.SortedFunc(maps.Keys(s.recheck), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) })
	switch {
	case len(survey.BadRoutes) > 0, len(survey.Ports) > 0 && survey.Ports[0].Verdict == Fail:
		survey.Verdict = Fail
	case len(survey.Ports) == 0, survey.Ports[0].Verdict == Untested, len(survey.Blind) > 0:
		survey.Verdict = Untested
	default:
		survey.Verdict = Pass
	}
	return survey
}

// Interrupt marks a survey that was cut short. It then has no verdict, since one partner's fault may look like a port's.
func (s *Survey) Interrupt() {
	s.Verdict, s.Blind = Untested, append(s.Blind, "the survey was interrupted, so a failure is not confirmed")
}

func (s *surveyor) gradePort(port int32) SurveyedPort {
	p := SurveyedPort{Node: s.nodeAt(port).Name, Rail: s.railAt(port), Verdict: Pass}
	if rail := s.ports[port].described; rail != nil && !rail.Up {
		p.fail("it is down: " + rail.Detail)
		return p
	}
	var marked [2]bool // whether a transfer out, and one in, was held against a mark
	doubt := ""
	for _, side := range slices.SortedFunc(maps.Keys(s.sides[port]), surveySide.compare) {
		runs := s.sides[port][side]
		problem, hasMark := s.gradeSide(&p, port, side)
		if hasMark && runs[0].bundle.Kind == probe.Bandwidth {
			marked[side.index()] = true
		}
		if problem == "" {
			continue
		}
		problem = fmt.Sprintf("probe %s %s %s %s", side.probe, [...]string{"to", "from"}[side.index()],
			format.Plural(len(runs), "partner"), problem)
		switch best := bestRun(runs); {
		case best.Level == 0:
			p.fail(problem)
		case !isSlowConfirmed(runs...):
			doubt = problem + ", in too few readings to be sure"
			for _, run := range runs[:min(len(runs), health.Confirmed)] {
				s.askAgain(run.Reading)
			}
		case best.bundle.Software && len(s.nodeAt(port).ports) > 1 && !s.hasBetterPort(port, side, best):
			doubt = problem + "; its node's other rails are as slow, which in software cannot be told from a slow host"
		default:
			p.fail(problem)
		}
	}
	switch {
	case p.Verdict == Fail:
	case doubt != "":
		p.Verdict, p.Problems = Untested, []string{doubt}
	case marked[0] && marked[1]:
	case len(s.sides[port]) == 0:
		p.Verdict, p.Problems = Untested, []string{"no probe ran between it and a partner"}
	case p.BytesPerSecond > 0 && !marked[0] && !marked[1]:
		p.Verdict, p.Problems = Untested, []string{"it has no pass mark; that takes three like ports, or a `rate`"}
	default:
		p.Verdict, p.Problems = Untested, []string{"no transfer was timed both to it and from it"}
	}
	return p
}

func (p *SurveyedPort) fail(problem string) {
	p.Verdict, p.Problems = Fail, append(p.Problems, problem)
}

func (a surveySide) compare(b surveySide) int {
	return cmp.Or(strings.Compare(a.probe, b.probe), a.index()-b.index())
}

func (a surveySide) index() int {
	if a.inbound {
		return 1
	}
	return 0
}

// gradeSide goes by the best partner, since a bad partner or a busy host can only make a reading worse.
func (s *surveyor) gradeSide(p *SurveyedPort, port int32, side surveySide) (problem string, hasMark bool) {
	runs := s.sides[port][side]
	best, typical := bestRun(runs), s.typical[likeSides{s.ports[port].rail, side}]
	if best.Level == 0 {
		return "fails (" + string(best.Reason) + ")", true
	}
	tolerance := toleranceOf(best.bundle, typical)
	if best.bundle.Kind == probe.Latency {
		if typical > 0 {
			p.Latency = max(p.Latency, best.Level/typical)
		}
		if !s.hasBetterPort(port, side, best) {
			tolerance = max(tolerance, distanceTolerance)
		}
		return shortOfTypical(best, typical, tolerance), typical > 0
	}
	p.BytesPerSecond = min(cmp.Or(p.BytesPerSecond, open), best.Level)
	if typical > 0 {
		p.Bandwidth = min(cmp.Or(p.Bandwidth, open), best.Level/typical)
	}
	share := 0.0
	for _, run := range runs {
		share = max(share, s.rateShare(run))
	}
	if share > 0 {
		p.RateShare = min(cmp.Or(p.RateShare, open), share)
	}
	if share > 0 && share < s.passMark {
		problem = fmt.Sprintf("reads %s at best, which is %s of its rate", format.Rate(best.Level), format.Percent(share))
	}
	return cmp.Or(shortOfTypical(best, typical, tolerance), problem), typical > 0 || share > 0
}

// toleranceOf is the least that there is, since the best of several readings hardly varies.
func toleranceOf(b *api.Bundle, typical float64) float64 {
	const slightSpread = 0.01
	return health.Tolerance(b.Kind, b.Software, slightSpread, typical)
}

func shortOfTypical(run *surveyRun, typical, tolerance float64) string {
	if health.Worse(run.bundle.Kind, run.Level, typical) <= tolerance {
		return ""
	}
	write := seconds
	if run.bundle.Kind == probe.Bandwidth {
		write = format.Rate
	}
	return fmt.Sprintf("reads %s at best, against %s on like ports", write(run.Level), write(typical))
}

// rateShare is 0 where a port's rate is no mark: for small messages, and in software unless the config sets it.
func (s *surveyor) rateShare(run *surveyRun) float64 {
	const leastSize = 32 << 10
	rate := min(s.speedOf(run.from), s.speedOf(run.to))
	if rate == 0 || run.bundle.Size < leastSize || run.bundle.Software && s.ports[run.from].described.Rate == 0 {
		return 0
	}
	return run.Level / rate
}

// hasBetterPort reports whether another port of the node clearly beats a port's best run.
// Neither distance nor the host is then why it is slow.
func (s *surveyor) hasBetterPort(port int32, side surveySide, best *surveyRun) bool {
	return slices.ContainsFunc(s.nodeAt(port).ports, func(other int32) bool {
		runs := s.sides[other][side]
		if len(runs) == 0 {
			return false
		}
		level := bestRun(runs).Level
		return health.Worse(best.bundle.Kind, best.Level, level) > toleranceOf(best.bundle, level)
	})
}

// noteSharedFailures says so of a failed port that had no partner that passed.
func (s *surveyor) noteSharedFailures() {
	hasPartner, hasGoodPartner := make([]bool, len(s.ports)), make([]bool, len(s.ports))
	for _, run := range s.runs {
		for _, ends := range [...][2]int32{{run.from, run.to}, {run.to, run.from}} {
			hasPartner[ends[0]] = hasPartner[ends[0]] || run.isEvidence() && !run.isOfDownPort()
			hasGoodPartner[ends[0]] = hasGoodPartner[ends[0]] || s.graded[ends[1]].Verdict != Fail
		}
	}
	for port := range s.graded {
		if p := &s.graded[port]; p.Verdict == Fail && hasPartner[port] && !hasGoodPartner[port] {
			p.fail("all its partners failed too, so the fault may be theirs or lie between")
		}
	}
}

// gradeRoutes returns the bad routes between ports that have not failed. A port that alone has several fails for them.
func (s *surveyor) gradeRoutes() []BadRoute {
	problems, partners := map[*surveyRun]string{}, make([]map[int32]*surveyRun, len(s.ports))
	var unconfirmed []api.Reading
	for _, run := range s.runs {
		problem := s.routeProblem(run)
		if problem == "" || s.graded[run.from].Verdict == Fail || s.graded[run.to].Verdict == Fail {
			continue
		}
		if run.Level > 0 && !isSlowConfirmed(run) {
			unconfirmed = append(unconfirmed, run.Reading)
			continue
		}
		problems[run] = "probe " + run.Probe + " " + problem
		for _, ends := range [...][2]int32{{run.from, run.to}, {run.to, run.from}} {
			if partners[ends[0]] == nil {
				partners[ends[0]] = map[int32]*surveyRun{}
			}
			partners[ends[0]][ends[1]] = run
		}
	}
	s.noteOpen(unconfirmed, "link", "read slow too seldom to be sure")
	for port, bad := range partners {
		alone := slices.DeleteFunc(slices.Sorted(maps.Keys(bad)), func(other int32) bool { return len(partners[other]) > 1 })
		if len(alone) >= fewPorts {
			s.graded[port].fail(fmt.Sprintf("with %d partners that have no other fault, %s", len(alone), problems[bad[alone[0]]]))
		}
	}
	routes := []BadRoute{}
	for _, run := range s.runs {
		if problems[run] != "" && s.graded[run.from].Verdict != Fail && s.graded[run.to].Verdict != Fail {
			routes = append(routes, BadRoute{run.Node, run.Rail, run.Peer, run.PeerRail, problems[run]})
		}
	}
	return routes
}

// routeProblem allows one route more than a port, since routes differ in length and may share cables.
func (s *surveyor) routeProblem(run *surveyRun) string {
	switch {
	case !run.isEvidence():
		return ""
	case run.Level == 0:
		return "fails (" + string(run.Reason) + ")"
	}
	typical := s.typicalRoute[likeSides{s.ports[run.from].rail, surveySide{probe: run.Probe}}]
	tolerance := max(looseTolerance, math.Pow(toleranceOf(run.bundle, typical), 2))
	if run.bundle.Kind == probe.Latency {
		tolerance = max(distanceTolerance, toleranceOf(run.bundle, typical))
	}
	return shortOfTypical(run, typical, tolerance)
}

// missingPorts fails a node that lacks a port on a rail that most nodes have, unless its config excuses that.
func (s *surveyor) missingPorts() (missing []SurveyedPort) {
	has, counts, answered := map[[2]int32]bool{}, make([]int, len(s.ports)), 0
	for _, p := range s.ports {
		if !has[[2]int32{p.node, p.rail}] {
			has[[2]int32{p.node, p.rail}] = true
			counts[p.rail]++
		}
	}
	for _, n := range s.nodes {
		if n.Report != nil {
			answered++
		}
	}
	for rail, count := range counts {
		for i := 0; 2*count > answered && count > 1 && i < len(s.nodes); i++ {
			n, name := &s.nodes[i], s.railAt(int32(rail))
			isUnpaired := func(port int32) bool { return len(s.sides[port]) == 0 } // it may be the one
			if n.Report != nil && !has[[2]int32{int32(i), int32(rail)}] && !slices.ContainsFunc(n.ports, isUnpaired) &&
				!slices.Contains(n.Report.Excused, name) {
				missing = append(missing, SurveyedPort{Node: n.Name, Rail: name, Verdict: Fail, Problems: []string{
					fmt.Sprintf("it is missing: %d of the %d nodes have a port on that rail", count, answered),
				}})
			}
		}
	}
	return missing
}
