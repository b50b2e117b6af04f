package probe

import (
	"slices"
	"time"
)

// Result is how one run of a probe ended. A skipped run has a Reason and no
// attempts.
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
	// HostDelays has one entry for each successful attempt whose time was
	// withheld because this host, not the fabric, made it slow.
	HostDelays []time.Duration
	// Withheld are the round trips that go with a latency probe's HostDelays.
	Withheld []time.Duration

	// Bytes is the payload that a transfer moved, in both directions.
	Bytes int64
	// BytesPerSecond is zero if the transfer failed or its rate was withheld.
	BytesPerSecond float64

	// Steps are the steps that a CM probe completed, in order.
	Steps []Step
	// FailedStep is the step in which a CM probe failed, if it failed in one.
	FailedStep string
}

// Step is the timing of one step of connection setup or teardown. With rdma_cm the
// steps are create_id, bind, resolve_addr, resolve_route, create_qp, modify_init,
// connect, modify_rtr, modify_rts and establish, and then disconnect and destroy.
type Step struct {
	Name  string
	Total time.Duration   // from the first connection's start to the last one's end
	Each  []time.Duration // one for each connection
}

// Failed returns the result of a run that err kept from measuring anything. The
// reason of err decides whether that counts as failures or as a skip.
func Failed(spec Spec, err error) Result {
	var result Result
	if err != nil {
		result.fail(spec, err)
	}
	return result
}

// Delayed counts the attempts whose figure was withheld because a host made them slow.
// Beside [Result.HostDelays], that is a transfer in both directions which the peer delayed.
func (r *Result) Delayed() int {
	if r.Bytes > 0 && r.BytesPerSecond == 0 && r.Failures == 0 {
		return r.Attempts
	}
	return len(r.HostDelays)
}

// Err returns why the run failed or was skipped, as an [*Error], or nil.
func (r *Result) Err() error {
	if r.Reason == "" {
		return nil
	}
	return &Error{Reason: r.Reason, Detail: r.Detail, Step: r.FailedStep}
}

// fail counts every attempt that had not succeeded by then as failed, since
// none can follow on a connection that is lost.
func (r *Result) fail(spec Spec, err error) {
	cause := AsError(err)
	r.Reason, r.Detail, r.FailedStep = cause.Reason, cause.Detail, cause.Step
	if spec.Kind != Latency {
		r.Attempts, r.BytesPerSecond, r.HostDelays = 0, 0, nil
	}
	if r.Reason.Failure() {
		r.Failures = spec.Attempts() - r.Attempts
		r.Attempts = spec.Attempts()
	}
}

func (r *Result) clone() Result {
	clone := *r
	clone.Samples = slices.Clone(r.Samples)
	clone.HostDelays = slices.Clone(r.HostDelays)
	clone.Withheld = slices.Clone(r.Withheld)
	return clone
}
