// Package hostlist expands Slurm-style host lists such as gpu[001-064,070].
package hostlist

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"unicode"
)

// MaxHosts is the most hosts that one list may stand for.
const MaxHosts = 65536

const (
	maxHostBytes = 300 // a DNS name and a port fit
	maxDigits    = 18  // an int64 holds any such number
)

var (
	errTooMany = fmt.Errorf("stands for more than %d hosts; check its ranges", MaxHosts)
	errTooLong = fmt.Errorf("has a name of more than %d bytes; shorten it", maxHostBytes)
)

// span is the numbers from first to last, padded with zeros to width digits.
type span struct {
	first, last int64
	width       int
}

// part is literal text and the brackets that follow it, if any.
type part struct {
	text  string
	spans []span
}

// pattern is one term of a list, such as r[1-4]n[01-16].
type pattern []part

// Expand returns the hosts of list in order, repeats included. Commas or white
// space separate its terms. An IPv6 address in brackets is kept as written.
func Expand(list string) ([]string, error) {
	patterns, total, err := parse(list)
	if err != nil {
		return nil, fmt.Errorf("host list %.80q %w", list, err)
	}
	hosts := make([]string, 0, total)
	name := make([]byte, 0, maxHostBytes)
	for _, p := range patterns {
		hosts = p.appendHosts(hosts, name)
	}
	return hosts, nil
}

func parse(list string) (patterns []pattern, total int64, err error) {
	for {
		list = strings.TrimLeftFunc(list, separates)
		if list == "" {
			break
		}
		p, rest, err := cutPattern(list)
		if err != nil {
			return nil, 0, err
		}
		list = rest
		count, err := p.count()
		if err != nil {
			return nil, 0, err
		}
		total += count
		if total > MaxHosts {
			return nil, 0, errTooMany
		}
		patterns = append(patterns, p)
	}
	if total == 0 {
		return nil, 0, errors.New("is empty; name a host, or several as in gpu[001-064]")
	}
	return patterns, total, nil
}

func separates(r rune) bool { return r == ',' || unicode.IsSpace(r) }

// cutPattern reads the term at the start of list.
func cutPattern(list string) (p pattern, rest string, err error) {
	for len(p) <= maxHostBytes {
		end := strings.IndexFunc(list, func(r rune) bool { return r == '[' || r == ']' || separates(r) })
		if end < 0 {
			end = len(list)
		}
		text, rest := list[:end], list[end:]
		if strings.HasPrefix(rest, "]") {
			return nil, "", errors.New(`has a "]" that closes nothing; write ranges as in gpu[001-064]`)
		}
		if !strings.HasPrefix(rest, "[") {
			return append(p, part{text: text}), rest, nil
		}
		inside, after, closed := strings.Cut(rest[1:], "]")
		if !closed || strings.Contains(inside, "[") {
			return nil, "", errors.New(`has a "[" that is not closed; write ranges as in gpu[001-064]`)
		}
		next := part{text: text}
		if len(p) == 0 && text == "" && isIPv6(inside) {
			next.text = "[" + inside + "]"
		} else if next.spans, err = parseSpans(inside); err != nil {
			return nil, "", err
		}
		p = append(p, next)
		list = after
	}
	return nil, "", errTooLong
}

func isIPv6(text string) bool {
	addr, err := netip.ParseAddr(text)
	return err == nil && addr.Is6() && !strings.ContainsFunc(text, separates)
}

func parseSpans(text string) ([]span, error) {
	var spans []span
	for item := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		from, to = strings.TrimSpace(from), strings.TrimSpace(to)
		first, firstOK := parseNumber(from)
		last, lastOK := parseNumber(to)
		switch {
		case !firstOK || !lastOK:
			return nil, fmt.Errorf("has %.40q in brackets; write numbers and ranges there, as in [001-064,070]",
				item)
		case first > last:
			return nil, fmt.Errorf("has the range %s-%s, which runs backwards; write %[2]s-%[1]s", from, to)
		case len(to) > len(from) && to[0] == '0':
			return nil, fmt.Errorf("pads only the end of %s-%s with zeros; pad both ends or neither", from, to)
		case len(spans) == MaxHosts:
			return nil, errTooMany
		}
		spans = append(spans, span{first, last, len(from)})
	}
	return spans, nil
}

func parseNumber(digits string) (int64, bool) {
	n, err := strconv.ParseUint(digits, 10, 63)
	return int64(n), err == nil && len(digits) <= maxDigits
}

// count returns how many hosts p stands for, or the limit that it breaks.
func (p pattern) count() (int64, error) {
	hosts := int64(1)
	longest := 0
	for _, part := range p {
		numbers := int64(0)
		digits := 0
		for _, s := range part.spans {
			numbers += s.last - s.first + 1
			if numbers > MaxHosts {
				return 0, errTooMany
			}
			digits = max(digits, s.width, len(strconv.FormatInt(s.last, 10)))
		}
		hosts *= max(numbers, 1)
		if hosts > MaxHosts {
			return 0, errTooMany
		}
		longest += len(part.text) + digits
	}
	if longest > maxHostBytes {
		return 0, errTooLong
	}
	return hosts, nil
}

// appendHosts appends each host of p after prefix, whose spare capacity it reuses.
func (p pattern) appendHosts(hosts []string, prefix []byte) []string {
	if len(p) == 0 {
		return append(hosts, string(prefix))
	}
	prefix = append(prefix, p[0].text...)
	if len(p[0].spans) == 0 {
		return p[1:].appendHosts(hosts, prefix)
	}
	for _, s := range p[0].spans {
		for n := s.first; n <= s.last; n++ {
			hosts = p[1:].appendHosts(hosts, fmt.Appendf(prefix, "%0*d", s.width, n))
		}
	}
	return hosts
}
