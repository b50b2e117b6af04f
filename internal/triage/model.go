package triage

import (
	"math"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/health"
)

// The model's parameters. docs/reference/verdict.md states the model, and package health
// has the thresholds for one link. Scores are natural logarithms of likelihood ratios.
const (
	// monthlyTests is the logarithm of how often a part is tested in a month. A finding needs a score
	// above that plus the logarithm of how many like parts there are, so chance gives under one a month.
	monthlyTests = 15
	// namingCost is what naming any part costs, beside the logarithm of how many like it there are.
	namingCost = 3
	// recoveryScore is the evidence of health that ends a finding of loss.
	recoveryScore = 7

	// chanceOfSlow is how often a healthy link gives a slow reading, and maxReadings how many of them count.
	chanceOfSlow = 0.01
	maxReadings  = 16
	// routeWeight is how many trials a route's state is worth when parts compete.
	routeWeight = 2

	// A healthy fabric loses a share of attempts between these two. The higher one is
	// assumed under a job's load, and where software moves the packets.
	leastBackground, mostBackground = 1e-5, health.MostBackground
	// skew widens the variance of healthy ports' loss. Their worst lie further out than their medians suggest.
	skew = 3
	// leastLoss is the least share of attempts whose loss is worth a finding.
	leastLoss = 1e-4
	alike     = health.Alike
	// farWorse is the factor in loss from which one time, or one of two like parts, stands apart from another.
	farWorse = 2
	// whole is the share of a part's routes from which all of it is at fault.
	whole = 0.8

	// settle is how many seconds the links of one fault take to all show it.
	settle = 2
	// atOnce is the most seconds between two times that are the same, but for rounding.
	atOnce = 0.01
	// fewPorts is how many like ports give a typical level, and manyPorts how many give its spread.
	fewPorts, manyPorts = 3, 8
	// looseTolerance is the least factor by which a single link, or one of few ports, must differ from its like.
	looseTolerance = 1.5
	// distanceTolerance is the factor in latency that a longer way can explain.
	distanceTolerance = 10
)

// certain is the score of a failure, which is never put down to chance.
const certain = 1000

// fit is the log-likelihood of so many bad and good trials, if a share of all trials is bad.
func fit(bad, good, share float64) float64 {
	return bad*math.Log(share) + max(good, 0)*math.Log1p(-min(share, 0.999))
}

// excessScore is that of so many events, where chance gives expected.
func excessScore(events, expected float64) float64 {
	if events <= expected {
		return 0
	}
	return events*math.Log(events/expected) - (events - expected)
}

// span is a stretch of time, in seconds after the snapshot's. One that goes on ends at open.
type span struct{ began, ended float64 }

var open = math.Inf(1)

func (s span) isOpen() bool { return s.ended == open }

// length is up to the snapshot's time.
func (s span) length() float64 { return min(s.ended, 0) - s.began }

func (s span) overlaps(other span) bool { return s.began <= other.ended && other.began <= s.ended }

func (s span) widened(by float64) span { return span{s.began - by, s.ended + by} }

func (s span) joined(other span) span {
	return span{min(s.began, other.began), max(s.ended, other.ended)}
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }
