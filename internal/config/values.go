package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/text/units"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// syntax says how one type of value is read and written.
type syntax[T comparable] struct {
	parse  func(text string) (T, error) // the error follows the key's name
	format func(T) string               // returns "" for a value that is not set
}

var (
	integer    = between(math.MinInt, math.MaxInt)
	boolean    = syntax[bool]{parseBool, strconv.FormatBool}
	positive   = syntax[float64]{parsePositive, formatFloat}
	share      = syntax[float64]{units.ParseShare, units.FormatShare}
	rate       = syntax[float64]{units.ParseRate, units.FormatRate}
	duration   = syntax[time.Duration]{units.ParseDuration, units.FormatDuration}
	interval   = syntax[time.Duration]{parseInterval, units.FormatDuration}
	size64     = syntax[int64]{units.ParseSize, units.FormatSize}
	size       = syntax[int]{parseSize, func(n int) string { return units.FormatSize(int64(n)) }}
	inlineSize = syntax[int]{parseInline, size.format}
	fanout     = zeroAs("all", syntax[int]{parseFanout, strconv.Itoa})
	mtu        = syntax[int]{parseMTU, strconv.Itoa}
	portNumber = syntax[uint16]{parsePort, func(port uint16) string { return fmt.Sprint(port) }}
	pkey       = syntax[uint16]{parsePKey, func(pkey uint16) string { return fmt.Sprintf("0x%04x", pkey) }}
	subnet     = syntax[netip.Prefix]{parseSubnet, netip.Prefix.String}
	operation  = nameBy(parseOp)
)

func nameBy[T ~string](parse func(string) (T, error)) syntax[T] {
	return syntax[T]{parse, func(name T) string { return string(name) }}
}

// word is a name in lower case, whose choices [probe.Spec.Validate] checks.
func word[T ~string]() syntax[T] {
	return nameBy(func(text string) (T, error) {
		if text == "" {
			return "", errors.New("is empty; give it a value or leave it out")
		}
		word, err := parseName(strings.ToLower(text))
		return T(word), err
	})
}

func oneOf(choices ...string) syntax[string] {
	return nameBy(func(text string) (string, error) {
		if choice := strings.ToLower(text); slices.Contains(choices, choice) {
			return choice, nil
		}
		return "", fmt.Errorf("is %.80q; it must be one of %s", text, strings.Join(choices, ", "))
	})
}

func between(low, high int) syntax[int] {
	parse := func(text string) (int, error) {
		n, err := units.ParseInt(text)
		if err == nil && (n < int64(low) || n > int64(high)) {
			err = fmt.Errorf("is %d; it must be from %d to %d", n, low, high)
		}
		return int(n), err
	}
	return syntax[int]{parse, strconv.Itoa}
}

// optional is a whole number for which zero differs from not set.
func optional(parse func(string) (int, error)) syntax[*int] {
	parsePointer := func(text string) (*int, error) {
		n, err := parse(text)
		return &n, err
	}
	return unlessZero(syntax[*int]{parsePointer, func(n *int) string { return strconv.Itoa(*n) }})
}

// unlessZero leaves the zero value out of the effective config.
func unlessZero[T comparable](s syntax[T]) syntax[T] {
	return syntax[T]{s.parse, zeroAs("", s).format}
}

// zeroAs spells the zero value as a word, such as auto.
func zeroAs[T comparable](word string, s syntax[T]) syntax[T] {
	var zero T
	parse := func(text string) (T, error) {
		if strings.EqualFold(text, word) {
			return zero, nil
		}
		return s.parse(text)
	}
	format := func(value T) string {
		if value == zero {
			return word
		}
		return s.format(value)
	}
	return syntax[T]{parse, format}
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("is %.80q; it must be true or false", text)
}

func parsePositive(text string) (float64, error) {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || !(n > 0) || math.IsInf(n, 0) {
		return 0, fmt.Errorf("is %.80q; it must be a finite number above 0", text)
	}
	return n, nil
}

