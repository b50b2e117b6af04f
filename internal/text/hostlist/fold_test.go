package hostlist

import (
	"slices"
	"strings"
	"testing"
)

func TestFoldingGivesAShortListOfTheSameHosts(t *testing.T) {
	for hosts, want := range map[string]string{
		"g3 g1 g2 g2 g7":              "g[1-3,7]",
		"g9 g10 g099 g100 g":          "g[9-10,099-100],g",
		"g1 g01 g02":                  "g[1,01-02]",
		"mlx5_0 mlx5_1 r1n1.x r1n2.x": "mlx5_[0-1],r1n[1-2].x",
		"192.0.2.1 192.0.2.2 a1":      "192.0.2.[1-2],a1",
		"fd00::1 fd00::2":             "fd00::1,fd00::2",
	} {
		got := Fold(strings.Fields(hosts))
		again, err := Expand(got)
		slices.Sort(again)
		same := slices.Equal(again, slices.Compact(slices.Sorted(strings.FieldsSeq(hosts))))
		if got != want || err != nil || !same {
			t.Errorf("%s: got %s, want %s; it expands to %q, %v", hosts, got, want, again, err)
		}
	}
}
