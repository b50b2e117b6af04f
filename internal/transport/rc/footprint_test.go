package rc

import (
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

func TestTheFootprintCountsASharedBufferOnceAndAllowsForIWARP(t *testing.T) {
	const size, count, depth = 3 << 20, 2, 512
	for name, c := range map[string]struct {
		posts, serves    transport.Ops
		buffers, entries int64
	}{
		"a write's source is shared, and a read follows it": {transport.Write, 0, 4 << 20, 2 * depth},
		"a write's sink is exposed":                         {0, transport.Write, count * size, depth},
		"a read's sink is exposed on iWARP":                 {transport.Read, 0, count * size, depth},
		"a timed setup has no buffer":                       {0, 0, 0, depth},
	} {
		spec := transport.Spec{Posts: c.posts, Serves: c.serves, Size: size, Lanes: 1, Sends: depth}
		buffers, queues := Footprint(map[transport.Spec]int{spec: count})
		least := count*c.entries*sendEntryBytes + queueBytes(firstCQDepth+1, completionEntryBytes)
		if queues < least {
			t.Errorf("%s: %d bytes of queues, want at least %d", name, queues, least)
		}
		if buffers != c.buffers {
			t.Errorf("%s: %d bytes of buffers, want %d", name, buffers, c.buffers)
		}
	}
}
