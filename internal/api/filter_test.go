package api_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/statusfixture"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestFiltersNarrowTheVerdictAndCatchMisspellings(t *testing.T) {
	for filter, want := range map[api.Filter]string{
		{Rail: "mlx5_0"}:                    "1 rails, 48 links, verdict 0",
		{Rail: "mlx5_3", Kind: probe.CM}:    "1 rails, 16 links, verdict 1",
		{Probe: "small"}:                    "8 rails, 128 links, verdict 1",
		{Probe: "small", Kind: "bandwidth"}: "8 rails, 0 links, verdict 2",
	} {
		s, err := filter.Apply(statusfixture.BusyNode())
		s.Peers = nil
		got := fmt.Sprintf("%d rails, %d links, verdict %d", len(s.Rails), len(s.Links), api.Health(s))
		if err != nil || got != want {
			t.Errorf("%+v: %s (%v), want %s", filter, got, err, want)
		}
	}
	_, err := (api.Filter{Rail: "mlx5"}).Apply(statusfixture.TroubledNode())
	if err == nil || !strings.Contains(err.Error(), "choose from mlx5_0, mlx5_1") {
		t.Errorf("a misspelt rail gives %v", err)
	}
}
