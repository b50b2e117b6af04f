package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/text/units"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	minInterval = 10 * time.Millisecond
	maxPaths    = 256
)

// specFields is the one table of the keys that fill a probe.Spec. Their ranges
// are the business of Spec.Validate.
func specFields(s *probe.Spec) []field {
	return []field{
		bind("kind", &s.Kind, parseWord[probe.Kind], asString).withHelp("What to measure: latency, bandwidth or cm."),
		bind("op", &s.Op, parseOp, asString).withHelp("Operation: write, read or send; for latency also send_imm, write_imm, fetch_add or cmp_swap."),
		bind("size", &s.Size, parseSize, formatSize).withHelp("Size of a message, such as 64 or 4KiB."),
		bindInt("samples", &s.Samples).withHelp("Latency: round trips to time."),
		bind("wait", &s.Wait, parseWord[probe.Wait], asString).withHelp("Latency: how to wait for a completion: auto, poll or event."),
		bind("inline", &s.Inline, parseInline, formatSize).withHelp("Latency: largest message to send inline; 0 for none."),
		bind("stall_threshold", &s.StallThreshold, parseStallThreshold, formatStallThreshold).withHelp("Latency: a sample this slow is a stall; auto derives it from the usual median."),
		bind("bytes", &s.Bytes, units.ParseSize, units.FormatSize).withHelp("Bandwidth: payload of a transfer, such as 32MiB."),
		bindDuration("max_duration", &s.MaxDuration).withHelp("Bandwidth: post no message after this long."),
		bindInt("qps", &s.QPs).withHelp("Bandwidth: queue pairs."),
		bindInt("depth", &s.Depth).withHelp("Bandwidth: most messages in flight."),
		bindInt("post_list", &s.PostList).withHelp("Bandwidth: messages chained in one post; 0 is a quarter of depth."),
		bindInt("read_depth", &s.ReadDepth).withHelp("Bandwidth, read: outstanding reads; 0 is the most that both devices allow."),
		bindInt("rx_depth", &s.RxDepth).withHelp("Bandwidth, send: receives that the responder keeps posted."),
		bindBool("bidirectional", &s.Bidirectional).withHelp("Bandwidth: transfer both ways at once."),
		bindBool("relaxed_ordering", &s.RelaxedOrdering).withHelp("Bandwidth: register memory with PCIe relaxed ordering."),
		bindBool("verify", &s.Verify).withHelp("Bandwidth: check the data that arrives."),
		bindInt("connections", &s.Connections).withHelp("CM: connections to make and close."),
		bindDuration("timeout", &s.Timeout).withHelp("Deadline for one sample, one pause in a transfer, or one connection."),
		bindInt("dscp", &s.DSCP).withHelp("DSCP of the probe's packets."),
		bindInt("service_level", &s.ServiceLevel).withHelp("InfiniBand service level."),
		bindInt("ack_timeout", &s.AckTimeout).withHelp("ACK timeout, as n in 4.096 µs × 2^n."),
		bindInt("retry_count", &s.RetryCount).withHelp("Retransmissions before a queue pair fails."),
	}
}

// scheduleFields are the single values that say when and where a probe runs.
func (p *Probe) scheduleFields() []field {
	return []field{
		bind("interval", &p.Interval, parseInterval, units.FormatDuration),
		bindBool("cross_rail", &p.CrossRail),
		bind("paths", &p.Paths, intFrom(1, maxPaths), strconv.Itoa),
	}
}

// settingFields are the single values that a probe and defaults both take.
func (p *Probe) settingFields() []field {
	return append(specFields(&p.Spec), p.scheduleFields()...)
}

func (p *Probe) field(key string) field {
	fields := p.settingFields()
	return fields[slices.IndexFunc(fields, func(f field) bool { return f.key == key })]
}

func parseWord[T ~string](text string) (T, error) {
	if text == "" {
		return "", errors.New("is empty; give it a value or leave it out")
	}
	word, err := parseName(strings.ToLower(text))
	return T(word), err
}

// parseOp also takes the spellings of verbs.h, such as IBV_WR_RDMA_WRITE_WITH_IMM.
func parseOp(text string) (probe.Op, error) {
	word, err := parseWord[string](text)
	if err != nil {
		return "", err
	}
	letters := strings.NewReplacer("_", "", "-", "", " ", "").Replace(word)
	for _, prefix := range []string{"ibvwr", "rdma", "atomic"} {
		letters = strings.TrimPrefix(letters, prefix)
	}
	switch letters {
	case "write", "read", "send":
		return probe.Op(letters), nil
	case "sendimm", "sendwithimm":
		return probe.SendImm, nil
	case "writeimm", "writewithimm":
		return probe.WriteImm, nil
	case "fetchadd", "fetchandadd":
		return probe.FetchAdd, nil
	case "cmpswap", "cmpandswap", "cmpandswp", "compareandswap":
		return probe.CmpSwap, nil
	}
	return probe.Op(word), nil
}

func parseInline(text string) (int, error) {
	switch on, err := parseBool(text); {
	case err != nil:
		return parseSize(text)
	case on:
		return probe.Defaults(probe.Latency, probe.Write).Inline, nil
	default:
		return 0, nil
	}
}

func parseStallThreshold(text string) (time.Duration, error) {
	if strings.EqualFold(text, "auto") {
		return 0, nil
	}
	return units.ParseDuration(text)
}

func formatStallThreshold(threshold time.Duration) string {
	if threshold == 0 {
		return "auto"
	}
	return units.FormatDuration(threshold)
}

func parseInterval(text string) (time.Duration, error) {
	interval, err := units.ParseDuration(text)
	if err == nil && interval < minInterval {
		err = fmt.Errorf("is %v; it must be at least %v", interval, minInterval)
	}
	return interval, err
}
