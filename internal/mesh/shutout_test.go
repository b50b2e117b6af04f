package mesh

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// ask dials every node from one, as a diagnosis does.
func (n *testNode) ask() triage.Diagnosis {
	cfg, _ := n.Roster()
	snapshot := &api.Snapshot{Format: api.Format, From: n.name}
	for _, peer := range cfg.Peers {
		reply, err := n.Ask(n.t.Context(), peer, control.Request{Report: &control.ReportQuestion{}})
		node := api.Node{Name: peer.Name, Port: peer.Port, Report: reply.Report}
		if err != nil {
			node.Silence = &api.Silence{Reason: probe.ReasonOf(err), Detail: err.Error(), Blocked: errors.Is(err, control.ErrBlocked)}
		}
		snapshot.Nodes = append(snapshot.Nodes, node)
	}
	snapshot.Time = time.Now()
	return triage.Diagnose(snapshot)
}

func (n *testNode) awaitAnswer(want string) (d triage.Diagnosis) {
	n.t.Helper()
	defer func() { n.t.Logf("the last findings: %+v", d.Findings) }()
	n.await(want, func() bool {
		d = n.ask()
		return len(d.Findings) == 1 && d.Findings[0].Summary == want
	})
	return d
}

func TestAFirewallIsToldFromADeadDaemon(t *testing.T) {
	const blocked = "n3 reaches us, and we cannot reach its port 14792"
	for name, firewall := range map[string]func(*network) *sync.Map{
		"that rejects": func(n *network) *sync.Map { return &n.rejecting },
		"that drops":   func(n *network) *sync.Map { return &n.dropping },
	} {
		t.Run(name+" from the start", func(t *testing.T) {
			inVirtualTime(t, func(t *testing.T) {
				nodes := threeNodes(t)
				firewall(nodes[2].network).Store(nodes[2].address, true)
				startAll(nodes)
				nodes[2].awaitUp(4)
				if f := nodes[0].awaitAnswer(blocked).Findings[0]; f.Cause != api.ControlBlocked || f.Symptom != triage.Config {
					t.Errorf("the finding is %+v", f)
				}
				nodes[2].awaitAnswer("n3 reaches its peers, and 2 peers cannot reach its port 14792")

				firewall(nodes[2].network).Clear()
				nodes[2].crash()
				nodes[0].awaitAnswer("the daemon on n3 is down")
			})
		})
		t.Run(name+" only new connections", func(t *testing.T) {
			inVirtualTime(t, func(t *testing.T) {
				nodes := threeNodes(t)
				startAll(nodes)
				nodes[0].awaitUp(4)
				nodes[2].awaitUp(4)
				firewall(nodes[2].network).Store(nodes[2].address, true)
				if d := nodes[0].ask(); len(d.Findings) != 1 || d.Findings[0].Summary != blocked {
					t.Errorf("the findings are %+v", d.Findings)
				}
			})
		})
	}
}

func TestOneDialThatTimesOutIsNoFirewall(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := threeNodes(t)
		startAll(nodes)
		nodes[0].awaitUp(4)
		nodes[2].awaitUp(4)
		dropping := &nodes[2].network.dropping
		dropping.Store(nodes[2].address, true)
		time.AfterFunc(askConnectTimeout/2, dropping.Clear)
		if d := nodes[0].ask(); len(d.Findings) > 0 || d.Answered != len(nodes) {
			t.Errorf("the diagnosis is %+v", d)
		}
	})
}

func TestANodeThatAllRefuseIsOneFindingAndNeverAnAllClear(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		nodes := threeNodes(t)
		unlisted := nodes[2].address.Next()
		nodes[2].network.translate.Store(nodes[2].address, unlisted)
		startAll(nodes)
		nodes[0].awaitUp(4)
		nodes[1].awaitUp(4)
		if d := nodes[0].ask(); d.Conclusive && len(d.Findings) == 0 {
			t.Errorf("an all-clear: %+v", d)
		}
		f := nodes[0].awaitAnswer("the daemon on n3 is refused by its peers").Findings[0]
		if f.Cause != api.ControlRefused || !strings.Contains(f.Evidence[0], unlisted.String()) {
			t.Errorf("the finding is %+v", f)
		}
	})
}
