package api

import (
	"errors"
	"slices"
	"testing"
)

func TestASilentNodeIsFoundByTheAddressThatItsProberKnows(t *testing.T) {
	snapshot := Snapshot{
		Nodes: []Node{{Name: "a", Report: &Report{Peers: []Peer{{Name: "b", Addresses: []string{"192.0.2.2"}}}}},
			{Name: "b"}},
	}
	if names, unplaced := snapshot.Find([]string{"::ffff:192.0.2.2"}); !slices.Equal(names, []string{"b"}) {
		t.Errorf("got %q, and not %q", names, unplaced)
	}
}

func TestAPeerThatOnlyAReportListsIsFoundAndHidesNoListedNode(t *testing.T) {
	snapshot := Snapshot{Nodes: []Node{
		{Name: "a", Report: &Report{Peers: []Peer{{Name: "b.old"}, {Name: "gone.example"}}}}, {Name: "b.example"},
	}}
	if names, _ := snapshot.Find([]string{"GONE", "b"}); !slices.Equal(names, []string{"b.example", "gone.example"}) {
		t.Errorf("got %q", names)
	}
}

func TestASavedSnapshotAnswersForTheNodesThatItCanPlace(t *testing.T) {
	saved := &Snapshot{Nodes: []Node{{Name: "a"}, {Name: "b"}}, Focus: []string{"b"}, Unplaced: []string{"old"}}
	for _, test := range []struct{ asked, focus, unplaced []string }{
		{[]string{"y", "a", "x", "y"}, []string{"a"}, []string{"x", "y"}},
		{[]string{"a"}, []string{"a"}, nil},
		{nil, []string{"b"}, []string{"old"}},
	} {
		got, err := saved.Narrow(Query{Nodes: test.asked})
		if err != nil || !slices.Equal(got.Focus, test.focus) || !slices.Equal(got.Unplaced, test.unplaced) {
			t.Errorf("%q: got %+v, %v", test.asked, got, err)
		}
	}
	if _, err := saved.Narrow(Query{Nodes: []string{"x", "y"}}); !errors.Is(err, ErrUnknownNode) {
		t.Errorf("with no name placed, got %v", err)
	}
}
