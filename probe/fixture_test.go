package probe

import (
	"context"
	"errors"
	"flag"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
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

// rails are the two ends of a fabric.
type rails struct {
	t         testing.TB
	near, far *Port
	route     Route

	// On the simulated device only.
	fabric *sim.Fabric
	device *sim.Endpoint // near's
}

func startPort(t testing.TB, endpoint transport.Endpoint) *Port {
	port := testkit.Must(newPort(endpoint))
	t.Cleanup(func() { testkit.Check(t, port.Close()) })
	return port
}

// simulate fails the test if the loops break the seam's contract.
func simulate(t testing.TB, fabric *sim.Fabric) *rails {
	t.Cleanup(func() { testkit.Check(t, fabric.Close()) })
	near, err := fabric.Open()
	testkit.Check(t, err)
	far, err := fabric.Open()
	testkit.Check(t, err)
	return &rails{t: t, near: startPort(t, near), far: startPort(t, far), fabric: fabric, device: near}
}

// pair is both ends of a link.
type pair struct {
	*Link
	responder *Responder
	rails     *rails
}

// accept is an Exchange with the far port. It stores the responder that it makes.
func (r *rails) accept(responder **Responder) Exchange {
	return func(ctx context.Context, offer Offer) (_ []byte, err error) {
		if *responder, err = r.far.Accept(ctx, offer); err != nil {
			return nil, err
		}
		return (*responder).Address(), nil
	}
}

// answer is an Exchange that returns a fixed address.
func answer(address []byte) Exchange {
	return func(context.Context, Offer) ([]byte, error) { return address, nil }
}

func (r *rails) connect(spec Spec) pair {
	r.t.Helper()
	p := pair{rails: r}
	var err error
	p.Link, err = r.near.Connect(r.t.Context(), spec, r.route, r.accept(&p.responder))
	testkit.Check(r.t, err)
	r.t.Cleanup(func() { testkit.Check(r.t, errors.Join(p.Close(), p.responder.Close())) })
	return p
}

func (p pair) wire() *sim.Conn { return p.rails.fabric.Conn(p.conn.transport.Address()) }

func (p pair) awaitPosts(count int) {
	testkit.Await(p.rails.t, "the posts are made", func() bool { return p.wire().Usage().Posts >= count })
}

// resultOf fails the test if the run hangs.
func resultOf(t testing.TB, wait func(context.Context) Result) *Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), forever/2)
	defer cancel()
	result := wait(ctx)
	if ctx.Err() != nil {
		t.Fatalf("the run did not end: %+v", result)
	}
	return &result
}

func (p pair) measure() *Result {
	p.rails.t.Helper()
	return resultOf(p.rails.t, p.conn.begin())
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

func wantOutcome(t testing.TB, result *Result, attempts, failures int, reason Reason) {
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
		testkit.Check(r.t, link.responder.Close())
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
