//go:build race

package mesh

import "runtime"

// Go 1.26 runs the timers of a synctest bubble in one context of the race detector, which can
// crash if two threads do so at once. Races are found on one thread too.
func init() { runtime.GOMAXPROCS(1) }