func formatFloat(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

func parseSize(text string) (int, error) {
	size, err := units.ParseSize(text)
	return int(min(size, math.MaxInt)), err
}

func parseSeconds(text string) (float64, error) {
	d, err := units.ParseDuration(text)
	if err == nil && d == 0 {
		err = errors.New("is zero; write a time above 0")
	}
	return float64(d) / 1e9, err
}

func parseInterval(text string) (time.Duration, error) {
	const shortest = 10 * time.Millisecond
	interval, err := units.ParseDuration(text)
	if err == nil && interval < shortest {
		err = fmt.Errorf("is %v; it must be at least %v", interval, shortest)
	}
	return interval, err
}

func parseFanout(text string) (int, error) {
	fanout, err := between(1, maxPeers).parse(text)
	if err != nil {
		return 0, fmt.Errorf("is %.80q; write all, or a number of peers from 1 to %d", text, maxPeers)
	}
	return fanout, nil
}

func parseSecretPath(path string) (string, error) {
	if path != "" && !filepath.IsAbs(path) {
		return "", errors.New("is not an absolute path; " +
			"give the path of a file that holds the secret, never the secret itself")
	}
	return path, nil
}

// opSpellings has each operation by its letters, in our spelling and in that of verbs.h.
var opSpellings = map[string]probe.Op{
	"write": probe.Write, "read": probe.Read, "send": probe.Send,
	"sendimm": probe.SendImm, "sendwithimm": probe.SendImm,
	"writeimm": probe.WriteImm, "writewithimm": probe.WriteImm,
	"fetchadd": probe.FetchAdd, "fetchandadd": probe.FetchAdd,
	"cmpswap": probe.CmpSwap, "cmpandswap": probe.CmpSwap, "cmpandswp": probe.CmpSwap, "compareandswap": probe.CmpSwap,
}

// notOpLetters matches separators, and the prefixes of names such as IBV_WR_RDMA_WRITE.
var notOpLetters = regexp.MustCompile(`^(ibv[_ -]*wr)?[_ -]*(rdma)?[_ -]*(atomic)?|[_ -]`)

func parseOp(text string) (probe.Op, error) {
	op, err := word[probe.Op]().parse(text)
	return cmp.Or(opSpellings[notOpLetters.ReplaceAllString(string(op), "")], op), err
}

// parseInline takes a size, or true for the default size and false for none.
func parseInline(text string) (int, error) {
	on, err := parseBool(text)
	switch {
	case err != nil:
		return parseSize(text)
	case on:
		return probe.Defaults(probe.Latency, probe.Write).Inline, nil
	}
	return 0, nil
}

func parseDevice(text string) (string, error) {
	const kernelLimit = 63 // bytes in the name of an RDMA device
	if len(text) > kernelLimit || strings.ContainsAny(text, ":/,^= "+wildcards) {
		return "", fmt.Errorf("%.80q is not the name of one RDMA device; "+
			`write it as in device: mlx5_0, with port: 1 apart, or several as in "mlx5_[0-7]"`, text)
	}
	return parseName(text)
}

const wildcards = "*?[]{}"

func parseInterface(text string) (string, error) {
	if strings.ContainsAny(text, "/, "+wildcards) {
		return "", fmt.Errorf(`%.80q is not the name of one interface; write it as in eth2, or several as in "eth[2-5]"`, text)
	}
	return parseName(text)
}

var providerName = regexp.MustCompile(`^\w{1,32}(;\w{1,32})?$`)

func parseProvider(text string) (string, error) {
	if !providerName.MatchString(text) {
		return "", fmt.Errorf(`%.80q is not one provider; write it as in efa, or "verbs;ofi_rxm"`, text)
	}
	return strings.ToLower(text), nil
}

func parseSubnet(text string) (netip.Prefix, error) {
	if addr, isIP := parseIP(text); isIP {
		return addr.Prefix(addr.BitLen())
	}
	subnet, err := netip.ParsePrefix(strings.NewReplacer("[", "", "]", "").Replace(text))
	if err != nil {
		return subnet, fmt.Errorf("%.80q is not a subnet; write it as in 192.0.2.0/24 or 2001:db8::/64", text)
	}
	return subnet.Masked(), nil
}

var pciAddress = regexp.MustCompile(`^(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])$`)

func parsePCI(text string) (string, error) {
	match := pciAddress.FindStringSubmatch(strings.ToLower(text))
	if match == nil {
		return "", fmt.Errorf("%.80q is not a PCI address; write it as in 0000:3b:00.0", text)
	}
	// nvidia-smi pads the domain to eight digits, and lspci leaves it out.
	return fmt.Sprintf("%04s:%s", strings.TrimLeft(match[1], "0"), match[2]), nil
}

// Interface names such as ib0.8001 spell a pkey in hexadecimal without 0x.
var bareHexPKey = regexp.MustCompile(`^8\d{3}$`)

func parsePKey(text string) (uint16, error) {
	const membershipBit = 0x8000
	if bareHexPKey.MatchString(text) {
		return 0, fmt.Errorf("%q is ambiguous, as it may be decimal or hexadecimal; write it as in 0x%[1]s", text)
	}
	pkey, err := between(1, math.MaxUint16).parse(text)
	if err != nil || pkey == membershipBit {
		return 0, fmt.Errorf("%.80q is not a partition key; write its value, not its index, as in 0x8001", text)
	}
	return uint16(pkey), nil
}

func parseMTU(text string) (int, error) {
	mtu, err := parseSize(text)
	if err != nil || !slices.Contains([]int{256, 512, 1024, 2048, 4096}, mtu) {
		return 0, fmt.Errorf("%.80q is not an RDMA path MTU; write 256, 512, 1024, 2048 or 4096", text)
	}
	return mtu, nil
}
