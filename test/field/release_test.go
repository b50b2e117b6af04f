//go:build lab && long

package field

import (
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/test/compat"
)

func TestThisBuildPairsWithTheReleaseWhereTwoOfTheReleaseDid(t *testing.T) {
	built, err := compat.Build(t.Context(), "./cmd/rdmaprobed")
	testkit.Check(t, err)
	old, program := guests[1], guests[1].Program
	old.Program, err = old.Lab().InstallAs(t.Context(), built, "rdmaprobed-release")
	t.Cleanup(func() { old.Program = program })
	testkit.Check(t, err)
	for name, stageRails := range map[string]func(*testing.T){
		"a subnet for each rail": func(*testing.T) {},
		"routed rails":           stageRoutedRails,
		"one subnet for both rails": func(t *testing.T) {
			stage(t, `for r in 0 1; do ip -4 address flush dev rail$r; ip address add 198.18.$r.$N/16 dev rail$r; done`,
				"", guests[:3]...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			stageRails(t)
			start(t)
			awaitPairs(t, guests[0], byName)
			awaitPairs(t, old, "rxe0>node1:rxe0 rxe0>node3:rxe0 rxe1>node1:rxe1 rxe1>node3:rxe1")
		})
	}
}
