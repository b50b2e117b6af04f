package probe

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// SettingError is one setting of a [Spec] that cannot be run.
type SettingError struct {
	Key     string // the config key
	Problem string // the cause and the remedy, which follow Key in the message
}

func (e *SettingError) Error() string { return e.Key + " " + e.Problem }

const (
	maxSize       = 1 << 30
	maxSamples    = 1_000_000
	maxQueueDepth = 16384
	maxQueuePairs = 256
	maxConnection = 4096
	maxTimeout    = time.Minute
)

var opsOfKind = map[Kind][]Op{
	Latency:   {Write, Read, Send, SendImm, WriteImm, FetchAdd, CmpSwap},
	Bandwidth: {Write, Read, Send},
	CM:        nil,
}

// Uses reports whether the setting with this config key has any effect on a
// probe of s's kind and operation.
func (s Spec) Uses(key string) bool {
	switch key {
	case "kind", "timeout", "dscp", "service_level", "ack_timeout", "retry_count":
		return true
	case "op", "size":
		return s.Kind != CM
	case "samples", "wait", "stall_threshold":
		return s.Kind == Latency
	case "inline":
		return s.Kind == Latency && s.Op.inlines()
	case "bytes", "max_duration", "qps", "depth", "post_list", "bidirectional", "relaxed_ordering", "verify":
		return s.Kind == Bandwidth
	case "read_depth":
		return s.Kind == Bandwidth && s.Op == Read
	case "rx_depth":
		return s.Kind == Bandwidth && s.Op == Send
	case "connections":
		return s.Kind == CM
	default:
		return false
	}
}

// Validate returns nil, or every [SettingError] of s joined by [errors.Join].
func (s Spec) Validate() error {
	ops, known := opsOfKind[s.Kind]
	if !known {
		return errors.Join(notOneOf("kind", s.Kind, []Kind{Latency, Bandwidth, CM}))
	}
	var problems []error
	check := func(key string, ok bool, problem string, args ...any) {
		if !ok && s.Uses(key) {
			problems = append(problems, &SettingError{key, fmt.Sprintf(problem, args...)})
		}
	}
	within := func(key string, value, low, high int, hint string) {
		check(key, low <= value && value <= high, "is %d; it must be from %d to %d%s", value, low, high, hint)
	}
	lasts := func(key string, value time.Duration) {
		check(key, value >= time.Millisecond && value <= maxTimeout,
			"is %v; it must be from 1ms to %v", value, maxTimeout)
	}

	if s.Uses("op") && !slices.Contains(ops, s.Op) {
		problems = append(problems, notOneOf("op", s.Op, ops))
	}
	if waits := []Wait{WaitAuto, WaitPoll, WaitEvent}; s.Uses("wait") && !slices.Contains(waits, s.Wait) {
		problems = append(problems, notOneOf("wait", s.Wait, waits))
	}
	if s.Op.Atomic() {
		check("size", s.Size == atomicSize,
			"is %d; %s always moves %d bytes, so leave it out", s.Size, s.Op, atomicSize)
	} else {
		within("size", s.Size, 1, maxSize, " (1GiB)")
	}
	lasts("timeout", s.Timeout)
	within("dscp", s.DSCP, 0, 63, dscpHint(s.DSCP))
	within("service_level", s.ServiceLevel, 0, 15, "")
	within("ack_timeout", s.AckTimeout, 1, 31, "; the timeout is 4.096 µs × 2 to that power")
	within("retry_count", s.RetryCount, 0, 7, "")
	within("samples", s.Samples, 1, maxSamples, "")
	within("inline", s.Inline, 0, 4096, "")
	check("stall_threshold", s.StallThreshold >= 0,
		"is negative; leave it out to derive it from the link's usual latency")
	check("bytes", s.Bytes >= int64(s.Size),
		"is %d, less than one message of %d; raise it or lower size", s.Bytes, s.Size)
	lasts("max_duration", s.MaxDuration)
	within("qps", s.QPs, 1, maxQueuePairs, "")
	within("depth", s.Depth, 1, maxQueueDepth, "")
	within("post_list", s.PostList, 0, max(s.Depth, 1), ", which is depth")
	within("read_depth", s.ReadDepth, 0, 255, "")
	within("rx_depth", s.RxDepth, 1, maxQueueDepth, "")
	within("connections", s.Connections, 1, maxConnection, "")
	return errors.Join(problems...)
}

// Normalized returns s without the settings that it does not use, which Validate
// ignores. If s is not valid, the error has the reason Unsupported.
func (s Spec) Normalized() (Spec, error) {
	if s.Kind != Latency {
		s.Samples, s.Wait, s.Inline, s.StallThreshold = 0, "", 0, 0
	}
	if s.Kind != Bandwidth {
		s.Bytes, s.MaxDuration, s.QPs, s.Depth, s.PostList = 0, 0, 0, 0, 0
		s.Bidirectional, s.RelaxedOrdering, s.Verify = false, false, false
	}
	if s.Kind == CM {
		s.Op, s.Size = "", 0
	}
	optional := map[string]*int{
		"inline": &s.Inline, "read_depth": &s.ReadDepth, "rx_depth": &s.RxDepth, "connections": &s.Connections,
	}
	for key, value := range optional {
		if !s.Uses(key) {
			*value = 0
		}
	}
	if err := s.Validate(); err != nil {
		return s, Errorf(Unsupported, "%s", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return s, nil
}

// dscpHint catches a whole ToS byte given where its upper six bits are wanted.
func dscpHint(value int) string {
	if value < 64 || value > 255 {
		return ""
	}
	return fmt.Sprintf("; if %d is a ToS or traffic class, write %d", value, value>>2)
}

func notOneOf[T ~string](key string, value T, allowed []T) *SettingError {
	names := make([]string, len(allowed))
	for i, name := range allowed {
		names[i] = string(name)
	}
	return &SettingError{key, fmt.Sprintf("is %q; it must be one of %s", value, strings.Join(names, ", "))}
}
