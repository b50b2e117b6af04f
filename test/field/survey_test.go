//go:build lab && long

package field

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

// survey returns the result of one over all four guests, and the ports that did not pass. It leaves its JSON in a file.
func survey(t *testing.T) (result triage.Survey, notPassed string) {
	t.Helper()
	n, began := guests[0], time.Now()
	// An interrupted survey still prints what it has measured.
	progress, _ := n.Run(t.Context(), "timeout 200 env "+n.Program+" survey --nodes 'node[1-4]' --json 2>&1 >/tmp/survey.json")
	took := time.Since(began)
	output, err := n.Run(t.Context(), "cat /tmp/survey.json")
	testkit.Check(t, err)
	testkit.Check(t, json.Unmarshal([]byte(output), &result))
	t.Logf("%s after %.1f s:\n%s%+v\n%+v %q", result.Verdict, took.Seconds(), progress, result.Ports, result.BadRoutes, result.Blind)
	var ports []string
	for _, port := range result.Ports {
		if port.Verdict != triage.Pass {
			ports = append(ports, fmt.Sprint(port.Node, " ", port.Rail, " ", port.Verdict))
		}
	}
	return result, strings.Join(ports, ", ")
}

func TestASurveyFailsTheThrottledPortAloneAndPassesItOnceMended(t *testing.T) {
	t.Cleanup(func() { testkit.Check(t, guests.Stop(context.Background())) })
	// The schedule would take most of the CPU that four emulated guests have.
	testkit.Check(t, guests.Start(t.Context(), `{peers: ["node[1-4]"], mesh: {fanout: 1}, defaults: {interval: 15s}}`))
	mend, err := guests[2].Limit(t.Context(), 1, 4e6)
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, mend(context.Background())) })
	if throttled, notPassed := survey(t); notPassed != "node3 rxe1 fail" || len(throttled.BadRoutes) > 0 {
		t.Errorf("with node3 rxe1 throttled: %s, %+v", notPassed, throttled.BadRoutes)
	}

	testkit.Check(t, mend(t.Context()))
	if mended, notPassed := survey(t); mended.Verdict != triage.Pass || len(mended.Ports) != 8 {
		t.Errorf("once mended they got %s: %s", mended.Verdict, notPassed)
	}
	output, _ := guests[0].Run(t.Context(), guests[0].Program+" rank --against /tmp/survey.json")
	if t.Log(output); !strings.Contains(output, "8 ports at") {
		t.Error("rank did not take the survey")
	}
}
