package view

import (
	"errors"
	"io"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/statusfixture"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestMain(m *testing.M) {
	time.Local = time.UTC // for the golden files
	m.Run()
}

func TestStatusMatchesGoldenWithin100Columns(t *testing.T) {
	node2 := statusfixture.HealthyNode("node2", "rxe0", "node1")
	node2.Peers[0].ControlUp = false
	statusfixture.Set(&node2.Links[0], probe.Down, probe.RetryExceeded, "write: transport retry counter exceeded")

	paths := statusfixture.HealthyNode("gpu001", "mlx5_0", "gpu002")
	paths.Links = append(paths.Links, paths.Links[0])
	paths.Links[3].Path = 1

	hostile := statusfixture.HealthyNode("a\x1b[2J", "r\t0", "b\u202e\n")
	hostile.Peers[0].Detail = "one\r\nline\a"
	statusfixture.Set(&hostile.Links[0], probe.Down, "why\x1b", "\x1b]0;title\a\xff")

	for name, snapshots := range map[string][]api.Status{
		"troubled": {statusfixture.TroubledNode()},
		"several":  {statusfixture.HealthyNode("node1", "rxe0", "node2"), node2},
		"partly":   {statusfixture.HealthyNode("node1", "rxe0", "node2"), statusfixture.HealthyNode("node2", "rxe0")},
		"paths":    {paths},
		"empty":    {statusfixture.HealthyNode("gpu001", "mlx5_0")},
		"hostile":  {hostile},
	} {
		var got strings.Builder
		if err := (Layout{}).Status(&got, snapshots...); err != nil {
			t.Fatal(err)
		}
		checkGolden(t, name, got.String(), 100)
	}
}

func checkGolden(t *testing.T, name, got string, columns int) {
	t.Helper()
	golden := "testdata/" + name + ".txt"
	testkit.Golden(t, golden, got)
	for line := range strings.SplitSeq(got, "\n") {
		if width := utf8.RuneCountInString(line); width > columns {
			t.Errorf("%s: %d columns: %s", name, width, line)
		}
	}
}

func TestStatusReportsAFailedWrite(t *testing.T) {
	reader, writer := io.Pipe()
	reader.Close()
	if err := (Layout{}).Status(writer, statusfixture.TroubledNode()); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("error is %v, want %v", err, io.ErrClosedPipe)
	}
}
