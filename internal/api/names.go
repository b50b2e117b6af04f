package api

import (
	"encoding/hex"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/text/hostlist"
)

const portLabel = `(?:local|remote|port|base|[sdr])?[ _]?(gids?|guid|lid)`

var (
	// spacedLabel matches "remoteGid ::1", "Base lid: 5" and ibv_devinfo's "GID[  0]: fe80::1".
	spacedLabel = regexp.MustCompile(`(?i)(^|[\s,])` + portLabel + `(?:\[\s*\d+\])?[:=]?\s+([\d:]|[0-9a-f]+:)`)
	// processPrefix matches the [HOST:PID] that starts a line of Open MPI or UCX.
	processPrefix = regexp.MustCompile(`\[([\w.-]+(?::\d+){1,3})\]`)
	urlScheme     = regexp.MustCompile(`\w+://`)
)

// splitNodes reads a host list whose hosts may be written as jobs log them.
// Joining the result with commas and splitting it again changes nothing.
func splitNodes(list string) ([]string, error) {
	list = spacedLabel.ReplaceAllString(list, "$1$2=$3")
	list = processPrefix.ReplaceAllString(list, "$1")
	return hostlist.Expand(urlScheme.ReplaceAllString(list, ""))
}

// loggedName is a node or a port, as a job or a tool prints it.
type loggedName struct {
	// key is a canonical name or address, or the result of lidKey or guidKey.
	key    string
	device string
	// A GID stands for RDMA traffic to that very address. A socket's address only identifies its host.
	isGID, isSocket bool
}

var (
	labelled = regexp.MustCompile(`^` + portLabel + `(.+)$`)
	// trailingNumber matches a port in NCCL's or the usual form, and a process or thread ID.
	trailingNumber = regexp.MustCompile(`(<\d+>|:\d+):?$`)
	guidSyntax     = regexp.MustCompile(`^(0x[0-9a-f]{16}|([0-9a-f]{4}:){3}[0-9a-f]{4})$`)
)

// parseLoggedName takes what it does not recognise for a host name.
func parseLoggedName(text string) loggedName {
	text = strings.ToLower(text)
	if name, ok := parsePortName(text); ok {
		return name
	}
	var name loggedName
	text, name.device, _ = strings.Cut(text, "@") // as Mooncake names a NIC
	for {
		if address, ok := parseAddress(text); ok {
			name.key, name.isGID = canonicalAddress(address), address.Is4In6() && !name.isSocket
			return name
		}
		shorter := trailingNumber.ReplaceAllString(text, "")
		if shorter == text {
			name.key = canonical(strings.TrimSuffix(text, ":"))
			return name
		}
		text, name.isSocket = shorter, true
	}
}

// parseAddress also takes an address in brackets, or with a prefix length.
func parseAddress(text string) (netip.Addr, bool) {
	if prefix, err := netip.ParsePrefix(text); err == nil {
		return prefix.Addr(), true
	}
	address, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"))
	// A zone may hold any text, and so would swallow the port.
	return address, err == nil && !strings.ContainsAny(address.Zone(), ":<]")
}

// parsePortName reads a GID, GUID or LID that its label or its form shows to be one.
func parsePortName(text string) (loggedName, bool) {
	label, value := "", text
	if match := labelled.FindStringSubmatch(text); match != nil {
		label, value = match[1], strings.TrimPrefix(match[2], "=")
		if !strings.HasPrefix(value, "::") {
			value = strings.TrimPrefix(value, ":")
		}
	}
	if label == "lid" {
		lid, err := strconv.ParseUint(value, 0, 16)
		return loggedName{key: lidKey(int(lid))}, err == nil && strings.ContainsAny(text, "=:")
	}
	if guidSyntax.MatchString(value) {
		guid, err := hex.DecodeString(withoutPunctuation(value))
		return loggedName{key: guidKey(guid)}, err == nil
	}
	gid, ok := parseGIDBytes(value)
	if !ok && label != "" {
		gid, ok = parseAddress(value)
	}
	return loggedName{key: canonicalAddress(gid), isGID: true}, ok
}

func withoutPunctuation(digits string) string {
	return strings.ReplaceAll(strings.TrimPrefix(digits, "0x"), ":", "")
}

// parseGIDBytes reads 16 bytes in hexadecimal, with or without colons, or in decimal as perftest prints them.
// A decimal GID has a byte of three digits, since it starts with fe80, fd or 2001, or holds ffff.
func parseGIDBytes(text string) (netip.Addr, bool) {
	fields := strings.Split(text, ":")
	if raw, err := hex.DecodeString(withoutPunctuation(text)); err == nil && len(raw) == 16 && len(fields) != 8 {
		return netip.AddrFromSlice(raw)
	}
	var raw []byte
	for _, field := range fields {
		number, err := strconv.ParseUint(field, 10, 8)
		if err != nil {
			return netip.Addr{}, false
		}
		raw = append(raw, byte(number))
	}
	gid, _ := netip.AddrFromSlice(raw)
	return gid, gid.Is6()
}

// These keys have a space, which no host of a list has.
func lidKey(lid int) string      { return fmt.Sprint("lid ", lid) }
func guidKey(guid []byte) string { return "guid " + hex.EncodeToString(guid) }

// IsHostName reports whether text names a node as a peer list would, and not by an address or a port.
func IsHostName(text string) bool {
	name := parseLoggedName(text)
	return !isAddress(name.key) && !strings.Contains(name.key, " ") && name.device == ""
}

func isAddress(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil
}

// canonical returns the canonical form of a name or an address. An IPv4 address and its GID have the same.
func canonical(node string) string {
	if address, err := netip.ParseAddr(node); err == nil {
		return canonicalAddress(address)
	}
	return strings.TrimSuffix(strings.ToLower(node), ".")
}

func canonicalAddress(address netip.Addr) string { return address.Unmap().WithZone("").String() }

func shortName(name string) string {
	if isAddress(name) {
		return name
	}
	short, _, _ := strings.Cut(name, ".")
	return short
}
