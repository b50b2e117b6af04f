package web

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// fakeFleet answers after a pause, by a clock that is an hour ahead.
type fakeFleet struct {
	cfg      *config.Config
	pause    time.Duration
	episodes []api.Episode // of every node
	formerly []api.Peer    // the peers of the last node, in any window

	mu           sync.Mutex
	asked        []string
	asking, most int
}

func newFleet(t *testing.T, nodes int, pause time.Duration) *fakeFleet {
	cfg, err := config.Parse("test.yaml", fmt.Appendf(nil, "peers: ['n[1-%d].example.org']", nodes))
	if err != nil {
		t.Fatal(err)
	}
	return &fakeFleet{cfg: cfg, pause: pause}
}

func (f *fakeFleet) Roster() (*config.Config, config.Peer) { return f.cfg, f.cfg.Peers[0] }

func (f *fakeFleet) AddressesOf(node config.Peer) []netip.Addr {
	return []netip.Addr{netip.AddrFrom4([4]byte{203, 0, 113, byte(slices.Index(f.cfg.Peers, node) + 1)})}
}

func (f *fakeFleet) Ask(ctx context.Context, node config.Peer, request control.Request) (control.Reply, error) {
	f.mu.Lock()
	f.asked = append(f.asked, node.Name)
	f.asking++
	f.most = max(f.most, f.asking)
	f.mu.Unlock()
	defer func() {
		f.mu.Lock()
		f.asking--
		f.mu.Unlock()
	}()
	select {
	case <-time.After(f.pause):
	case <-ctx.Done():
	}
	if ctx.Err() != nil || node.Name == "n2.example.org" {
		return control.Reply{}, probe.Errorf(probe.NoControl, "silent")
	}
	now := time.Now().Add(time.Hour)
	number := slices.Index(f.cfg.Peers, node) + 1
	var peers []api.Peer
	if number == len(f.cfg.Peers) && request.Report.Since > 0 {
		peers = f.formerly
	}
	return control.Reply{Report: &api.Report{
		Peers: peers, Time: now, Started: now.Add(-time.Minute), Episodes: slices.Clone(f.episodes),
		Aliases: []string{"host" + strconv.Itoa(number)},
		Rails:   []api.Rail{{Addresses: []string{"::ffff:192.0.2." + strconv.Itoa(number%256)}}},
	}}, nil
}

func (f *fakeFleet) gather(t *testing.T, g *Gatherer, nodes ...string) *api.Snapshot {
	t.Helper()
	snapshot, err := g.Gather(t.Context(), api.Query{Nodes: nodes})
	if err != nil {
		t.Fatal(err)
	}
	return snapshot
}

func TestASilentNodeIsEvidenceAndAWrongClockIsCorrected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 3, 0)
		snapshot := f.gather(t, NewGatherer(f))
		if silence := snapshot.Nodes[1].Silence; silence == nil || silence.Reason != probe.NoControl {
			t.Errorf("n2's silence is %+v", silence)
		}
		if age := snapshot.Time.Sub(snapshot.Nodes[2].Report.Started); age != time.Minute {
			t.Errorf("n3 started %v ago", age)
		}
	})
}

func TestAskersShareOneGatheringUntilItIsStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 1000, time.Second)
		g := NewGatherer(f)
		var askers sync.WaitGroup
		for range 10 {
			askers.Go(func() { f.gather(t, g) })
		}
		askers.Wait()
		if len(f.asked) != 1000 || f.most != maxAskedAtOnce {
			t.Errorf("%d were asked, %d at once", len(f.asked), f.most)
		}
		time.Sleep(3 * time.Second)
		f.gather(t, g)
		if len(f.asked) != 2000 {
			t.Errorf("%d were asked in all", len(f.asked))
		}
	})
}

func TestNodesThatTheDeadlineCutsOffAreNotCalledSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 4000, 2*time.Second)
		snapshot := f.gather(t, NewGatherer(f))
		last := snapshot.Nodes[3999].Silence
		if time.Since(snapshot.Time) > gatherTimeout || last == nil || last.Reason != probe.Busy {
			t.Errorf("after %v the last node's silence is %+v", time.Since(snapshot.Time), last)
		}
	})
}

