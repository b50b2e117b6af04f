package lifetime

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

func succeed() error { return nil }

func TestAnObjectIsFreedOnceAndNeverWhileInUse(t *testing.T) {
	var g Guard
	g.Open()
	frees := 0
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			if g.Use() == nil {
				if frees > 0 {
					t.Error("it was used after it was freed")
				}
				g.Done()
			}
			_ = g.Close(func() error {
				frees++
				return nil
			})
		})
	}
	all.Wait()
	if err := g.Use(); frees != 1 || !errors.Is(err, os.ErrClosed) {
		t.Errorf("it was freed %d times, and then Use gave %v", frees, err)
	}
}

func TestAParentStaysOpenUntilItsChildIsClosedEvenIfThatFails(t *testing.T) {
	var parent, child Guard
	parent.Open()
	child.Open(&parent)
	if err := parent.Close(succeed); !errors.Is(err, syscall.EBUSY) {
		t.Errorf("closing the parent first gave %v", err)
	}
	testkit.Check(t, parent.Use())
	parent.Done()
	if err := child.Close(func() error { return io.EOF }); !errors.Is(err, io.EOF) {
		t.Errorf("closing the child gave %v", err)
	}
	testkit.Check(t, parent.Close(succeed))
}
