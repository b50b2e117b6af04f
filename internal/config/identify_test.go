package config

import (
	"net/netip"
	"testing"
)

func TestNodeFindsItselfAmongThePeers(t *testing.T) {
	loopback, own := netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("192.0.2.1")
	for name, test := range map[string]struct {
		text, hostname, want string
		needsDNS             bool
	}{
		"node wins":             {"node: B\npeers: [a, {name: b, group: g}]", "a", "b/g", false},
		"node need not be peer": {"node: z\npeers: [a, 192.0.2.1]", "a", "z/", false},
		"FQDN of a short name":  {"peers: [192.0.2.1, a]", "A.example", "a/", false},
		"short name of an FQDN": {"peers: [b.example, a.example]", "a", "a.example/", false},
		"host name as address":  {"peers: [{name: x, address: a}]", "a", "x/", false},
		"listen address":        {"control: {listen: 127.0.0.2}\npeers: 127.0.0.[1-3]", "h", "127.0.0.2/", false},
		"daemons on one host": {"control: {listen: 2}\npeers: [{name: 'n[1-2]', address: '127.0.0.1:[1-2]'}]",
			"h", "n2/", false},
		"literal before DNS":  {"peers: [alias, 192.0.2.1]", "h", "192.0.2.1/", false},
		"DNS last":            {"peers: [b, alias]", "h", "alias/", true},
		"name in two domains": {"peers: [a.x, {name: a.y, address: 192.0.2.1}]", "a", "a.y/", false},
		"not listed":          {"peers: [b]", "h.example", "h/", true},
		"another domain":      {"peers: [a.x]", "a.y", "a.y/", true},
	} {
		t.Run(name, func(t *testing.T) {
			usedDNS := false
			c := mustParse(t, test.text)
			self := c.Identify(test.hostname, []netip.Addr{loopback, own}, func(host string) []netip.Addr {
				usedDNS = true
				return map[string][]netip.Addr{"alias": {own}}[host]
			})
			expectEqual(t, self.Name+"/"+self.Group, test.want)
			expectEqual(t, usedDNS, test.needsDNS)
		})
	}
}

func TestALargeFleetCostsFewLookups(t *testing.T) {
	c, own := mustParse(t, "peers: gpu[00001-10000]-mgmt.example"), netip.MustParseAddr("192.0.2.1")
	for hostname, want := range map[string]struct {
		Name    string
		Lookups int
	}{
		"gpu09001": {"gpu09001-mgmt.example", 1},
		"node9001": {"gpu09001-mgmt.example", 1},
		"login":    {"login", maxLookups},
	} {
		got := want
		got.Lookups = 0
		got.Name = c.Identify(hostname, []netip.Addr{own}, func(host string) []netip.Addr {
			got.Lookups++
			return map[string][]netip.Addr{"gpu09001-mgmt.example": {own}}[host]
		}).Name
		expectEqual(t, got, want)
	}
}
