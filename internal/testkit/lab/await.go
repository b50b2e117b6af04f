package lab

import (
	"context"
	"fmt"
	"time"
)

// Await calls check until it returns nil. Once timeout has passed or ctx has
// ended, it returns an error that wraps both that and check's last error.
// It does not interrupt a check that is running.
func Await(ctx context.Context, timeout time.Duration, check func() error) error {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// Checks use the CPU that guests are short of, so they become rarer.
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		if ctx.Err() == nil {
			select {
			case <-time.After(pause):
				continue
			case <-ctx.Done():
			}
		}
		return fmt.Errorf("gave up after %v (%w): %w",
			time.Since(began).Round(time.Millisecond), context.Cause(ctx), err)
	}
}
