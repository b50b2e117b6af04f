package probe

import "time"

// Result is how one run of a probe ended. A skipped run has a Reason and no
// attempts. Whoever is handed a Result must copy what it keeps of the slices.
type Result struct {
	Attempts int
	Failures int
	Reason   Reason // empty if every attempt succeeded
	Detail   string // the cause in words, for people; it may hold a peer's text

	// Samples are the round trips of a latency probe, or the setup times of a
	// CM probe's connections.
	Samples []time.Duration
	// Stalls counts the Samples that reached the stall threshold.
	Stalls int
	// HostDelays has one entry for each successful attempt whose figure was
	// withheld because this host, not the fabric, made it slow.
	HostDelays []time.Duration
	// Withheld are the round trips that go with a latency probe's HostDelays.
	Withheld []time.Duration

	// Bytes is the payload that a transfer moved, in both directions.
	Bytes int64
	// BytesPerSecond is zero if the transfer failed or its figure was withheld.
	BytesPerSecond float64

	// Steps are the steps that a CM probe completed, in order.
	Steps []Step
	// FailedStep is the one that it did not, if a step is what failed.
	FailedStep string
}

// Step is the timing of one step of connection setup or teardown.
type Step struct {
	Name  string
	Total time.Duration   // from the first connection's start to the last one's end
	Each  []time.Duration // one for each connection
}

// Failed is the result of a run that reason, a failure or a skip, kept from
// measuring anything.
func Failed(spec Spec, reason Reason, detail string) Result {
	var result Result
	result.fail(spec, reason, detail)
	return result
}

// fail counts every attempt that had not succeeded by then as failed: the
// connection is lost to them all.
func (r *Result) fail(spec Spec, reason Reason, detail string) {
	r.Reason, r.Detail = reason, detail
	if spec.Kind != Latency {
		r.Attempts, r.BytesPerSecond, r.HostDelays = 0, 0, nil
	}
	if reason.Failure() {
		r.Attempts, r.Failures = spec.Attempts(), spec.Attempts()-r.Attempts
	}
}
