package lab

import (
	"strings"
	"sync"
)

// tailBuffer keeps the last limit bytes written. It is safe for concurrent use.
type tailBuffer struct {
	limit int

	mu   sync.Mutex
	data []byte
}

func (b *tailBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.data = append(b.data, p...)
	b.data = b.data[max(0, len(b.data)-b.limit):]
	return len(p), nil
}

func (b *tailBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return string(b.data)
}

// lastLines cuts output down to what is worth quoting in an error.
func lastLines(output string) string {
	const count = 40
	lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(output, "\r", "")), "\n")
	return strings.Join(lines[max(0, len(lines)-count):], "\n")
}
