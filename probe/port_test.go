package probe

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/sim"
)

func TestEveryCloseIsSafeTwiceAndFromSeveralGoroutines(t *testing.T) {
	rails := overTCP(t)
	link := rails.connect(latency(Send, 1))
	var setups *Responder
	result := rails.near.TimeSetups(t.Context(), Defaults(CM, ""), rails.route, rails.accept(&setups))
	wantOutcome(t, &result, 1, 0, "")
	var closing sync.WaitGroup
	for range 2 {
		for _, closer := range []io.Closer{link.Link, link.responder, setups, rails.near, rails.far} {
			closing.Go(func() {
				if err := closer.Close(); err != nil {
					t.Error(err)
				}
			})
		}
	}
	closing.Wait()
}

func TestClosingAPortEndsItsRunsAndFailsWhatFollows(t *testing.T) {
	rails := simulate(t, &sim.Fabric{})
	link, transfers := stuck(rails), rails.connect(bandwidth(Write, 100, 100))
	wait := link.conn.begin()
	link.awaitPosts(4)
	testkit.Check(t, rails.near.Close())
	wantOutcome(t, resultOf(t, wait), 3, 0, "")

	for range 20 { // a wait with both a result and an ended context takes either
		wantOutcome(t, new(link.Run(cancelled())), 5, 5, Disconnected)
	}
	wantOutcome(t, transfers.transfer(), 1, 1, Disconnected)
	var reason Reason
	rails.near.Start(Job{link.Link, func(result *Result) { reason = result.Reason }})
	if reason != Disconnected || link.Progress() != 0 {
		t.Errorf("a job ended with %q, and the progress is %d", reason, link.Progress())
	}
	if _, err := rails.near.Connect(t.Context(), latency(Write, 1), rails.route, nil); !errors.Is(err, errPortClosed) {
		t.Errorf("Connect returned %v", err)
	}
}

func TestClosingAPortInterruptsAConnect(t *testing.T) {
	rails := simulate(t, &sim.Fabric{})
	_, err := rails.near.Connect(t.Context(), latency(Write, 1), rails.route, func(ctx context.Context, _ Offer) ([]byte, error) {
		go rails.near.Close()
		<-ctx.Done()
		return nil, ctx.Err()
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestABrokenDeviceEndsThePortWithItsError(t *testing.T) {
	rails := simulate(t, &sim.Fabric{})
	rails.device.Break(syscall.EIO)
	rails.near.runner.call(func() {}) // it polls once it is awake
	testkit.Await(t, "the port to end", func() bool { return rails.near.Context().Err() != nil })
	if err := context.Cause(rails.near.Context()); !errors.Is(err, syscall.EIO) {
		t.Errorf("got %v, want EIO", err)
	}
}

func TestAMisusedLinkIsRefusedAndKeepsWorking(t *testing.T) {
	rails := simulate(t, &sim.Fabric{})
	samples, transfers := stuck(rails), rails.connect(bandwidth(Write, 100, 100))
	wantOutcome(t, samples.transfer(), 0, 0, Unsupported)
	wantOutcome(t, resultOf(t, transfers.Run), 0, 0, Unsupported)
	reasons := make(chan Reason)
	rails.far.Start(Job{samples.Link, func(result *Result) { reasons <- result.Reason }})
	if reason := <-reasons; reason != Unsupported {
		t.Errorf("a job on the wrong port ended with %q", reason)
	}

	first := samples.conn.begin()
	wantOutcome(t, resultOf(t, samples.Run), 0, 0, Busy)
	samples.awaitPosts(4)
	samples.wire().Release()
	wantOutcome(t, resultOf(t, first), 5, 0, "")
	transfers.wantTransfer()
}

func TestABadSpecOrTransportIsUnsupportedAndNamed(t *testing.T) {
	rails := simulate(t, &sim.Fabric{})
	_, connectErr := rails.near.Connect(t.Context(), Spec{Kind: Latency}, rails.route, nil)
	_, cmErr := rails.near.Connect(t.Context(), Defaults(CM, ""), rails.route, nil)
	_, acceptErr := rails.far.Accept(t.Context(), Offer{})
	_, openErr := new(Host).Open(PortConfig{Transport: "udp"})
	for want, err := range map[string]error{"samples is 0": connectErr, "TimeSetups": cmErr, "kind is": acceptErr, `"udp"`: openErr} {
		if ReasonOf(err) != Unsupported || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %s", err, want)
		}
	}
}

func TestTheResultOfRunIsTheCallersToKeep(t *testing.T) {
	link := simulate(t, &sim.Fabric{}).connect(latency(Write, 1000))
	first := link.Run(t.Context())
	kept := slices.Clone(first.Samples)
	link.Run(t.Context())
	if !slices.Equal(first.Samples, kept) {
		t.Error("the next run changed its samples")
	}
}

func TestAnExchangeThatUsesAPortWhileItClosesIsRefused(t *testing.T) {
	rails := simulate(t, &sim.Fabric{})
	port := rails.near
	_, err := port.Connect(t.Context(), latency(Write, 1), rails.route, func(ctx context.Context, offer Offer) ([]byte, error) {
		go port.Close()
		<-ctx.Done()
		_, err := port.Accept(ctx, offer)
		return nil, err
	})
	if !errors.Is(err, errPortClosed) {
		t.Errorf("got %v", err)
	}
}

func TestARunThatMeasuredNothingLeavesALinkDown(t *testing.T) {
	var status LinkStatus
	status.Add(time.Now(), new(Failed(latency(Write, 1), errLinkClosed)))
	status.Add(time.Now(), new(Failed(latency(Write, 1), nil)))
	if status.State != Down {
		t.Errorf("it is %s", status.State)
	}
}
