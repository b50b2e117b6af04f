package config

import (
	"slices"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestExcludeTakesNamesRangesAndGlobs(t *testing.T) {
	port := func(name, device string, number int) Rail {
		return Rail{Name: name, PortConfig: probe.PortConfig{Device: device, Port: number}}
	}
	ports := []Rail{
		port("mlx4_0", "mlx4_0", 1), port("mlx4_0_2", "mlx4_0", 2), port("mlx5_1", "mlx5_1", 1),
		port("mlx5_10", "mlx5_10", 1), port("mlx5_11", "mlx5_11", 1), port("rocea", "rocea", 1),
	}
	for exclude, want := range map[string]string{
		`[]`:                   "",
		`mlx5_1`:               "mlx5_1",
		`mlx4_0`:               "mlx4_0 mlx4_0_2",
		`mlx4_0_2`:             "mlx4_0_2",
		`"mlx4_0:1,mlx5_1:1"`:  "mlx4_0 mlx5_1",
		`mlx4_0/2`:             "mlx4_0_2",
		`"mlx5_[10-11]"`:       "mlx5_10 mlx5_11",
		`["mlx5_1?", "*a"]`:    "mlx5_10 mlx5_11 rocea",
		`["mlx[4-5]_1*"]`:      "mlx5_1 mlx5_10 mlx5_11",
		`["roce[a-c]", other]`: "rocea",
	} {
		discovery := mustParse(t, "peers: a\ndiscovery: {exclude: "+exclude+"}").Discovery
		var got []string
		for _, rail := range ports {
			if discovery.Excludes(rail.PortNames()...) {
				got = append(got, rail.Name)
			}
		}
		if !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%s excludes %q, want %q", exclude, got, want)
		}
	}
}

func TestExcludeRefusesWhatCouldNeverMatch(t *testing.T) {
	for exclude, want := range map[string]string{
		"^mlx5_0":        "no name, range or glob",
		"=mlx5_0":        "no name, range or glob",
		"mlx5_(0|1)":     "no name, range or glob",
		"mlx5_{0..3}":    "no name, range or glob",
		"eth[a":          "no name, range or glob",
		"mlx5_[7-4]":     "runs backwards",
		"192.0.2.0/24":   "has an address",
		"mlx5_[0-20000]": "more than 4096 names",
	} {
		_, err := Parse("f", []byte("peers: a\ndiscovery:\n  exclude: ['"+exclude+"']"))
		if err == nil || !strings.HasPrefix(err.Error(), "f:3: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q on line 3", exclude, err, want)
		}
	}
}
