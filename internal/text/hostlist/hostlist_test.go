package hostlist

import (
	"slices"
	"strings"
	"testing"
)

var expansions = map[string]string{
	"gpu1":                   "gpu1",
	"gpu[008-010,070]":       "gpu008 gpu009 gpu010 gpu070",
	"n[9-11]":                "n9 n10 n11",
	"n[09-10].example":       "n09.example n10.example",
	"r[1-2]n[01-02]":         "r1n01 r1n02 r2n01 r2n02",
	"a,b[1-2]":               "a b1 b2",
	" a, b[1, 3 - 4]\nc,":    "a b1 b3 b4 c", //nolint:gocritic // the space is the case
	"a,a":                    "a a",
	"127.0.0.[1-2]":          "127.0.0.1 127.0.0.2",
	"[1-2]":                  "1 2",
	"fd00::[1-2]":            "fd00::1 fd00::2",
	"[::1],[fd00::1]:[7-8]":  "[::1] [fd00::1]:7 [fd00::1]:8",
	"n[999999999999999999]x": "n999999999999999999x",
}

var refusals = map[string]string{
	" , ":                             "is empty", //nolint:gocritic // the space is the case
	"gpu[1-4":                         "not closed",
	"gpu[1[2]]":                       "not closed",
	"gpu1-4]":                         "closes nothing",
	"gpu[]":                           "write numbers",
	"gpu[a-c]":                        "write numbers",
	"gpu[1-]":                         "write numbers",
	"gpu[+1]":                         "write numbers",
	"gpu[1-99999999999999999999]":     "write numbers",
	"gpu[4-1]":                        "write 1-4",
	"gpu[1-010]":                      "pad both ends",
	"gpu[0-65536]":                    "more than 65536 hosts",
	"a[1-40000],b[1-40000]":           "more than 65536 hosts",
	"n[0-999999999999999999]":         "more than 65536 hosts",
	strings.Repeat("[1-65536]", 8):    "more than 65536 hosts",
	strings.Repeat("x", 300) + "[1]":  "more than 300 bytes",
	strings.Repeat("[1]", 400) + ".x": "more than 300 bytes",
}

func TestListsExpandInOrder(t *testing.T) {
	for list, want := range expansions {
		if got, err := Expand(list); err != nil || !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("Expand(%q) = %q, %v; want %s", list, got, err, want)
		}
	}
}

func TestBadListsAreRefusedWithTheCause(t *testing.T) {
	for list, want := range refusals {
		if _, err := Expand(list); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Expand(%q): got %v, want an error with %q", list, err, want)
		}
	}
}

func TestListAtTheLimitExpands(t *testing.T) {
	hosts, err := Expand("r[1-256]n[001-256]")
	if err != nil || len(hosts) != MaxHosts || hosts[MaxHosts-1] != "r256n256" {
		t.Fatalf("got %d hosts, %v", len(hosts), err)
	}
}

func TestOversizedListIsRefusedBeforeItIsExpanded(t *testing.T) {
	allocations := testing.AllocsPerRun(1, func() { _, _ = Expand("a[1-65536],b") })
	if allocations > 100 {
		t.Errorf("refusing took %v allocations", allocations)
	}
}

func FuzzExpandedHostsStandForThemselves(f *testing.F) {
	for list := range expansions {
		f.Add(list)
	}
	for list := range refusals {
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		hosts, err := Expand(list)
		if err != nil {
			return
		}
		if len(hosts) == 0 || len(hosts) > MaxHosts {
			t.Fatalf("got %d hosts", len(hosts))
		}
		for _, host := range []string{hosts[0], hosts[len(hosts)-1]} {
			if again, err := Expand(host); err != nil || !slices.Equal(again, []string{host}) {
				t.Fatalf("%q expands to %q, %v", host, again, err)
			}
		}
	})
}
