package api

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

// namedFleet has two nodes that probe each other on r0 and ib, and a silent one.
func namedFleet() *Snapshot {
	bundles := []Bundle{{Rail: "r0"}, {Rail: "ib"}}
	return &Snapshot{Nodes: []Node{
		{Name: "a", Report: &Report{
			Aliases: []string{"172.17.0.1"}, Peers: []Peer{{Name: "n3"}}, Bundles: bundles,
			Rails: []Rail{
				{Name: "r0", Addresses: []string{"192.0.2.1", "198.18.10.1", "::ffff:192.0.2.1"}},
				{Name: "ib", Addresses: []string{"fe80::2:c903:a1:1"}, LID: 4},
				{Name: "front", Addresses: []string{"192.0.2.99"}, LID: 4},
			},
		}},
		{Name: "n3", Aliases: []string{"n3-mgmt.example", "203.0.113.3"}, Report: &Report{
			Aliases: []string{"172.17.0.1", "198.51.100.3", "dgx-c.example"}, Peers: []Peer{{Name: "a"}}, Bundles: bundles,
			Rails: []Rail{
				{
					Name: "r0", Device: "mlx5_0", Addresses: []string{"198.18.10.3", "192.0.2.3", "fd00::3"},
					Probed: []string{"192.0.2.3", "fd00::3"}, OtherGIDs: []string{"fe80::5054:ff:fe00:3", "::ffff:198.18.20.3"},
				},
				{Name: "ib", Device: "mlx5_1", Addresses: []string{"fe80::2:c903:a1:b2c3"}, LID: 17},
				{Name: "front", Device: "mlx5_2", Addresses: []string{"203.0.113.3"}, OtherGIDs: []string{"fe80::33"}},
			},
		}},
		{Name: "silent", Aliases: []string{"203.0.113.4"}},
	}}
}

// loggedNames has what each text stands for. An exclamation mark follows what is not probed.
var loggedNames = map[string]string{
	"n3:4711:4790":           "n3",
	"[N3:4711:0:4790]":       "n3",
	"[n3.example:4711]":      "n3",
	"n3:":                    "n3",
	"n3-mgmt":                "n3",
	"dgx-c":                  "n3",
	"dgx-c.example:29500":    "n3",
	"203.0.113.3":            "n3",
	"203.0.113.3<54862>":     "n3",
	"198.51.100.3<54862>":    "n3",
	"[::ffff:203.0.113.3]:1": "n3",
	"tcp://203.0.113.3:2950": "n3",
	"203.0.113.4<1>":         "silent",

	"192.0.2.3:12345":            "n3 r0",
	"192.0.2.3/24":               "n3 r0",
	"remoteGids::ffff:192.0.2.3": "n3 r0",
	"remoteGid ::ffff:192.0.2.3": "n3 r0",
	"dgid=::ffff:192.0.2.3":      "n3 r0",
	"remoteGidsfd00::3":          "n3 r0",
	"[fd00::3]:12345":            "n3 r0",
	"fd00::3<54862>":             "n3 r0",
	"fe80::5054:ff:fe00:3":       "n3 r0",

	"fe80::5054:ff:fe00:3%eth0<54862>":                        "n3 r0",
	"GID[  0]:\tfe80:0000:0000:0000:5054:00ff:fe00:0003":      "n3 r0",
	"00:00:00:00:00:00:00:00:00:00:ff:ff:c0:00:02:03":         "n3 r0",
	"00000000000000000000FFFFC0000203":                        "n3 r0",
	"GID: 00:00:00:00:00:00:00:00:00:00:255:255:192:00:02:03": "n3 r0",

	"0x0002c90300a1b2c3":            "n3 ib",
	"Port GUID: 0x0002c90300a1b2c3": "n3 ib",
	"0002:c903:00a1:b2c3":           "n3 ib",
	"rlid 17":                       "n3 ib",
	"dlid=17":                       "n3 ib",
	"LID 0x11":                      "n3 ib",
	"192.0.2.3:12345@mlx5_1":        "n3 ib",
	"dlid=4":                        "a ib, a front!",

	"::ffff:198.18.10.3": "n3 r0!",
	"198.18.10.3:12345":  "n3 r0!",
	"198.18.20.3":        "n3 r0!",
	"::ffff:203.0.113.3": "n3 front!",
	"fe80::33":           "n3 front!",
	"n3@mlx5_2":          "n3 front!",
	"n3@mlx5_9":          "n3!",
	"198.51.100.3":       "n3!",
	"192.0.2.1":          "a r0", // a's report is of the first release, and does not say which address is probed
	"198.18.10.1":        "a r0!",

	"172.17.0.1<1>": "",
	"192.0.2.30":    "",
	"n30:1":         "",
	"lid17":         "",
	"dlid=18":       "",
}

func TestANodeIsFoundByWhatJobsAndToolsPrintForIt(t *testing.T) {
	for text, want := range loggedNames {
		typed, err := ParseQueryAt(text, "", "", time.Now())
		testkit.Check(t, err)
		sent, err := ParseQuery(typed.Values(), time.Now())
		testkit.Check(t, err)
		_, placed, unplaced := namedFleet().place(sent.Nodes)
		var got []string
		for _, p := range placed {
			got = append(got, p.Place()+map[bool]string{true: "!"}[p.Unprobed])
		}
		if strings.Join(got, ", ") != want || (len(unplaced) > 0) != (want == "") {
			t.Errorf("%q is %q and not %q, want %q", text, got, unplaced, want)
		}
	}
}

func TestLoggedNamesMixWithHostLists(t *testing.T) {
	got, err := splitNodes("gid[1-2],rlid 7 [n3:1:2],lid a 192.0.2.[1-2]<9>")
	want := []string{"gid1", "gid2", "lid=7", "n3:1:2", "lid", "a", "192.0.2.1<9>", "192.0.2.2<9>"}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func FuzzAnyNameIsRefusedOrPlacedOrUnplaced(f *testing.F) {
	for text := range loggedNames {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		nodes, err := splitNodes(text)
		if names, unplaced := namedFleet().Find(nodes); err == nil && len(names)+len(unplaced) == 0 {
			t.Errorf("%q was dropped", text)
		}
	})
}
