package probe

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

func TestValidateNamesTheSettingAtFault(t *testing.T) {
	for _, c := range []struct {
		kind  Kind
		op    Op
		spoil func(*Spec)
		want  string
	}{
		{CM, "", func(s *Spec) { s.Kind = "ping" }, `kind is "ping"; it must be one of latency, bandwidth, cm`},
		{Bandwidth, Write, func(s *Spec) { s.Op = SendImm }, `op is "send_imm"`},
		{Latency, Write, func(s *Spec) { s.Wait = "" }, "wait is"},
		{Latency, Write, func(s *Spec) { s.Size = 0 }, "size is 0"},
		{Latency, FetchAdd, func(s *Spec) { s.Size = 64 }, "size is 64; fetch_add always moves 8"},
		{Latency, Write, func(s *Spec) { s.Samples = maxSamples + 1 }, "samples is"},
		{Latency, Write, func(s *Spec) { s.Timeout = 0 }, "timeout is"},
		{Latency, Write, func(s *Spec) { s.DSCP = 104 }, "dscp is 104; it must be from 0 to 63; if 104 is a ToS or traffic class, write 26"},
		{Latency, Write, func(s *Spec) { s.AckTimeout = 0 }, "ack_timeout is"},
		{Bandwidth, Write, func(s *Spec) { s.Bytes = 1 }, "bytes is"},
		{Bandwidth, Write, func(s *Spec) { s.MaxDuration = time.Hour }, "max_duration is"},
		{Bandwidth, Write, func(s *Spec) { s.QPs = maxQueuePairs + 1 }, "qps is"},
		{Bandwidth, Write, func(s *Spec) { s.PostList = s.Depth + 1 }, "post_list is"},
		{Bandwidth, Send, func(s *Spec) { s.RxDepth = 0 }, "rx_depth is"},
		{CM, "", func(s *Spec) { s.Connections = 0 }, "connections is"},
	} {
		spec := Defaults(c.kind, c.op)
		testkit.Check(t, spec.Validate())
		c.spoil(&spec)
		var setting *SettingError
		if err := spec.Validate(); !errors.As(err, &setting) || !strings.HasPrefix(err.Error(), c.want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v; want one error that begins %q", err, c.want)
		}
	}
}

func TestEveryOperationHasACodeInTheLoops(t *testing.T) {
	for _, op := range opsOfKind[Latency] {
		if operations[op].needs == 0 {
			t.Errorf("%s is missing from operations", op)
		}
	}
}

func TestNormalizedClearsWhatValidateIgnores(t *testing.T) {
	for _, want := range []Spec{Defaults(Latency, Read), Defaults(Bandwidth, Write), Defaults(CM, "")} {
		spec := want
		for key, value := range map[string]*int{
			"size": &spec.Size, "samples": &spec.Samples, "inline": &spec.Inline, "qps": &spec.QPs, "depth": &spec.Depth,
			"post_list": &spec.PostList, "read_depth": &spec.ReadDepth, "rx_depth": &spec.RxDepth, "connections": &spec.Connections,
		} {
			if !spec.Uses(key) {
				*value = 1 << 40
			}
		}
		spec.Bidirectional, spec.Verify = !spec.Uses("bidirectional"), !spec.Uses("verify")
		if got, err := spec.Normalized(); got != want || err != nil {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

func TestErrorCountsAsFailuresOrASkipByItsCause(t *testing.T) {
	for cause, want := range map[error]struct {
		reason   Reason
		failures int
	}{
		transport.ErrUnsupported: {Unsupported, 0}, transport.ErrNoResources: {NoResources, 0},
		transport.ErrRejected: {Rejected, 5}, transport.ErrUnreachable: {Unreachable, 5},
		context.DeadlineExceeded: {Timeout, 5}, errors.New("other"): {LocalError, 5},
	} {
		result := Failed(latency(Write, 5), fmt.Errorf("connect: %w", cause))
		wantOutcome(t, &result, want.failures, want.failures, want.reason)
		if want.reason.Skip() != (want.failures == 0) {
			t.Errorf("%s: Skip is %v", want.reason, want.reason.Skip())
		}
	}
}
