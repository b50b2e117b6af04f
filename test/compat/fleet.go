package compat

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

// Probes is the part of a config that every node of a [Fleet] needs, and more probes may follow
// it. A busy machine under the test causes no failure with it. Every transport has sends.
const Probes = `
defaults: {timeout: 30s, ack_timeout: 18, stall_threshold: 20s}
limits: {bandwidth_share: 100%, busy_share: 100%}
probes:
  - {name: small, kind: latency, op: send, samples: 2, interval: 500ms}
  - {name: bulk, kind: bandwidth, op: send, bytes: 128KiB}
  - {name: setup, kind: cm}
`

// kindFlags are a short on-demand probe of each kind.
var kindFlags = []string{"--kind latency --samples 5", "--kind bandwidth --bytes 128KiB", "--kind cm"}

// Node is one build of the program, with a config that lists the other nodes.
type Node interface {
	Name() string
	// URL is where the test reaches the daemon, and PeerURL is where the nodes do.
	URL() string
	PeerURL() string
	// Run runs a command of the program, and returns its standard output and its exit status.
	Run(t *testing.T, args string) (output string, status int)
	// Start returns once the daemon serves its status.
	Start(t *testing.T)
	Stop(t *testing.T)
	Kill(t *testing.T)
}

// Fleet is three running daemons.
type Fleet struct {
	Old, New Node
	// Spare is stopped and killed, so that the other two have something to report.
	Spare Node
	Rails int
}

// CheckInterworking checks that links come up both ways, and that each build's
// commands work against the other's daemon.
func (f Fleet) CheckInterworking(t *testing.T) {
	f.awaitLinks(t, f.Old, f.New, "up", "latency", "bandwidth", "cm")
	f.awaitLinks(t, f.New, f.Old, "up", "latency", "bandwidth", "cm")
	f.awaitSpare(t, "up")
	t.Run("the release's commands on the new daemon", func(t *testing.T) { f.checkCommands(t, f.Old, f.New) })
	t.Run("the new commands on the release's daemon", func(t *testing.T) { f.checkCommands(t, f.New, f.Old) })
	for _, n := range []Node{f.Old, f.New} {
		for _, l := range linksOf(t, n) {
			if l.Failures > 0 {
				t.Errorf("%s has %+v", n.Name(), l)
			}
		}
	}
}

func (f Fleet) checkCommands(t *testing.T, from, to Node) {
	for _, flags := range kindFlags {
		var report struct {
			Results []struct{ Attempts, Failures int }
		}
		output, status := from.Run(t, "probe "+to.Name()+" --json "+flags)
		decode(t, output, &report)
		// Status 2 with attempts means that a busy host withheld every figure. Such a host may also be slow.
		if status == 1 && !strings.Contains(output, `"slow": true`) || len(report.Results) != f.Rails {
			t.Errorf("probe %s ended with status %d:\n%s", flags, status, output)
		}
		for _, result := range report.Results {
			if result.Attempts == 0 || result.Failures > 0 {
				t.Errorf("probe %s printed:\n%s", flags, output)
			}
		}
	}

	// Status 1 is a finding, which a busy machine may cause. Status 2 would be "could not tell".
	url := " --url " + to.PeerURL()
	for _, command := range []string{"status", "matrix"} {
		if output, status := from.Run(t, command+url); status > 1 || !strings.Contains(output, from.Name()) {
			t.Errorf("%s ended with status %d:\n%s", command, status, output)
		}
	}
	var answer diagnosis
	output, status := from.Run(t, "diagnose --json"+url)
	decode(t, output, &answer)
	if status > 1 || answer.Answered != 3 || answer.Links == 0 {
		t.Errorf("diagnose ended with status %d:\n%s", status, output)
	}
}

// These types name only what the checks read. The daemon's own types would hide a renamed key.
type (
	link struct {
		Dst, Kind, State, Reason, Detail string
		Failures                         int
	}
	diagnosis struct {
		Answered int `json:"nodes_answered"`
		Links    int
		Findings []finding
	}
	finding struct{ Scope, Symptom string }
)

func blamesADaemon(t *testing.T, diagnosisJSON string) bool {
	t.Helper()
	var answer diagnosis
	decode(t, diagnosisJSON, &answer)
	return slices.Contains(answer.Findings, finding{Scope: "daemon", Symptom: "down"})
}

func linksOf(t *testing.T, n Node) []link {
	t.Helper()
	var status struct{ Links []link }
	decode(t, get(t, n, "/api/v1/status").body, &status)
	return status.Links
}

// awaitLinks waits until every link from one node to another of the given kinds is in a state.
func (f Fleet) awaitLinks(t *testing.T, from, to Node, state string, kinds ...string) {
	t.Helper()
	testkit.Eventually(t, func() error {
		byKind := map[string]int{}
		for _, l := range linksOf(t, from) {
			if l.Dst != to.Name() || !slices.Contains(kinds, l.Kind) {
				continue
			}
			if l.State != state {
				return fmt.Errorf("%s has %+v, want it %s", from.Name(), l, state)
			}
			byKind[l.Kind]++
		}
		if slices.ContainsFunc(kinds, func(kind string) bool { return byKind[kind] < f.Rails }) {
			return fmt.Errorf("%s has only %v links to %s", from.Name(), byKind, to.Name())
		}
		return nil
	})
}

func (f Fleet) awaitSpare(t *testing.T, state string) {
	t.Helper()
	f.awaitLinks(t, f.Old, f.Spare, state, "latency")
	f.awaitLinks(t, f.New, f.Spare, state, "latency")
}

type response struct {
	status            int
	contentType, body string
}

func get(t *testing.T, n Node, path string) response {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	answer, err := http.DefaultClient.Do(testkit.Must(http.NewRequestWithContext(ctx, "GET", n.URL()+path, nil)))
	testkit.Check(t, err)
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	testkit.Check(t, err)
	contentType, _, _ := strings.Cut(answer.Header.Get("Content-Type"), ";")
	return response{answer.StatusCode, contentType, string(body)}
}

func decode(t *testing.T, text string, into any) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), into); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
}
