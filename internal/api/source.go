package api

import (
	"context"
	"errors"
)

// Source asks the fleet. What it returns may be shared, and must not be changed.
type Source interface {
	Gather(context.Context, Query) (*Snapshot, error)
	// Pair asks src for its links to dst.
	Pair(ctx context.Context, src, dst string) (*Pair, error)
}

// ErrUnknownNode marks a question about a node that is not in the peer list.
var ErrUnknownNode = errors.New("no such node")
