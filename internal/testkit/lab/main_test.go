//go:build lab && long

package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

var shared struct {
	once sync.Once
	lab  *Lab
	err  error
}

func TestMain(m *testing.M) {
	if os.Getenv(ownerVariable) != "" {
		actAsOwner()
	}
	code := m.Run()
	if shared.lab != nil {
		if err := shared.lab.Close(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

// guests returns the two guests of the shared lab, booting it at first use.
func guests(t *testing.T) (first, second *Guest) {
	t.Helper()
	shared.once.Do(func() { shared.lab, shared.err = Start(t.Context(), Options{Guests: 2}) })
	testkit.Check(t, shared.err)
	return shared.lab.Guests[0], shared.lab.Guests[1]
}

func run(t *testing.T, g *Guest, command string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	output, err := g.Run(ctx, command)
	testkit.Check(t, err)
	return output
}

// start runs a program until it exits or the test ends.
func start(t *testing.T, g *Guest, command string) *Process {
	t.Helper()
	p, err := g.Start(t.Context(), command)
	testkit.Check(t, err)
	t.Cleanup(func() { p.abandon(t.Context()) })
	return p
}

func wait(t *testing.T, p *Process) int {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	code, err := p.Wait(ctx)
	testkit.Check(t, err)
	return code
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got error %v, want one that says %q", err, word)
		}
	}
}

func exitStatus(err error) int {
	if exit, ok := errors.AsType[*ExitError](err); ok {
		return exit.Code
	}
	return -1
}
