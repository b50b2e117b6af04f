package plan

import (
	"fmt"
	"slices"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// A change here moves every path of a fleet to another route.
func TestFlowLabelsAreTheSameInEveryRelease(t *testing.T) {
	got := []uint32{
		FlowLabel("gpu001", "mlx5_0", "gpu002", "mlx5_0", 0),
		FlowLabel("gpu001", "mlx5_0", "gpu002", "mlx5_0", 1),
		FlowLabel("gpu001", "mlx5_0", "gpu002", "mlx5_1", 0),
		FlowLabel("a", "r0", "b", "r0", 63),
	}
	if want := []uint32{14544, 6080, 16337, 16143}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestEachPathHasItsOwnLabelFromEitherEnd(t *testing.T) {
	taken := map[uint32]bool{}
	for path := range 1000 {
		label := FlowLabel("a", "r0", "b", "r1", path)
		if back := FlowLabel("b", "r1", "a", "r0", path); label != back || taken[label] || label < 1 || label > 16383 {
			t.Fatalf("path %d has label %d, and %d from the other end", path, label, back)
		}
		taken[label] = true
	}
}

func TestConfiguredPartnersShareATransportAndANameUnlessBothAreAlone(t *testing.T) {
	verbs := probe.PortConfig{Transport: "verbs"}
	local := []Rail{{Rail: config.Rail{Name: "r0", PortConfig: verbs}}, {Rail: config.Rail{Name: "r1", PortConfig: verbs}}}
	same, other := control.Rail{Name: "r0", Transport: "verbs"}, control.Rail{Name: "x", Transport: "verbs"}
	spare := control.Rail{Name: "r0", Transport: "verbs", Spare: true}
	for name, test := range map[string]struct {
		localCount int
		remote     []control.Rail
		want       string
	}{
		"the same name":       {2, []control.Rail{other, same}, "r0"},
		"both alone":          {1, []control.Rail{other}, "x"},
		"alone but for spare": {1, []control.Rail{spare, other}, "x"},
		"only the peer alone": {2, []control.Rail{other}, ""},
		"another transport":   {1, []control.Rail{{Name: "r0", Transport: "tcp"}}, ""},
	} {
		got := Match(local[:test.localCount], &Remote{Rails: test.remote}, nil)
		if Partner(got.Pairs, "r0") != test.want || len(got.Trials) > 0 {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestCrossPartnersAreAllDifferentAndCoverEveryPair(t *testing.T) {
	var remote []control.Rail
	for _, i := range []int{2, 0, 3, 1} {
		remote = append(remote, control.Rail{Name: fmt.Sprint("r", i)})
	}
	pairs := map[[2]string]bool{}
	for turn := range uint64(3) {
		taken := map[string]bool{}
		for _, near := range remote {
			far := crossPartner(Rail{Rail: config.Rail{Name: near.Name}}, remote, nil, turn)
			if far == "" || far == near.Name || taken[far] {
				t.Fatalf("in turn %d, %s has %q", turn, near.Name, far)
			}
			taken[far], pairs[[2]string{near.Name, far}] = true, true
		}
	}
	if len(pairs) != 4*3 {
		t.Errorf("only %v", pairs)
	}
	if far := crossPartner(Rail{Rail: config.Rail{Name: "r2"}}, remote[:1], nil, 0); far != "" {
		t.Errorf("a single rail crosses to %q", far)
	}
}
