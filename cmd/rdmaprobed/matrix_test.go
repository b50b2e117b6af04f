package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/fleetsim"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func (n *node) matrix(flags ...string) *process {
	n.t.Helper()
	return execute(n.t, append([]string{"matrix", "--url", n.web}, flags...)...)
}

func TestMatrixAndThePastFollowAPeersCrash(t *testing.T) {
	t.Parallel()
	a, b := newPair(t, twoRails, onlyPing)
	a.matrix().complains(2, a.web)
	b.run()
	a.run().awaitLinks(2, probe.Up)
	b.awaitLinks(2, probe.Up)
	a.matrix("--rail", "r1").prints("2 of 2 nodes answered; 2 links", `FROM \ TO`)
	a.matrix("--rail", "r2").complains(2, "--rail", "r0, r1")
	a.matrix("--group", "g").complains(2, "--group", "no groups")
	a.status("--probe", "pong").complains(2, "--probe", "ping")
	a.status("--since", "1h").exits(2).prints("there is no record from")

	b.signal(syscall.SIGKILL).wait()
	a.await("peer_down", func() bool { return a.fetchStatus().Links[1].Reason == "peer_down" })
	a.await("a finding", func() bool {
		snapshot, err := api.FetchMatrix(t.Context(), a.web, api.Query{})
		return err == nil && snapshot.Nodes[1].Silence != nil
	})
	a.matrix().exits(1).prints("the daemon on b", "silent")
	var snapshot api.Snapshot
	a.matrix("--json", "--rail", "r1").exits(1).decode(&snapshot)
	if snapshot.Format != api.Format || len(snapshot.Nodes[0].Report.Bundles) != 2 {
		t.Errorf("--json changed the snapshot: %+v", snapshot)
	}
	var past struct {
		Links    []probe.LinkStatus
		Episodes []api.Episode
	}
	a.status("--since", "1h", "--rail", "r1", "--json").exits(1).decode(&past)
	if len(past.Links) != 1 || past.Episodes[0].Rail != "r1" || past.Episodes[0].State != api.Down {
		t.Errorf("the past is %+v", past)
	}
}

// standIn answers for a daemon of a fleet that loopback cannot hold.
func standIn(t *testing.T, own api.Status, gathered *api.Snapshot) string {
	mux := http.NewServeMux()
	mux.HandleFunc("/api/v1/status", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(own)
	})
	focused := func(r *http.Request) *api.Snapshot {
		query := testkit.Must(api.ParseQueryAt(r.FormValue("nodes"), "", "", gathered.Time))
		return testkit.Must(gathered.Narrow(query))
	}
	mux.HandleFunc(api.MatrixPath, func(w http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(w).Encode(focused(r))
	})
	mux.HandleFunc(api.DiagnosisPath, func(w http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(w).Encode(triage.Diagnose(focused(r)))
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

func TestStatusFindsAPeerByTheAddressOfItsRail(t *testing.T) {
	t.Parallel()
	gathered := fleetsim.New(1, fleetsim.Shape{Nodes: 3, Rails: 2, Paths: 1}).Snapshot()
	own := api.Status{Node: gathered.From, Time: gathered.Time}
	for _, n := range gathered.Nodes[1:] {
		own.Peers = append(own.Peers, api.PeerStatus{Name: n.Name, ControlUp: true})
		own.Links = append(own.Links, probe.LinkStatus{LinkID: probe.LinkID{Dst: n.Name}, State: probe.Up})
	}
	peer := gathered.Nodes[2]
	execute(t, "status", "--url", standIn(t, own, gathered), "--nodes", peer.Report.Rails[1].Addresses[0]).exits(0).
		prints("1 of 1 links up", peer.Name)
}

func TestMatrixCannotTellWhenMostNodesAreSilent(t *testing.T) {
	t.Parallel()
	for missing, want := range map[float64]int{0: 0, 0.8: 2} {
		gathered := fleetsim.New(1, fleetsim.Shape{Nodes: 20, Rails: 1, Paths: 1, Missing: missing}).Snapshot()
		execute(t, "matrix", "--url", standIn(t, api.Status{}, gathered)).exits(want)
	}
}

func TestColourIsOnlyForATerminalThatWantsIt(t *testing.T) {
	t.Parallel()
	gathered := fleetsim.New(1, fleetsim.Shape{Nodes: 3, Rails: 1, Paths: 1}).Snapshot()
	url := standIn(t, api.Status{Node: "a", Time: gathered.Time}, gathered)
	for _, command := range []string{"status", "matrix"} {
		piped := execute(t, command, "--url", url)
		terminal, unwilling := prepare(t, command, "--url", url), prepare(t, command, "--url", url)
		unwilling.cmd.Env = append(unwilling.cmd.Env, "NO_COLOR=1")
		terminal.onTerminal()()
		unwilling.onTerminal()()
		for p, want := range map[*process]bool{piped: false, terminal: true, unwilling: false} {
			if text := p.stdout.String(); text == "" || strings.Contains(text, "\x1b[") != want {
				p.fatal("to have colour: %t", want)
			}
		}
	}
}
