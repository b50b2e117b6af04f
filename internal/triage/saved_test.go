package triage_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
)

// The files in testdata stand for what users have saved. Add to them, and change none.
func readSaved(t *testing.T, file string) (*api.Snapshot, []byte) {
	t.Helper()
	saved, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	snapshot, err := api.Read(bytes.NewReader(saved))
	if err != nil {
		t.Fatal(err)
	}
	return snapshot, saved
}

func TestSnapshotsOfEveryFormatOpenWhole(t *testing.T) {
	files, err := filepath.Glob("testdata/format-*.json")
	if err != nil || len(files) == 0 {
		t.Fatal(files, err)
	}
	for _, file := range files {
		snapshot, saved := readSaved(t, file)
		again, err := json.Marshal(snapshot)
		var want, got any
		if err != nil || json.Unmarshal(saved, &want) != nil || json.Unmarshal(again, &got) != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s lost something (%v):\n%.2000s", file, err, again)
		}
	}
}

// It was saved after five faults of the drill. The six cm links saw theirs end 13 s apart.
func TestASnapshotSavedInTheLabGivesTheFaultsThatWereMade(t *testing.T) {
	snapshot, _ := readSaved(t, "testdata/format-1-lab.json")
	expect(t, snapshot,
		"group a on rxe0 was down towards other groups",
		"node1 rxe1 was down",
		"node4 rxe0 was slow",
		"node3 rxe0 had trouble with rdma_cm",
		"the daemon on node3 was down")
}

// It was saved just after a rolling restart and a kill. One route of the dead port was seen to fail
// only after another had stopped counting, and the port's group then seemed to explain more.
func TestARouteThatFailsLateDoesNotWidenAPortsOutage(t *testing.T) {
	snapshot, _ := readSaved(t, "testdata/format-1-late-route.json")
	expect(t, snapshot, "node2 rxe1 is down", "the daemon on node1 is down")
}

// It was saved 5 s into loss on a cable, and lacks some earlier episodes.
// All but two stalls were then on the routes of one host behind it.
func TestALossyCableStaysNamedWhileOneHostHasMostOfItsStalls(t *testing.T) {
	snapshot, _ := readSaved(t, "testdata/format-1-cable-behind-host.json")
	expect(t, snapshot, "cable leaf2 up2 <-> spine2 down2 on rail0 loses packets")
}

// It was saved 5 s into loss on a cable, and lacks some earlier episodes.
// The 20 stalls fitted the whole fabric as well.
func TestTheFirstStallsOfACableAreNoFaultOfTheFabric(t *testing.T) {
	snapshot, _ := readSaved(t, "testdata/format-1-first-stalls.json")
	says(t, expect(t, snapshot), "it is too early to tell")
}
