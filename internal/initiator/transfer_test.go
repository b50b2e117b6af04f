package initiator

import (
	"math"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

func TestThePeersDirectionIsAddedWithinWhatItCouldHaveMoved(t *testing.T) {
	for name, test := range map[string]struct {
		reverse control.Finished
		bytes   int64
		rate    float64
	}{
		"both measured":  {control.Finished{Bytes: 80, BytesPerSecond: 5}, 180, 15},
		"withheld":       {control.Finished{Bytes: 80}, 180, 0},
		"too many bytes": {control.Finished{Bytes: math.MaxInt64, BytesPerSecond: 5}, 200, 15},
		"negative":       {control.Finished{Bytes: -1000, BytesPerSecond: -5}, 100, 0},
	} {
		result := probe.Result{Bytes: 100, BytesPerSecond: 10}
		if addReverse(&result, test.reverse, 100); result.Bytes != test.bytes || result.BytesPerSecond != test.rate {
			t.Errorf("%s: %d bytes at %g", name, result.Bytes, result.BytesPerSecond)
		}
	}
}
