package store_test

import (
	"os"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/store"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/historysim"
	"github.com/rdmaprobed/rdmaprobed/internal/triage"
)

// Three daemons wrote testdata/format1, on tcp rails. One's port was cut off for 12 s. All were
// then killed, started again, and reloaded with other names for the rail and the probe.
func TestAHistoryOfFormat1OpensWhole(t *testing.T) {
	dir := t.TempDir()
	testkit.Check(t, os.CopyFS(dir, os.DirFS("testdata/format1")))
	at := func(minute, second int) time.Time { return time.Date(2026, 12, 29, 22, minute, second, 0, time.UTC) }
	now, window := at(50, 0), api.Window{Since: at(34, 30), Until: at(35, 46)}
	snapshot, stores := &api.Snapshot{Time: now, Window: window}, map[string]*store.Store{}
	for _, name := range []string{"n1", "n2", "n3"} {
		s := store.Open(store.Directory(dir, name), historysim.DefaultLimits, now, zap.NewNop())
		defer s.Close()
		report := s.Report(t.Context(), window, &api.Report{Time: now, Started: now})
		stores[name], snapshot.Nodes = s, append(snapshot.Nodes, api.Node{Name: name, Report: report})
	}
	d := triage.Diagnose(snapshot)
	if len(d.Findings) != 1 || d.Findings[0].Summary != "n3 r0 was down" || len(d.Blind) > 0 {
		t.Fatalf("got %+v", d)
	}
	if f := d.Findings[0]; f.Began.Unix() != at(35, 25).Unix() || f.Ended.Unix() != at(35, 38).Unix() {
		t.Errorf("it lasted from %v to %v", f.Began, f.Ended)
	}

	n1 := stores["n1"]
	link := testkit.Must(n1.Pair(t.Context(), api.Pair{Dst: "n3", Time: now, Window: window})).Links[0]
	if link.Attempts != 595 || link.Failures != 70 || link.Stalls != 4 || link.Usual != 24e-6 ||
		link.History[0].Level != 91.5e-6 {
		t.Errorf("got %+v", link)
	}
	all := api.Window{Since: at(34, 15), Until: at(37, 18)}
	report := n1.Report(t.Context(), all, &api.Report{Time: now, Started: now})
	if gaps := report.Gaps(all); len(gaps) != 1 || gaps[0].Until.Unix() != at(36, 27).Unix() || len(report.Rails) != 2 {
		t.Errorf("got the gaps %v and the rails %+v", gaps, report.Rails)
	}
	baselines := testkit.Must(n1.Baselines(t.Context()))
	if len(baselines) != 2 || baselines[0].Port != "d0c660674a" || baselines[0].Level == 0 || n1.Status().Unreadable > 0 {
		t.Errorf("got %+v and %+v", baselines, n1.Status())
	}
}
