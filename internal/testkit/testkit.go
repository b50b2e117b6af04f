// Package testkit has the helpers that tests share. Its folders hold the test
// rigs. The daemon imports none of them.
package testkit

import (
	"flag"
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// Patience is how long a test waits for a condition. Only a test that fails waits this long.
const Patience = 90 * time.Second

var update = flag.Bool("update", false, "rewrite the golden files")

// Must returns the value of a call that a test needs to succeed, and panics if it failed.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Await polls until a condition holds, and ends the test if it never does.
func Await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for !holds() {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", Patience, what)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// Golden compares text with the file at path, which `go test -update` rewrites.
func Golden(t testing.TB, path, text string) {
	t.Helper()
	if *update {
		Check(t, os.WriteFile(path, []byte(text), 0o644))
	}
	want, err := os.ReadFile(path)
	Check(t, err)
	if diff := cmp.Diff(string(want), text); diff != "" {
		t.Errorf("%s differs (-want +got):\n%s", path, diff)
	}
}
