package transport

import (
	"context"
	"time"
)

// RecheckInterval is how often an endpoint looks for changes that raise no event.
const RecheckInterval = 2 * time.Second

// Recheck is the Watch of an endpoint that has no events. It calls check until
// that fails or ctx ends.
func Recheck(ctx context.Context, check func() error) error {
	ticker := time.NewTicker(RecheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		if err := check(); err != nil {
			return err
		}
	}
}
