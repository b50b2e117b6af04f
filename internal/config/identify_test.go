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

func TestARunningNodeKeepsItsNameUnlessTheListGivesItAnother(t *testing.T) {
	own := []netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("198.51.100.1")}
	for name, test := range map[string]struct{ before, after, want string }{
		"dropped from the list":    {"peers: [192.0.2.1, b]", "peers: [b]", "192.0.2.1/"},
		"dropped from its group":   {"peers: [{name: a, address: 192.0.2.1, group: g}]", "peers: [b]", "a/"},
		"DNS has gone down":        {"peers: [alias]", "peers: [b, {name: alias, group: g}]", "alias/g"},
		"another address is added": {"peers: [192.0.2.1]", "peers: [198.51.100.1, 192.0.2.1]", "192.0.2.1/"},
		"listed at last":           {"peers: [b]", "peers: [b, 192.0.2.1]", "192.0.2.1/"},
		"its name has moved":       {"peers: [{name: a, address: 192.0.2.1}]", "peers: [{name: a, address: b}]", "h/"},
		"node is taken out":        {"node: z\npeers: [b]", "peers: [b]", "h/"},
	} {
		before, after := mustParse(t, test.before), mustParse(t, test.after)
		self := before.Identify("h", own, func(host string) []netip.Addr {
			return map[string][]netip.Addr{"alias": own}[host]
		})
		self = after.Reidentify(before, self, func() Peer { return after.Identify("h", own, nil) })
		if got := self.Name + "/" + self.Group; got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
