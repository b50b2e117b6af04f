package control

import (
	"context"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// serve runs a session until the test ends, and gives why it ended.
func serve(t *testing.T, conn net.Conn, dialed bool, handle Handler) (*Session, <-chan error) {
	session, ended := newSession(conn, dialed), make(chan error, 1)
	go func() { ended <- session.Serve(t.Context(), handle) }()
	return session, ended
}

// echo answers an Open with its address.
func echo(_ context.Context, request Request) Reply {
	if request.Open == nil {
		return Unhandled()
	}
	return Reply{Address: request.Open.Address}
}

func hang(ctx context.Context, _ Request) Reply {
	<-ctx.Done()
	return Reply{}
}

func mustRead(t *testing.T, conn net.Conn) envelope {
	t.Helper()
	message, err := readFrame(conn, maxFrame)
	if err != nil {
		t.Fatal(err)
	}
	return message
}

func mustWrite(t *testing.T, conn net.Conn, body string) {
	t.Helper()
	if _, err := conn.Write(framed(body)); err != nil {
		t.Fatal(err)
	}
}

func TestCallsBothWaysGetTheirOwnReplies(t *testing.T) {
	near, far := net.Pipe()
	dialer, _ := serve(t, near, true, echo)
	listener, _ := serve(t, far, false, echo)
	var calls sync.WaitGroup
	for i := range byte(100) {
		calls.Go(func() {
			from := []*Session{dialer, listener}[i%2]
			reply, refusal := from.Call(t.Context(), Request{Open: &Open{Offer: probe.Offer{Address: []byte{i}}}})
			if refusal != nil || len(reply.Address) != 1 || reply.Address[0] != i {
				t.Errorf("call %d got %v, %v", i, reply.Address, refusal)
			}
		})
	}
	calls.Wait()
}

func TestWhatALaterReleaseAddsDoesNotEndTheSession(t *testing.T) {
	near, far := net.Pipe()
	serve(t, far, false, echo)
	mustWrite(t, near, `{"id":1,"event":{}}`)
	mustWrite(t, near, `{"id":2,"reply":{"later":true}}`)
	mustWrite(t, near, `{"request":{"later":{}}}`)

	mustWrite(t, near, `{"id":3,"request":{"later":{}}}`)
	if got := mustRead(t, near); got.ID != 3 || got.Reply.Refusal.Reason != probe.Unsupported {
		t.Errorf("an unknown request got %+v", got)
	}
	mustWrite(t, near, `{"id":4,"trace":1,"request":{"open":{"address":"AQ==","later":[1]}}}`)
	if got := mustRead(t, near); got.ID != 4 || string(got.Reply.Address) != "\x01" {
		t.Errorf("a request with unknown fields got %+v", got)
	}
}

func TestAPeersRefusalIsKeptWithinBounds(t *testing.T) {
	near, far := net.Pipe()
	dialer, _ := serve(t, near, true, echo)
	serve(t, far, false, func(context.Context, Request) Reply {
		return Refuse(probe.Errorf("made_up", "%s", strings.Repeat("x", 100_000)))
	})
	if _, refusal := dialer.Call(t.Context(), Request{}); probe.ReasonOf(refusal) != probe.Unsupported || len(refusal.Error()) > 1100 {
		t.Errorf("got reason %q with %d bytes", probe.ReasonOf(refusal), len(refusal.Error()))
	}
}

func TestABadFrameEndsTheSession(t *testing.T) {
	for want, frame := range map[string][]byte{
		"over the limit": {0, 4, 0, 1},
		"malformed":      framed(`{"id":`),
		"cannot":         framed(`{"id":"one"}`),
	} {
		near, far := net.Pipe()
		_, ended := serve(t, far, false, echo)
		if _, err := near.Write(frame); err != nil {
			t.Fatal(err)
		}
		if err := <-ended; !strings.Contains(err.Error(), want) {
			t.Errorf("got %q, want %q", err, want)
		}
	}
}

func TestPingsKeepAnIdleSessionAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		dialer, _ := serve(t, near, true, echo)
		serve(t, far, false, echo)
		time.Sleep(100*SilenceLimit + time.Millisecond) // of the bubble's clock
		if _, refusal := dialer.Call(t.Context(), Request{Open: &Open{}}); refusal != nil {
			t.Error(refusal)
		}
	})
}

func TestAFrozenPeerIsGivenUpAtTheSilenceLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, far := net.Pipe()
		_, ended := serve(t, far, false, echo)
		started := time.Now()
		if err := <-ended; !strings.Contains(err.Error(), "said nothing") || time.Since(started) != SilenceLimit {
			t.Errorf("got %q after %v", err, time.Since(started))
		}
	})
}

func TestACallWithoutAnAnswerEndsAsNoControl(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		dialer, _ := serve(t, near, true, echo)
		hungUp := make(chan struct{}) // a handler that ended with its context could answer before the socket closes
		listener, _ := serve(t, far, false, func(context.Context, Request) Reply {
			<-hungUp
			return Reply{}
		})
		if _, refusal := dialer.Call(t.Context(), Request{}); probe.ReasonOf(refusal) != probe.NoControl || !strings.Contains(refusal.Error(), "did not answer") {
			t.Errorf("with a stuck peer: %+v", refusal)
		}
		time.AfterFunc(time.Second/2, func() {
			listener.Close()
			close(hungUp)
		})
		if _, refusal := dialer.Call(t.Context(), Request{}); probe.ReasonOf(refusal) != probe.NoControl || !strings.Contains(refusal.Error(), "closed") {
			t.Errorf("with a peer that hangs up: %+v", refusal)
		}
	})
}

func TestRequestsBeyondTheLimitAreRefusedAsBusy(t *testing.T) {
	near, far := net.Pipe()
	dialer, _ := serve(t, near, true, echo)
	serve(t, far, false, hang)
	for range maxHandlers {
		dialer.Notify(Request{})
	}
	if _, refusal := dialer.Call(t.Context(), Request{}); probe.ReasonOf(refusal) != probe.Busy {
		t.Errorf("got %+v", refusal)
	}
}