func TestTheNamedNodesTheirProbersAndASampleOfALargeFleetAreAsked(t *testing.T) {
	f := newFleet(t, 1000, 0)
	snapshot := f.gather(t, NewGatherer(f), "N500", "n500.example.org")
	want := []string{"n500.example.org"}
	if !slices.Equal(snapshot.Focus, want) {
		t.Errorf("the focus is %q", snapshot.Focus)
	}
	for _, prober := range plan.Select(f.cfg).Probers("n500") {
		want = append(want, prober.Name)
	}
	missing := slices.DeleteFunc(slices.Clone(want), func(name string) bool { return slices.Contains(f.asked, name) })
	if others := len(f.asked) - len(want); len(missing) > 0 || others > maxSampled || others < maxSampled/2 {
		t.Errorf("it asked %d others, and not %q", others, missing)
	}
}

func TestAQuestionAboutSomeNodesOfASmallFleetRestsOnAllOfIt(t *testing.T) {
	f := newFleet(t, maxSampled, 0)
	if f.gather(t, NewGatherer(f), "n7"); len(f.asked) != maxSampled {
		t.Errorf("it asked %d", len(f.asked))
	}
}

func TestANodeIsFoundByTheAddressOrGIDThatAJobLogged(t *testing.T) {
	f := newFleet(t, 20, 0)
	focus := f.gather(t, NewGatherer(f), "192.0.2.7", "0000:0000:0000:0000:0000:ffff:c000:0209").Focus
	if !slices.Equal(focus, []string{"n7.example.org", "n9.example.org"}) {
		t.Errorf("the focus is %q", focus)
	}
	for _, unknown := range []string{"n21", "192.0.2.99", "n7.example.com"} {
		_, err := NewGatherer(f).Gather(t.Context(), api.Query{Nodes: []string{unknown}})
		if !errors.Is(err, api.ErrUnknownNode) {
			t.Errorf("%s: got %v", unknown, err)
		}
	}
}

func TestASilentNodeIsFoundByWhatItsNameResolvesTo(t *testing.T) {
	f := newFleet(t, 20, 0)
	if focus := f.gather(t, NewGatherer(f), "203.0.113.2<54862>").Focus; !slices.Equal(focus, []string{"n2.example.org"}) {
		t.Errorf("the focus is %q", focus)
	}
}

func TestANodeOfALargeFleetIsFoundByAHostNameThatOnlyItKnows(t *testing.T) {
	f := newFleet(t, 1000, 0)
	if focus := f.gather(t, NewGatherer(f), "host998").Focus; !slices.Equal(focus, []string{"n998.example.org"}) {
		t.Errorf("the focus is %q", focus)
	}
}

func TestNamesThatCannotBePlacedAreListedAndTheRestAnswered(t *testing.T) {
	f := newFleet(t, 1000, 0)
	snapshot := f.gather(t, NewGatherer(f), "login1", "n7", "n1001")
	if !slices.Equal(snapshot.Focus, []string{"n7.example.org"}) || snapshot.Nodes[6].Report == nil ||
		!slices.Equal(snapshot.Unplaced, []string{"login1", "n1001"}) {
		t.Errorf("it asked %d, for %q and not %q", len(f.asked), snapshot.Focus, snapshot.Unplaced)
	}
}

func TestANodeThatHasLeftTheListIsFoundInThePast(t *testing.T) {
	f := newFleet(t, 1000, 0)
	f.formerly = []api.Peer{{Name: "gone.example.org"}}
	query := api.Query{Nodes: []string{"gone"}, Window: api.Window{Since: time.Now().Add(-time.Hour)}}
	snapshot, err := NewGatherer(f).Gather(t.Context(), query)
	if err != nil || !slices.Equal(snapshot.Focus, []string{"gone.example.org"}) {
		t.Errorf("got %v, and no focus on it", err)
	}
}

func TestTheFarEndOfABadLinkIsAskedToo(t *testing.T) {
	f := newFleet(t, 1000, 0)
	f.gather(t, NewGatherer(f), "n500")
	targets := plan.Select(f.cfg).Targets("n500")
	unasked := slices.IndexFunc(targets, func(p config.Peer) bool { return !slices.Contains(f.asked, p.Name) })
	suspect, askedBefore := targets[unasked].Name, len(f.asked)
	f.asked = nil
	f.episodes = []api.Episode{{Subject: api.Subject{Peer: suspect}, State: api.Down}}
	f.gather(t, NewGatherer(f), "n500")
	if len(f.asked) != askedBefore+1 || f.asked[len(f.asked)-1] != suspect {
		t.Errorf("it asked %q", f.asked)
	}
}
