package config

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

var (
	dnsName = regexp.MustCompile(`^\w[\w-]*(\.[\w-]+)*\.?$`)
	// A resolver would read 10.1 or 010.0.0.1 as some other address.
	digitsAndDots = regexp.MustCompile(`^[\d.]+$`)
)

// parseIP reads an IP address, with or without brackets.
func parseIP(text string) (netip.Addr, bool) {
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	addr, err := netip.ParseAddr(text)
	return addr.Unmap(), err == nil && (addr.Zone() == "" || dnsName.MatchString(addr.Zone()))
}

// parseAddress reads HOST, HOST:PORT or :PORT. A part that is left out is returned as zero.
func parseAddress(text string) (host string, port uint16, err error) {
	host = text
	if _, isIP := parseIP(text); !isIP && strings.Contains(text, ":") {
		var portText string
		host, portText, err = net.SplitHostPort(text)
		if err != nil || strings.Contains(text, "/") {
			return "", 0, notAnAddress(text)
		}
		port, err = parsePort(portText)
		if err != nil {
			return "", 0, fmt.Errorf("%.80q has no valid port; end it in a number from 1 to 65535", text)
		}
	}
	if addr, isIP := parseIP(host); isIP {
		return addr.String(), port, nil
	}
	if host != "" && (len(host) > maxNameBytes || !dnsName.MatchString(host) || digitsAndDots.MatchString(host)) {
		return "", 0, notAnAddress(text)
	}
	return host, port, nil
}

func notAnAddress(text string) error {
	return fmt.Errorf(`%.80q is not a host name or IP address; `+
		`write it as in gpu001, 192.0.2.9:14792 or "[2001:db8::9]:14792"`, text)
}

func parsePort(text string) (uint16, error) {
	port, err := between(1, 65535).parse(text)
	return uint16(port), err
}

func formatAddress(host string, port uint16) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}
