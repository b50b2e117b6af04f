// Package testkit has the helpers that tests share. Its folders hold the test
// rigs. The daemon imports none of them.
package testkit

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"sync/atomic"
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

const firstPort, portCount = 20000, 10000

var (
	portOffset = rand.Int32N(portCount) // keeps the tests of different packages apart
	portsTried atomic.Int32
)

// FreeAddress returns an address on loopback at which nothing listens, for a program that is about to.
// Each has another port, below those that the kernel gives to outgoing connections.
func FreeAddress(t testing.TB) string {
	t.Helper()
	for range portCount {
		address := fmt.Sprintf("127.0.0.1:%d", firstPort+(portOffset+portsTried.Add(1))%portCount)
		if listener, err := net.Listen("tcp", address); err == nil {
			Check(t, listener.Close())
			return address
		}
	}
	t.Fatal("no port on loopback is free")
	return ""
}
