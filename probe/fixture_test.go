package probe

import (
	"context"
	"flag"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/sim"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// forever is a timeout that no test waits for.
const forever = time.Minute

func TestMain(m *testing.M) {
	// The same cases on every run, unless -rapid.seed says otherwise.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(forever / 2); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// rails are the two ends of a fabric.
type rails struct {
	t         *testing.T
	near, far *Runner
	route     transport.Route

	// On the simulated device only.
	fabric *sim.Fabric
	device *sim.Endpoint // near's
}

func startRunner(t *testing.T, endpoint transport.Endpoint) *Runner {
	runner, err := NewRunner(endpoint, func(err error) { t.Errorf("the endpoint broke: %v", err) })
	must(t, err)
	t.Cleanup(runner.Close)
	return runner
}

// simulate fails the test if the loops break the seam's contract.
func simulate(t *testing.T, fabric *sim.Fabric) *rails {
	t.Cleanup(func() { must(t, fabric.Close()) })
	near, err := fabric.Open()
	must(t, err)
	far, err := fabric.Open()
	must(t, err)
	return &rails{t: t, near: startRunner(t, near), far: startRunner(t, far), fabric: fabric, device: near}
}

// pair is a connected link.
type pair struct {
	*Link
	responder *Link
	rails     *rails
}

func (r *rails) connect(spec Spec) pair {
	r.t.Helper()
	must(r.t, spec.Validate())
	open := func(runner *Runner, role Role) *Link {
		link, err := runner.Open(r.t.Context(), spec, role, r.route)
		must(r.t, err)
		r.t.Cleanup(func() { must(r.t, link.Close()) })
		return link
	}
	p := pair{responder: open(r.far, Responder), Link: open(r.near, Initiator), rails: r}
	must(r.t, p.responder.Connect(r.t.Context(), p.Address()))
	must(r.t, p.Connect(r.t.Context(), p.responder.Address()))
	return p
}

func (p pair) wire() *sim.Conn { return p.rails.fabric.Conn(p.Address()) }

func (p pair) awaitPosts(count int) {
	eventually(p.rails.t, "the posts are made", func() bool { return p.wire().Usage().Posts >= count })
}

// await fails the test if the run hangs.
func await(t *testing.T, wait func(context.Context) *Result) *Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), forever/2)
	defer cancel()
	result := wait(ctx)
	if ctx.Err() != nil {
		t.Fatalf("the run did not end: %+v", result)
	}
	return result
}

func (p pair) measure() *Result {
	p.rails.t.Helper()
	return await(p.rails.t, p.Begin())
}

func latency(op Op, samples int) Spec {
	spec := Defaults(Latency, op)
	spec.Samples, spec.Timeout = samples, forever
	return spec
}

func bandwidth(op Op, size, messages int) Spec {
	spec := Defaults(Bandwidth, op)
	spec.Size, spec.Bytes, spec.MaxDuration, spec.Timeout = size, int64(size)*int64(messages), forever, forever
	return spec
}

func wantOutcome(t *testing.T, result *Result, attempts, failures int, reason Reason) {
	t.Helper()
	if result.Attempts != attempts || result.Failures != failures || result.Reason != reason {
		t.Fatalf("got %d attempts, %d failures and reason %q (%s); want %d, %d and %q",
			result.Attempts, result.Failures, result.Reason, result.Detail, attempts, failures, reason)
	}
}

func (r *rails) wantDisconnectedOnceThePeerCloses(specs ...Spec) {
	r.t.Helper()
	for _, spec := range specs {
		link := r.connect(spec)
		wantOutcome(r.t, link.measure(), 1, 0, "")
		must(r.t, link.responder.Close())
		wantOutcome(r.t, link.measure(), 1, 1, Disconnected)
	}
}

func roundTrips(result *Result) []time.Duration {
	return append(append([]time.Duration(nil), result.Samples...), result.Withheld...)
}

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
