package api

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

func TestAFileThatIsTooLargeIsRefusedUnread(t *testing.T) {
	file := testkit.Must(os.Create(t.TempDir() + "/huge.json"))
	defer file.Close()
	testkit.Check(t, file.Truncate(MaxBytes+1))
	_, err := Read(file)
	if read := testkit.Must(file.Seek(0, io.SeekCurrent)); read > 0 || !strings.Contains(fmt.Sprint(err), "is larger than") {
		t.Errorf("got %v, after %d bytes", err, read)
	}
}

func TestAStreamIsReadWholeUpToItsLimit(t *testing.T) {
	text := strings.Repeat("abc", 1<<20) + "de"
	if data, err := readAtMost(strings.NewReader(text), int64(len(text))); err != nil || string(data) != text {
		t.Errorf("got %d bytes, %v", len(data), err)
	}
	if _, err := readAtMost(strings.NewReader(text), int64(len(text))-1); err == nil {
		t.Error("one byte too many was read")
	}
}
