package api

import (
	"math"
	"slices"
	"time"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Measurement is one run of `rdmaprobed probe` on one pair of rails.
type Measurement struct {
	SrcRail, DstRail string
	Probe            string
	Spec             probe.Spec
	Inline, PathMTU  int // in bytes, as the device granted them
	Result           probe.Result
	// Resent is how many packets were resent during a latency probe, or nil if nothing counts them.
	Resent *int
	// Baseline is the level of the local daemon's link that measures the same, or 0 if it has none.
	// Tolerance is the factor beyond which a measurement is Slow.
	Baseline, Tolerance float64
	Lossy, Slow         bool
	Trace               *Way
}

// ProbeReport is the JSON of `rdmaprobed probe`. Scripts depend on its names.
type ProbeReport struct {
	Results []Summary `json:"results"`
}

// Summary is one Measurement. A figure that was not measured is left out.
type Summary struct {
	SrcRail  string       `json:"src_rail"`
	DstRail  string       `json:"dst_rail"`
	Kind     probe.Kind   `json:"kind"`
	Op       probe.Op     `json:"op,omitempty"`
	Size     int          `json:"size_bytes"`
	Attempts int          `json:"attempts"`
	Failures int          `json:"failures"`
	Reason   probe.Reason `json:"reason"`
	Detail   string       `json:"detail,omitempty"`

	Stalls      int `json:"stalls"`
	HostDelayed int `json:"host_delayed"` // attempts whose figure was withheld
	Inline      int `json:"inline_bytes"`
	PathMTU     int `json:"path_mtu_bytes,omitempty"`

	Resent *int `json:"resent,omitempty"`
	// Baseline is in seconds, or in bytes a second.
	Baseline float64 `json:"baseline,omitempty"`
	Lossy    bool    `json:"lossy"`
	Slow     bool    `json:"slow"`
	Trace    *Way    `json:"trace,omitempty"`

	*Statistics
	// These two include the withheld samples, as other tools' figures do.
	RawMean           float64                `json:"raw_mean_seconds,omitempty"`
	RawMedian         float64                `json:"raw_median_seconds,omitempty"`
	Bytes             int64                  `json:"bytes,omitempty"`
	BytesPerSecond    float64                `json:"bytes_per_second,omitempty"`
	MessagesPerSecond float64                `json:"messages_per_second,omitempty"`
	Steps             map[string]StepSummary `json:"steps,omitempty"`
}

// Statistics describe a set of durations, in seconds.
type Statistics struct {
	Min    float64 `json:"min_seconds"`
	Median float64 `json:"median_seconds"`
	Mean   float64 `json:"mean_seconds"`
	P99    float64 `json:"p99_seconds"`
	Max    float64 `json:"max_seconds"`
}

// StepSummary is one step of a CM probe.
type StepSummary struct {
	Statistics
	Total float64 `json:"total_seconds"` // for all connections together
}

// Summarize makes the ProbeReport of a run.
func Summarize(measurements []Measurement) ProbeReport {
	report := ProbeReport{Results: []Summary{}}
	for _, m := range measurements {
		report.Results = append(report.Results, m.Summary())
	}
	return report
}

// Summary works out the measurement's figures.
func (m Measurement) Summary() Summary {
	result := m.Result
	s := Summary{
		SrcRail: m.SrcRail, DstRail: m.DstRail, Kind: m.Spec.Kind, Op: m.Spec.Op, Size: m.Spec.Size,
		Attempts: result.Attempts, Failures: result.Failures, Reason: result.Reason, Detail: result.Detail,
		Stalls: result.Stalls, HostDelayed: result.Delayed(), Inline: m.Inline, PathMTU: m.PathMTU,
		Resent: m.Resent, Baseline: m.Baseline, Lossy: m.Lossy, Slow: m.Slow, Trace: m.Trace,
		Statistics: Describe(result.Samples), Bytes: result.Bytes, BytesPerSecond: result.BytesPerSecond,
	}
	if raw := Describe(slices.Concat(result.Samples, result.Withheld)); raw != nil && m.Spec.Kind == probe.Latency {
		s.RawMean, s.RawMedian = raw.Mean, raw.Median
	}
	if result.BytesPerSecond > 0 {
		s.MessagesPerSecond = result.BytesPerSecond / float64(m.Spec.Size)
	}
	if len(result.Steps) > 0 {
		s.Steps = map[string]StepSummary{}
	}
	for _, step := range result.Steps {
		s.Steps[step.Name] = StepSummary{*Describe(step.Each), step.Total.Seconds()}
	}
	return s
}

// Describe returns nil for no samples. The 99th percentile is by nearest rank.
func Describe(samples []time.Duration) *Statistics {
	count := len(samples)
	if count == 0 {
		return nil
	}
	sorted := slices.Sorted(slices.Values(samples))
	var sum time.Duration
	for _, sample := range sorted {
		sum += sample
	}
	return &Statistics{
		Min:    sorted[0].Seconds(),
		Median: (sorted[(count-1)/2] + sorted[count/2]).Seconds() / 2,
		Mean:   sum.Seconds() / float64(count),
		P99:    sorted[int(math.Ceil(0.99*float64(count)))-1].Seconds(),
		Max:    sorted[count-1].Seconds(),
	}
}
