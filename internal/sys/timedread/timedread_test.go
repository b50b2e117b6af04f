package timedread

import (
	"strings"
	"testing"
	"testing/synctest"
)

func TestReadsThatHangFailInTimeAndLeaveOnlyAFewThreads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mended, begun := make(chan struct{}), make(chan struct{}, 2*maxHung)
		read := func() (string, error) {
			begun <- struct{}{}
			<-mended
			return "text", nil
		}
		for range maxHung + 2 {
			if _, err := Do("a.yaml", read); err == nil || !strings.HasPrefix(err.Error(), "a.yaml was not read") {
				t.Errorf("got %v", err)
			}
		}
		if len(begun) != maxHung {
			t.Errorf("%d reads hang", len(begun))
		}
		close(mended)
		synctest.Wait()
		if text, err := Do("a.yaml", read); text != "text" || err != nil {
			t.Errorf("got %q, %v from the mended server", text, err)
		}
	})
}
